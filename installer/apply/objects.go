package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/parallel"
)

const (
	// An API server can take a moment to serve a CRD that is already established.
	newKindRetries = 20
	newKindBackoff = 250 * time.Millisecond
)

// decided is a write, and what it will be.
type decided struct {
	ssa.Write
	action ssa.Action
	// migration is set for a CRD whose stored objects follow it to another version.
	migration *migration
}

// Apply implements [effects.Writer]. It holds the whole batch to the plan before it writes any of it.
func (b *Backend) Apply(ctx context.Context, items []object.Item) error {
	writes, err := b.decide(ctx, items)
	if err != nil || len(writes) == 0 {
		return err
	}
	b.Progress("applying " + object.DescribeIDs(object.IDsOf(writes)))
	for _, tier := range object.InTiers(writes, object.ApplyTier) {
		if err := b.displace(ctx, tier); err != nil {
			return err
		}
		// Journalling tier by tier keeps unwinding away from the objects that the run never reaches.
		if err := b.journalTier(ctx, tier); err != nil {
			return err
		}
		if err := b.journalMigration(ctx, tier); err != nil {
			return err
		}
		if err := b.writeTier(ctx, tier, func(_ object.ID, err error) error { return err }); err != nil {
			return err
		}
		if err := b.migrate(ctx, tier); err != nil {
			return err
		}
	}
	return nil
}

// decide reads the items' objects, and returns the writes that they need.
func (b *Backend) decide(ctx context.Context, items []object.Item) ([]decided, error) {
	found, err := b.config.Client.Lookup(ctx, object.TargetsOf(items), b.selectorFor(items))
	if err != nil {
		return nil, err
	}
	var writes []decided
	var refusals []error
	for _, item := range items {
		live := found[item.ID()].Object
		w := ssa.Write{Target: item.Target, Desired: b.inst.Desired(item, live), Live: live, Peers: items}
		action := b.applier.DecideItem(item, w)
		if action == ssa.Update && b.applier.Conforms(ctx, w) {
			action = ssa.Unchanged
		}
		b.progress.noteJob(live)
		// Only what the plan showed as adopted is, unless the plan never came to it.
		unplannedAdoption := action == ssa.Adopt && len(b.config.Approval.Writes[item.ID()]) > 0 && !b.config.Approval.Makes(item.ID())
		if action == ssa.Foreign || unplannedAdoption {
			return nil, b.applier.OwnershipError(w.Live)
		}
		write := approval.Write{Action: action, Digest: object.Digest(item.Encoded), Forces: b.applier.Forces(ctx, w, action)}
		// A Job that has expired since the plan might just as well have done so after the run.
		if item.HasRun && action == ssa.Unchanged && !ssa.SameManifest(w.Desired, live) {
			b.progress.setUnready(item.ID(), false)
		} else if object.Expired(w.Desired, live) && b.gate.LeavesInPlace(item.ID()) {
			write.Action = ssa.Unchanged
			// If this change started it and never saw it end, it runs again, as a step that was cut short does.
			if !b.Unready(item.ID()) {
				action = ssa.Unchanged
			}
		}
		refusals = append(refusals, b.allow(ctx, write, w.Desired, items))
		if decision := withMigration(w, action); decision.action != ssa.Unchanged {
			writes = append(writes, decision)
		}
	}
	return writes, b.journalRefusals(ctx, refusals...)
}

// selectorFor is empty if the plan found none of the items' objects, as there is then no use in listing the instance's.
func (b *Backend) selectorFor(items []object.Item) string {
	for _, item := range items {
		if !b.config.Approval.OnlyCreates(item.ID()) {
			return b.inst.Selector()
		}
	}
	return ""
}

// Overwrite writes objects whatever their state, for a repair. Judge is given each one's outcome, and returns the error that stops the rest, if any.
func (b *Backend) Overwrite(ctx context.Context, writes []ssa.Write, judge func(object.ID, error) error) error {
	all := make([]decided, len(writes))
	for i, w := range writes {
		all[i] = decided{Write: w, action: ssa.Update}
		if w.Live != nil && w.Live.GetDeletionTimestamp() != nil {
			all[i].action = ssa.Recreate
		}
	}
	for _, tier := range object.InTiers(all, object.ApplyTier) {
		if err := b.writeTier(ctx, tier, judge); err != nil {
			return err
		}
	}
	return nil
}

