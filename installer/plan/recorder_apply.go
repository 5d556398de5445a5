package plan

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/diff"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/internal/parallel"
)

// validateAllBelow is the size of batch from which new ConfigMaps and Secrets
// are validated only in a preview: doing so doubles the requests, and they rarely fail.
const validateAllBelow = 20

func (rec *recorder) Apply(ctx context.Context, items []object.Item) error {
	c := rec.change
	found, err := rec.lookupLive(ctx, object.TargetsOf(items))
	if err != nil {
		return err
	}
	for _, item := range items {
		live := found[item.ID()].Object
		if live != nil && c.LacksRecord() && object.BearsMark(live, c.Key) {
			return &instance.LostRecordError{Key: c.Key, Example: item.ID()}
		}
		rec.show(item.ID(), ssa.Unchanged, live, live)
		if live == nil && !found[item.ID()].Forbidden {
			rec.checkNotTooLate(item.ID())
		}
	}
	rec.keepLiveSecrets(items, found)
	// A dry run makes nothing, so only the namespaces and kinds that it would define need come first.
	for _, tier := range object.InTiers(items, func(id object.ID) int { return min(object.ApplyTier(id), object.TierInputs) }) {
		err := parallel.Each(ctx, tier, func(_ int, item object.Item) error { return rec.planApply(ctx, item, found[item.ID()], items) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (rec *recorder) planApply(ctx context.Context, item object.Item, found cluster.Found, peers []object.Item) error {
	id := item.ID()
	planned, written := rec.overlay.Get(id)
	if planned != nil && found.Object != nil && rec.change.Owns(found.Object) && !rec.change.Owns(planned) {
		// The member that wants this one's object has been refused it, and that is its problem alone.
		planned, written = nil, false
	}
	w := ssa.Write{Target: item.Target, Desired: rec.change.Desired(item, cmp.Or(planned, found.Object)), Live: found.Object, Peers: peers}
	action := rec.applier.DecideItem(item, w)
	rec.approve(id, approval.Write{Action: action, Digest: object.Digest(item.Encoded), Forces: rec.applier.Forces(ctx, w, action)})
	if action != ssa.Foreign {
		w.Desired = rec.planMigration(w)
	}
	switch {
	case found.Forbidden && rec.options.DiffOnly && rec.applier.IsInstalled(item):
		rec.report.Warn(rec.change.Key.Name, "you may not read "+id.String()+", so it is compared with the record alone")
		rec.overlay.Put(id, w.Desired)
	case found.Forbidden:
		rec.planBlindCreate(w, "get", "create", "patch", "delete")
	case planned != nil && !rec.change.Owns(planned):
		rec.found.refuse(alsoMadeError(id, object.OwnerOf(planned)))
		rec.show(id, ssa.Foreign, nil, nil)
	case written && planned == nil:
		// The program has deleted it, so nothing of the live object is in the way.
		rec.planBlindCreate(w, "create", "patch")
	case action == ssa.Adopt:
		return rec.planAdoption(ctx, w)
	case action == ssa.Foreign:
		rec.found.refuse(rec.applier.OwnershipError(w.Live))
		rec.show(id, ssa.Foreign, nil, nil)
		rec.overlay.Put(id, w.Desired)
	case written:
		// The server can't try a write over one that is only planned.
		rec.found.locked(func() { rec.found.approval.Recreatable.Insert(id) })
		return rec.planWrite(ctx, w, action, true)
	case action != ssa.Unchanged:
		return rec.planWrite(ctx, w, action, false)
	}
	return nil
}

// planBlindCreate plans a creation that the server can't be asked about.
func (rec *recorder) planBlindCreate(w ssa.Write, verbs ...string) {
	rec.found.need(w.Resource.Permissions(w.Namespace, verbs...)...)
	rec.show(w.ID(), ssa.Create, nil, w.Desired)
	rec.overlay.Put(w.ID(), w.Desired)
}

// planWrite has the server try a write, and shows its result. Again says that the plan has written the object before.
func (rec *recorder) planWrite(ctx context.Context, w ssa.Write, action ssa.Action, again bool) error {
	id := w.ID()
	tried, err := rec.validate(ctx, w)
	if err != nil {
		return err
	}
	if tried.unchecked {
		rec.found.locked(func() { rec.found.approval.Recreatable.Insert(id) })
	}
	switch {
	case action == ssa.Create:
		rec.found.need(w.Resource.Permissions(w.Namespace, "create", "delete")...)
	case action == ssa.Recreate || tried.recreates:
		action = ssa.Recreate
		rec.found.need(w.Resource.Permissions(w.Namespace, "create", "delete", "list", "watch")...)
	case !again && rec.changesNothing(ctx, w, tried):
		return nil
	default:
		action = ssa.Update
		if err := rec.checkCRD(ctx, w.Live, w.Desired); err != nil {
			return err
		}
	}
	rec.found.need(w.Resource.Permissions(w.Namespace, "patch")...)
	if object.Is(w.Desired, object.KindCRD) {
		rec.found.need(w.Resource.Permissions("", "list", "watch")...)
	}
	rec.overlay.Put(id, tried.result)
	rec.warnOfSurprises(ctx, w, tried)
	after := tried.result
	if w.Live == nil || tried.unchecked {
		// The manifest lacks the server's defaults, so the diff leaves them out on both sides.
		rec.found.locked(func() { rec.found.byID[id].before = diff.ManagedPart(rec.found.byID[id].before, w.Desired) })
		after = w.Desired
	}
	rec.show(id, action, w.Live, after)
	return nil
}

func (rec *recorder) warnOfSurprises(ctx context.Context, w ssa.Write, tried validation) {
	why := health.WhyNoRollout(tried.result)
	if why != "" && w.Live == nil && object.Is(w.Desired, object.KindDeployment) {
		rec.Warn(w.ID().String() + " starts no pods, as " + why)
	}
	if tried.unchecked {
		return
	}
	if why != "" && w.Live != nil && object.ChangesPods(w.Live, tried.result) {
		rec.Warn(w.ID().String() + " leaves running pods on their old template, as " + why)
	}
	for _, text := range rec.applier.Surprises(ctx, w, tried.result) {
		rec.Warn(text)
	}
}

// planReplacement returns an error unless an object whose immutable fields change may be replaced, and reports whether its pods go with it.
func (rec *recorder) planReplacement(ctx context.Context, w ssa.Write, immutable []string) (recreates bool, err error) {
	replacement, err := rec.applier.PlanReplacement(ctx, rec.server, w, immutable)
	var work []string
	for _, growth := range replacement.Grow {
		work = append(work, growth.String())
	}
	if replacement.KeepsPods && err == nil {
		rec.found.need(w.Resource.Permissions(w.Namespace, "create", "delete", "list", "watch")...)
		work = append(work, "replace "+w.ID().String()+" for its new claim template, and leave its pods running")
	}
	rec.found.locked(func() { rec.timeline.work = collect.Union(rec.timeline.work, work) })
	return !replacement.KeepsPods, err
}

func (rec *recorder) changesNothing(ctx context.Context, w ssa.Write, tried validation) bool {
	if object.SameContent(tried.result, w.Live) {
		return true
	}
	return tried.unchecked && rec.applier.Conforms(ctx, w)
}

// validation is what the server says of an apply.
type validation struct {
	// result is the object as it was sent, if unchecked is set.
	result    *object.Object
	unchecked bool
	recreates bool
}

// validate has the server try an apply. What it refuses becomes a problem of the plan.
func (rec *recorder) validate(ctx context.Context, w ssa.Write) (validation, error) {
	unchecked := validation{result: w.Desired, unchecked: true}
	rarelyFails := object.Is(w.Desired, object.KindConfigMap) || object.Is(w.Desired, object.KindSecret)
	if w.Live == nil && rarelyFails && !rec.options.Preview && len(w.Peers) >= validateAllBelow {
		return unchecked, nil
	}
	cant := func(why string) (validation, error) {
		rec.found.locked(func() { rec.found.unvalidated = collect.Union(rec.found.unvalidated, []string{why}) })
		return unchecked, nil
	}
	obstacle := rec.overlay.Obstacle(w.ID())
	if obstacle != "" && w.Live == nil {
		return cant(obstacle)
	}
	result, err := rec.dryRun(ctx, w)
	_, refused := errors.AsType[*apierrors.StatusError](err)
	_, conflicts := errors.AsType[*ssa.ConflictError](err)
	switch immutable := ssa.ImmutableFields(err); {
	case err == nil:
		return validation{result: result}, nil
	case len(immutable) > 0 && w.Live != nil:
		unchecked.recreates, err = rec.planReplacement(ctx, w, immutable)
	case conflicts:
	case !refused:
		return unchecked, err
	case isTaken(w, err):
		rec.found.locked(func() { rec.found.taken[w.ID()] = err })
		return unchecked, nil
	case cluster.IsWebhookDown(err):
		return cant("an admission webhook for " + w.Resource.Kind + " doesn't answer")
	case obstacle != "":
		return cant(obstacle)
	case needsUnmade(w.ID(), err):
		return cant(w.ID().String() + " refers to an object that doesn't exist yet")
	case apierrors.IsForbidden(err):
		rec.refuseForbidden(ctx, w, err)
		return unchecked, nil
	}
	if err != nil {
		rec.found.refuse(err)
	}
	return unchecked, nil
}

// refuseForbidden passes over an unchanged object: a user who may only read is refused every dry run.
func (rec *recorder) refuseForbidden(ctx context.Context, w ssa.Write, cause error) {
	switch {
	case w.Live == nil:
		rec.found.refuseUnless(cause, w.Resource.Permissions(w.Namespace, "create")[0])
	case !rec.applier.Conforms(ctx, w):
		rec.found.refuseUnless(cause, w.Resource.Permissions(w.Namespace, "patch")[0])
	}
}

// needsUnmade reports whether admission refused an object for want of another,
// as it does a binding without its role, or a pod without its service account.
func needsUnmade(id object.ID, err error) bool {
	switch object.KindOf(id) {
	case object.KindRoleBinding, object.KindClusterRoleBinding:
		return apierrors.IsNotFound(err)
	case object.KindPod:
		return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "found")
	}
	return false
}

// keepLiveSecrets has a plan use the values that Secrets already hold, in place of those that it was about to generate.
// That is for a Secret which no record tells of: one that is adopted, or whose record or intent is lost.
func (rec *recorder) keepLiveSecrets(items []object.Item, found map[object.ID]cluster.Found) {
	c := rec.change
	unsaved := c.Secrets.New()
	if len(unsaved) == 0 {
		return
	}
	var own, takenOver []secret.Copy
	for _, item := range items {
		switch live := found[item.ID()].Object; {
		case live == nil || !object.Is(live, object.KindSecret):
		case rec.applier.Adopts(live), c.Owns(live) && rec.journal.Pending().Recovers:
			takenOver = append(takenOver, secret.Copy{Template: item.Manifest, Live: live})
		case c.Owns(live):
			// Its value may be one that the user gave, and now wants replaced by a generated one.
			own = append(own, secret.Copy{Template: item.Manifest, Live: live})
		}
	}
	values := c.Secrets.Find(unsaved, own, true)
	maps.Copy(values, c.Secrets.Find(unsaved, takenOver, false))
	for name, value := range values {
		c.Secrets.Recover(name, value)
		if i := slices.Index(rec.timeline.work, secret.StoringWork(name, false)); i >= 0 {
			rec.timeline.work[i] = secret.StoringWork(name, true)
		}
	}
}
