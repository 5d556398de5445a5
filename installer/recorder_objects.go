package installer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/parallel"
)

// validateAllBelow is the size of batch from which new ConfigMaps and Secrets
// are validated only in a preview: doing so doubles the requests, and they rarely fail.
const validateAllBelow = 20

var patchTypes = map[protocol.PatchType]types.PatchType{
	protocol.PatchMerge: types.MergePatchType, protocol.PatchStrategic: types.StrategicMergePatchType, protocol.PatchJSON: types.JSONPatchType,
}

// show records what would happen to an object. Of several things, it keeps the first state and the last.
func (rec *recorder) show(id object.ID, action Action, before, after *object.Object) {
	rec.locked(func() {
		change := rec.byID[id]
		if change == nil {
			change = &ObjectChange{ObjectID: id, Action: action, before: before, secrets: &rec.in.secrets}
			rec.byID[id], rec.objects = change, append(rec.objects, change)
		}
		if action != ActionKeep {
			change.after = after
		}
		switch {
		case change.Action == ActionUnchanged, action == ActionRecreate:
			change.Action = action
		case action == ActionDelete && change.before != nil:
			change.Action = ActionDelete
		case action == ActionDelete && change.Action == ActionCreate:
			change.Action = ActionTemporary
		case change.Action == ActionDelete && after != nil:
			change.Action = ActionRecreate
		}
	})
}

func (rec *recorder) apply(ctx context.Context, items []item) error {
	found, err := rec.in.Cluster.Lookup(ctx, targetsOf(items), rec.selector())
	if err != nil {
		return err
	}
	for _, it := range items {
		live := found[it.ID()].Object
		if live != nil && rec.lacksRecord() && bearsMark(live, rec.key) {
			return &LostRecordError{rec.key, it.ID()}
		}
		rec.show(it.ID(), ActionUnchanged, live, live)
	}
	rec.keepLiveSecrets(items, found)
	// A dry run makes nothing, so only the namespaces and kinds that it would define need come first.
	for _, tier := range inTiers(items, func(id object.ID) int { return min(applyTier(id), tierInputs) }) {
		if err := parallel.Each(ctx, tier, func(_ int, it item) error { return rec.applyOne(ctx, it, found[it.ID()], items) }); err != nil {
			return err
		}
	}
	return nil
}

func (rec *recorder) applyOne(ctx context.Context, it item, found cluster.Found, peers []item) error {
	id, desired, live := it.ID(), rec.desired(it), found.Object
	pending, written := rec.overlay.get(id)
	switch {
	case found.Forbidden && rec.in.Looking && rec.current != nil && slices.ContainsFunc(rec.current.output.Objects, func(stored json.RawMessage) bool { return sameJSON(stored, it.encoded) }):
		rec.in.report(EventWarning, rec.key.Name, "you may not read "+id.String()+", so it is compared with the record alone")
		rec.overlay.put(id, desired)
		return nil
	case found.Forbidden:
		rec.need(it.Resource.Permissions(it.Namespace, "get", "create", "patch", "delete")...)
		rec.show(id, ActionCreate, nil, desired)
		rec.overlay.put(id, desired)
		return nil
	case pending != nil && !rec.owns(pending):
		rec.refuse(fmt.Errorf("%s is also made by the instance %s in this transaction\nGive one of them another --name or namespace", id, annotation(pending, ownerAnnotation)))
		rec.show(id, ActionConflict, nil, nil)
		return nil
	case written && pending == nil:
		// The program has deleted it, so nothing of the live object is in the way.
		rec.need(it.Resource.Permissions(it.Namespace, "create", "patch")...)
		rec.show(id, ActionCreate, nil, desired)
		rec.overlay.put(id, desired)
		return nil
	case live != nil && rec.adopts(live) && !rec.mayApplyOver(live):
		return rec.adopt(ctx, it, desired, live, peers)
	case live != nil && !rec.mayApplyOver(live):
		rec.refuse(rec.ownershipError(live))
		rec.show(id, ActionConflict, nil, nil)
		rec.overlay.put(id, desired)
		return nil
	}
	rec.locked(func() { rec.seen[id] = live })
	if !written && rec.upToDate(desired, live) {
		return nil
	}
	outcome, err := rec.validate(ctx, it, desired, live, peers)
	if err != nil {
		return err
	}
	action := ActionUpdate
	switch {
	case live == nil:
		action = ActionCreate
		rec.need(it.Resource.Permissions(it.Namespace, "create", "delete")...)
	case outcome.recreates || live.GetDeletionTimestamp() != nil:
		action = ActionRecreate
		rec.need(it.Resource.Permissions(it.Namespace, "create", "delete", "list", "watch")...)
	case !written && (sameContent(outcome.object, live) || outcome.unchecked && rec.conforms(ctx, it, desired, live, peers)):
		return nil
	case object.Is(live, object.KindCRD):
		if err := rec.checkCRD(ctx, live, desired); err != nil {
			return err
		}
	}
	rec.need(it.Resource.Permissions(it.Namespace, "patch")...)
	if object.Is(desired, object.KindCRD) {
		rec.need(it.Resource.Permissions("", "list", "watch")...)
	}
	rec.overlay.put(id, outcome.object)
	if live == nil || outcome.unchecked || outcome.recreates {
		rec.locked(func() { rec.byID[id].before = managedPart(rec.byID[id].before, desired) })
		outcome.object = desired
	}
	rec.show(id, action, live, outcome.object)
	return nil
}