// writeTier writes objects side by side, and waits until any CRDs among them are served.
func (b *Backend) writeTier(ctx context.Context, tier []decided, judge func(object.ID, error) error) error {
	for _, round := range inRounds(tier) {
		if err := parallel.Each(ctx, round, func(_ int, w decided) error { return judge(w.ID(), b.write(ctx, w)) }); err != nil {
			return err
		}
	}
	var crds []cluster.Wait
	for _, w := range tier {
		if object.Is(w.Desired, object.KindCRD) {
			crds = append(crds, cluster.Wait{Target: w.Target})
		}
	}
	return b.Await(ctx, crds)
}

func (b *Backend) write(ctx context.Context, w decided) error {
	var result *object.Object
	var err error
	switch w.action {
	case ssa.Adopt:
		result, err = b.applier.Adopt(ctx, b.writer, w.Write)
		if apierrors.IsNotFound(err) && object.JobTTL(w.Desired) != nil {
			return nil // it has just expired
		}
	case ssa.Recreate:
		if w.Live.GetDeletionTimestamp() == nil {
			err = b.applier.CheckRecreate(ctx, w.Write, nil)
		}
		if err == nil {
			result, err = b.recreate(ctx, w.Write)
		}
	default:
		w.Desired = b.withJournalledReplicas(ctx, w.Write)
		result, err = b.applyOrRecreate(ctx, w.Write)
	}
	if err != nil {
		return err
	}
	b.progress.noteJob(result)
	replaced := w.Live == nil || result.GetUID() != w.Live.GetUID()
	if replaced || result.GetGeneration() != w.Live.GetGeneration() {
		b.progress.setUnready(w.ID(), true)
	}
	return nil
}

func (b *Backend) applyOrRecreate(ctx context.Context, w ssa.Write) (*object.Object, error) {
	result, err := b.send(ctx, w)
	immutable := ssa.ImmutableFields(err)
	if len(immutable) == 0 || w.Live == nil {
		return result, err
	}
	replacement, err := b.applier.PlanReplacement(ctx, cluster.DryRun(b.config.Client), w, immutable)
	if err := cmp.Or(err, b.gate.AllowRecreate(w.ID())); err != nil {
		return nil, err
	}
	for _, growth := range replacement.Grow {
		b.Progress(growth.String())
		if err := growth.Send(ctx, b.writer); err != nil {
			return nil, fmt.Errorf("%s: %w", growth.ID(), err)
		}
	}
	if !replacement.KeepsPods {
		return b.recreate(ctx, w)
	}
	return b.replaceAroundPods(ctx, w)
}

// replaceAroundPods gives a StatefulSet's running pods to a new one. What others have set in the old one, such as its replicas, goes along.
func (b *Backend) replaceAroundPods(ctx context.Context, w ssa.Write) (*object.Object, error) {
	successor, err := b.applier.Successor(ctx, w)
	if err != nil {
		return nil, err
	}
	b.Progress("replacing " + w.ID().String() + " around its running pods")
	if err := b.writer.Orphan(ctx, w.Resource, w.Live); err != nil {
		return nil, fmt.Errorf("deleting %s: %w", w.ID(), err)
	}
	if err := b.awaitGone(ctx, w.Target); err != nil {
		return nil, err
	}
	created, err := b.writer.Create(ctx, w.Resource, successor, cluster.WriteOptions{Manager: b.inst.Manager()})
	if err == nil {
		err = ssa.RestoreManagers(ctx, b.writer, w.Target, w.Live)
	}
	if err == nil {
		w.Live, err = b.Get(ctx, w.Target)
	}
	if err != nil || w.Live == nil {
		return created, b.applier.Explain(w.Desired, err)
	}
	return b.send(ctx, w)
}

func (b *Backend) recreate(ctx context.Context, w ssa.Write) (*object.Object, error) {
	if err := b.clear(ctx, object.Live{Target: w.Target, Object: w.Live}); err != nil {
		return nil, err
	}
	w.Live = nil
	return b.send(ctx, w)
}

func (b *Backend) send(ctx context.Context, w ssa.Write) (*object.Object, error) {
	_, newKind := b.config.Kinds.Registered(w.Resource.GVK())
	for attempt := 0; ; attempt++ {
		result, err := b.applier.Apply(ctx, b.writer, w)
		if !newKind || !apierrors.IsNotFound(err) || attempt == newKindRetries {
			return result, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(newKindBackoff):
		}
	}
}

