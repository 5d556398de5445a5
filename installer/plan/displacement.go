package plan

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/collect"
)

// isTaken reports whether the server has refused an object because another holds a port, an address or a host that it asks for.
func isTaken(w ssa.Write, refusal error) bool {
	return strings.Contains(refusal.Error(), "already") && len(object.OnlyFirstHolds(w.Desired, w.Live)) > 0
}

// planDisplacement has the objects that the change deletes go before those that need what they hold. It is called once the pruning is planned.
func (rec *recorder) planDisplacement(ctx context.Context) error {
	found := rec.found
	released := map[*ObjectChange][]object.Scarce{}
	var holders []*ObjectChange
	for _, shown := range found.objects {
		// One that itself waits for another can't go first.
		givesUp := shown.Action == ssa.Delete || (shown.Action == ssa.Update && found.taken[shown.ObjectID] == nil)
		if !givesUp {
			continue
		}
		if held := object.OnlyFirstHolds(shown.before, shown.after); len(held) > 0 {
			released[shown], holders = held, append(holders, shown)
		}
	}
	for _, successor := range found.objects {
		refusal := found.taken[successor.ObjectID]
		for _, holder := range holders {
			scarce, err := rec.contested(ctx, released[holder], successor)
			if err != nil {
				return err
			}
			if scarce == "" {
				continue
			}
			refusal = nil
			if holder.Action == ssa.Delete {
				found.approval.Displaces[successor.ObjectID] = collect.Union(found.approval.Displaces[successor.ObjectID], []object.ID{holder.ObjectID})
				rec.Warn(fmt.Sprintf("%s is deleted before %s is written, which needs %s; neither serves in between", holder.ObjectID, successor.ObjectID, scarce))
			}
		}
		if refusal != nil {
			found.refuse(fmt.Errorf("%w\nChoose another, or free it in an earlier change; two objects can't swap in one", refusal))
		}
	}
	clear(found.taken)
	return nil
}

// contested names one of the held things that an object can't do without, and can't share. It is empty if there is none.
func (rec *recorder) contested(ctx context.Context, held []object.Scarce, successor *ObjectChange) (string, error) {
	if successor.Action == ssa.Unchanged {
		return "", nil
	}
	for _, scarce := range object.Contested(held, object.OnlyFirstHolds(successor.after, successor.before)) {
		exclusive := !scarce.Guarded || rec.found.taken[successor.ObjectID] != nil
		if scarce.Claim.Name != "" {
			claim, err := rec.Get(ctx, rec.change.TargetOf(object.Claims, scarce.Claim.Namespace, scarce.Claim.Name))
			if err != nil && !apierrors.IsForbidden(err) {
				return "", err
			}
			exclusive = claim != nil && object.MountsOnOneNode(claim)
		}
		if exclusive {
			return scarce.What, nil
		}
	}
	return "", nil
}