// validation is what the server says of an apply.
type validation struct {
	// object is the result, or the object as sent if the server gave none.
	object    *object.Object
	unchecked bool
	recreates bool
}

// validate has the server try an apply. What it refuses becomes a problem of the plan.
func (rec *recorder) validate(ctx context.Context, it item, desired, live *object.Object, peers []item) (validation, error) {
	unchecked := validation{object: desired, unchecked: true}
	kind := object.KindOf(it.ID())
	if live == nil && !rec.in.Preview && len(peers) >= validateAllBelow && (kind == object.KindConfigMap || kind == object.KindSecret) {
		return unchecked, nil
	}
	cant := func(why string) (validation, error) {
		rec.locked(func() {
			if !slices.Contains(rec.unvalidated, why) {
				rec.unvalidated = append(rec.unvalidated, why)
			}
		})
		return unchecked, nil
	}
	obstacle := rec.overlay.obstacle(it.ID())
	if obstacle != "" && live == nil {
		return cant(obstacle)
	}
	result, err := rec.send(ctx, it, desired, live, peers, true)
	_, refused := errors.AsType[*apierrors.StatusError](err)
	_, conflicts := errors.AsType[*conflict](err)
	switch fields := ssa.ImmutableFields(err); {
	case err == nil:
		return validation{object: result}, nil
	case len(fields) > 0 && live != nil:
		unchecked.recreates, err = true, rec.mayRecreate(ctx, liveObject{it.Target, live}, fields)
	case conflicts:
	case !refused:
		return unchecked, err
	case cluster.IsWebhookDown(err):
		return cant("an admission webhook for " + it.Resource.Kind + " doesn't answer")
	case obstacle != "":
		return cant(obstacle)
	case rec.needsUnmade(it, err):
		return cant(it.ID().String() + " refers to an object that doesn't exist yet")
	case apierrors.IsForbidden(err):
		// A user who may only read gets this for every dry run, even of what is unchanged.
		if live == nil || !rec.conforms(ctx, it, desired, live, peers) {
			verb := "patch"
			if live == nil {
				verb = "create"
			}
			rec.refuseUnless(err, it.Resource.Permissions(it.Namespace, verb)[0])
		}
		return unchecked, nil
	}
	if err != nil {
		rec.refuse(err)
	}
	return unchecked, nil
}

// needsUnmade reports whether admission refused an object for want of another,
// as it does a binding without its role, or a pod without its service account.
func (rec *recorder) needsUnmade(it item, err error) bool {
	kind := object.KindOf(it.ID())
	return (kind == kindRoleBinding || kind == kindClusterRoleBinding) && apierrors.IsNotFound(err) ||
		kind == object.KindPod && apierrors.IsForbidden(err) && strings.Contains(err.Error(), "found")
}

func (rec *recorder) patch(ctx context.Context, live liveObject, call protocol.Patch, vet func(*object.Object) error) error {
	rec.need(live.Resource.Permissions(live.Namespace, "patch")...)
	var after *object.Object
	var err error
	if _, written := rec.overlay.get(live.ID()); written {
		after, err = patchLocally(live.object, call)
	} else {
		after, err = rec.in.Cluster.Patch(ctx, live.Target, patchTypes[call.Type], call.Patch, cluster.WriteOptions{Manager: rec.patchManager(), DryRun: true})
	}
	if apierrors.IsForbidden(err) {
		rec.refuseUnless(err, live.Resource.Permissions(live.Namespace, "patch")[0])
		return nil
	}
	if err != nil {
		return fmt.Errorf("patching %w", rec.writeError(live.object, err))
	}
	if err := vet(after); err != nil {
		return err
	}
	action := ActionUnchanged
	if !sameContent(after, live.object) {
		action = ActionUpdate
		rec.overlay.put(live.ID(), after)
	}
	rec.show(live.ID(), action, live.object, after)
	return nil
}

// patchLocally patches an object that the server doesn't have yet.
func patchLocally(obj *object.Object, call protocol.Patch) (*object.Object, error) {
	encoded, err := json.Marshal(obj.Object)
	if err != nil {
		return nil, err
	}
	switch call.Type {
	case protocol.PatchJSON:
		encoded, err = object.JSONPatch(encoded, call.Patch)
	case protocol.PatchStrategic:
		encoded, err = object.StrategicMerge(obj.GroupVersionKind(), encoded, call.Patch)
	default:
		encoded, err = jsonpatch.MergePatch(encoded, call.Patch)
	}
	if err != nil {
		return nil, err
	}
	return object.Decode(encoded)
}

func (rec *recorder) delete(ctx context.Context, objects []liveObject, wait bool) error {
	for _, live := range objects {
		rec.need(live.Resource.Permissions(live.Namespace, "delete")...)
		if wait {
			rec.need(live.Resource.Permissions(live.Namespace, "list", "watch")...)
		}
		rec.overlay.put(live.ID(), nil)
		rec.show(live.ID(), ActionDelete, live.object, nil)
		switch object.KindOf(live.ID()) {
		case object.KindCRD:
			objects, err := rec.customObjects(ctx, live.object, "")
			if err != nil && !apierrors.IsForbidden(err) {
				return err
			}
			rec.tell(newsWarning, fmt.Sprintf("deleting %s deletes every object of its kind, whoever made it: %d now", live.ID(), len(objects)))
		case object.KindNamespace:
			rec.tell(newsWarning, fmt.Sprintf("deleting %s deletes everything in it, whoever made it", live.ID()))
		}
	}
	return nil
}
