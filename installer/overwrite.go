package installer

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
)

// overwrites reports whether the pass is to put back what others have edited.
func (r *run) overwrites() bool { return r.outside || r.in.ForceConflicts }

// unmarked reports whether an object of the record has lost kpkg's marks, as by `kubectl replace`, and is nobody else's.
func (r *run) unmarked(live *object.Object) bool {
	if r.current == nil || !adoptable(live) || annotation(live, helmNameAnnotation) != "" {
		return false
	}
	r.listRecorded.Do(func() {
		ids, _ := idsOf(slices.Concat(r.current.output.Objects, objectsOf(r.record.Bindings))) // a bad record is reported where its objects are used
		r.recordedIDs = setOf(ids)
	})
	return r.recordedIDs[object.IDOf(live)]
}

// mayApplyOver reports whether an object is the instance's to write.
func (r *run) mayApplyOver(live *object.Object) bool {
	return r.owns(live) || r.overwrites() && r.unmarked(live)
}

// ownershipError says why it isn't.
func (r *run) ownershipError(live *object.Object) error {
	if r.unmarked(live) {
		return fmt.Errorf("%s has been replaced by hand, and has lost kpkg's marks\nTo overwrite it, add --force-conflicts; `kpkg verify %s` shows what differs", object.IDOf(live), r.key.Name)
	}
	return foreignError(live)
}

// sendOverEdits follows an apply that was refused. What someone has put in the place
// of a field can clash with it, and an apply removes only its manager's own fields.
func (r *run) sendOverEdits(ctx context.Context, it item, desired, live *object.Object, peers []item, dryRun bool, refusal error) (*object.Object, error) {
	if !apierrors.IsInvalid(refusal) {
		return nil, refusal
	}
	clashing := ssa.Clashing(live, r.edits(ctx, it, desired, live, peers), refusal, r.manager())
	switch {
	case clashing == nil:
		return nil, refusal
	case !r.overwrites():
		return nil, fmt.Errorf("%w\nAn edit by hand may be in the way: see `kpkg verify %s`, or overwrite it with --force-conflicts", refusal, r.key.Name)
	case dryRun:
		after, err := ssa.Remade(live, desired, clashing)
		if err == nil {
			after, err = ssa.Revise(ctx, r.in.Cluster, it.Target, live, after, cluster.WriteOptions{Manager: r.manager(), DryRun: true})
		}
		return after, r.writeError(desired, err)
	}
	taken, _, err := ssa.TakeOver(ctx, r.in.Cluster, r.in.Cluster, it.Target, live, r.manager(), clashing)
	if err != nil {
		return nil, r.writeError(desired, err)
	}
	return r.sendOnce(ctx, it, desired, taken, peers, false)
}