// clear deletes an object whose name another needs, and waits until it is gone.
func (b *Backend) clear(ctx context.Context, live object.Live) error {
	b.Progress("replacing " + live.ID().String())
	if err := b.deleteOne(ctx, live); err != nil {
		return err
	}
	return b.awaitGone(ctx, live.Target)
}

func (b *Backend) awaitGone(ctx context.Context, target object.Target) error {
	ctx, cancel := cluster.WithTimeout(ctx, b.timeout)
	defer cancel()
	return b.config.Client.Await(ctx, []cluster.Wait{{Target: target, Gone: true}}, "", b.reportProblem)
}

func (b *Backend) deleteOne(ctx context.Context, live object.Live) error {
	if err := b.writer.Delete(ctx, live.Resource, live.Object); err != nil {
		return fmt.Errorf("deleting %s: %w", live.ID(), err)
	}
	return nil
}

// Patch implements [effects.Writer].
func (b *Backend) Patch(ctx context.Context, live object.Live, call protocol.Patch, vet func(*object.Object) error) error {
	patchType, options := object.PatchTypes[call.Type], cluster.WriteOptions{Manager: b.inst.PatchManager()}
	after, err := cluster.DryRun(b.config.Client).Patch(ctx, live.Target, patchType, call.Patch, options)
	if err != nil {
		return fmt.Errorf("patching %w", b.applier.Explain(live.Object, err))
	}
	if err := vet(after); err != nil {
		return err
	}
	write := approval.PatchWrite(call, live.Object, after)
	if err := b.journalRefusals(ctx, b.allow(ctx, write, after, nil)); err != nil || write.Action == ssa.Unchanged {
		return err
	}
	if err := b.journalPatch(ctx, live); err != nil {
		return err
	}
	b.Progress("patching " + live.ID().String())
	b.progress.setUnready(live.ID(), true)
	_, err = b.writer.Patch(ctx, live.Target, patchType, call.Patch, options)
	return b.applier.Explain(live.Object, err)
}

// Delete implements [effects.Writer].
func (b *Backend) Delete(ctx context.Context, objects []object.Live, wait bool) error {
	ids := object.IDsOf(objects)
	if err := b.ApproveDeletion(objects); err != nil {
		return err
	}
	if err := b.journalDeletion(ctx, objects); err != nil {
		return err
	}
	b.Progress("deleting " + object.DescribeIDs(ids))
	var waits []cluster.Wait
	for _, live := range objects {
		b.gate.Deleted(live.ID())
		template, _ := object.PodTemplate(live.Object)
		takesTime := template != nil || object.IsDataKind(live.ID()) || len(live.Object.GetFinalizers()) > 0
		if wait && takesTime {
			waits = append(waits, cluster.Wait{Target: live.Target, Gone: true})
		}
	}
	if err := parallel.Each(ctx, objects, func(_ int, live object.Live) error { return b.deleteOne(ctx, live) }); err != nil {
		return err
	}
	return b.Await(ctx, waits)
}

// GiveBack implements [txn.Backend].
func (b *Backend) GiveBack(ctx context.Context, live object.Live, earlier *object.Object) error {
	b.Progress("giving back " + live.ID().String())
	earlier, err := ssa.WithEdits(earlier, live.Object, b.inst.Scope)
	if err != nil {
		return err
	}
	options := cluster.WriteOptions{Manager: b.inst.PatchManager()}
	_, err = ssa.Revise(ctx, b.writer, live.Target, object.Content(live.Object), object.Restored(live.Object, earlier), options)
	if err == nil {
		err = ssa.RestoreManagers(ctx, b.writer, live.Target, earlier)
	}
	return b.applier.Explain(earlier, err)
}

// RetireHelmRecords implements [txn.Backend]. The newest record goes last, so that a run which is cut short finds the same manifest again.
func (b *Backend) RetireHelmRecords(ctx context.Context, records []*object.Object) error {
	for _, record := range records {
		backup := helm.Backup(record)
		if _, err := b.writer.Apply(ctx, object.Secrets, backup, cluster.WriteOptions{Manager: "kpkg", Force: true}); err != nil {
			return b.applier.Explain(backup, err)
		}
		if err := b.writer.Delete(ctx, object.Secrets, record); err != nil {
			return b.applier.Explain(record, err)
		}
	}
	return nil
}

// Annotate implements [txn.Backend].
func (b *Backend) Annotate(ctx context.Context, target object.Target, key, value string) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: value}}})
	if err == nil {
		_, err = b.writer.Patch(ctx, target, types.MergePatchType, patch, cluster.WriteOptions{Manager: "kpkg"})
	}
	return err
}
