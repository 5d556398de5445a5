package installer

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// leavings returns those of the objects that exist, are the instance's and are not in the result,
// and the claims that any StatefulSets among them have made. InUse holds those of the installed revision.
func (r *run) leavings(ctx context.Context, ids []object.ID, inUse map[object.ID]bool) ([]liveObject, error) {
	targets, err := r.in.locateStored(ctx, r.member, slices.DeleteFunc(union(nil, ids), r.result.made.has))
	if err != nil {
		return nil, err
	}
	found, err := r.world.lookup(ctx, targets)
	if err != nil {
		return nil, err
	}
	var leavings []liveObject
	listed, touched := map[object.ID]bool{}, r.touched()
	for _, target := range targets {
		id, obj := target.ID(), found[target.ID()].Object
		if found[id].Forbidden && !r.in.Looking {
			return nil, fmt.Errorf("you may not read %s, so kpkg can't remove it\nAsk for the rights to get and delete %s", id, target.Resource.Plural)
		}
		if obj == nil {
			continue
		}
		// A kept object's name proves nothing, and neither does its mark, which a copy has too.
		stillInUse := inUse[id] && !r.record.Pending.Purging()
		own := r.owns(obj) && (r.ledger.KeptObject(id) == nil || stillInUse || touched[id])
		if !own && !r.isKept(obj) {
			continue
		}
		claims, err := r.templateClaims(ctx, obj)
		if err != nil {
			return nil, err
		}
		for _, live := range append(claims, liveObject{target, obj}) {
			if !listed[live.ID()] && !r.resultClaims(live.object) {
				leavings, listed[live.ID()] = append(leavings, live), true
			}
		}
	}
	return r.withoutOthersClaims(ctx, leavings)
}

// isKept reports whether this very object was kept, and nothing has taken it over or back since.
func (r *run) isKept(obj *object.Object) bool {
	kept := r.ledger.KeptObject(object.IDOf(obj))
	if kept == nil || kept.UID != obj.GetUID() || r.result.made.has(kept.Owner) {
		return false
	}
	// What a template or an operator made never had a mark. Any other has lost it to someone who wants the object.
	madeByController := object.Is(obj, object.KindClaim) || kept.Owner != object.ID{}
	return r.owns(obj) || madeByController && !marked(obj) && annotation(obj, helmNameAnnotation) == ""
}

// withoutOthersClaims drops the kept claims that someone else's StatefulSet has come to use, by having the same names.
func (r *run) withoutOthersClaims(ctx context.Context, leavings []liveObject) ([]liveObject, error) {
	sets := map[string][]*object.Object{}
	couldBeTaken := func(live liveObject) bool {
		kept := r.ledger.KeptObject(live.ID())
		return object.Is(live.object, object.KindClaim) && !marked(live.object) && kept != nil && kept.Owner == object.ID{}
	}
	for _, live := range leavings {
		if _, listed := sets[live.Namespace]; listed || !couldBeTaken(live) {
			continue
		}
		all, err := r.world.list(ctx, cluster.Query{Resource: object.StatefulSets, Namespace: live.Namespace})
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		sets[live.Namespace] = slices.DeleteFunc(all, r.owns)
	}
	return slices.DeleteFunc(leavings, func(live liveObject) bool {
		return couldBeTaken(live) && slices.ContainsFunc(sets[live.Namespace], func(set *object.Object) bool { return madeFromTemplate(set, live.object) })
	}), nil
}

// sortedLeavings tells the objects that any change may delete from those that only a purge may.
type sortedLeavings struct {
	disposable, data []liveObject
	// kept is the record's list of data, and reasons says why, for an object whose kind doesn't.
	kept    []state.KeptObject
	reasons map[object.ID]string
}

func (s *sortedLeavings) keep(live liveObject, owner object.ID) {
	if !slices.ContainsFunc(s.kept, func(kept state.KeptObject) bool { return kept.ObjectID == live.ID() }) {
		s.data = append(s.data, live)
		s.kept = append(s.kept, state.KeptObject{ObjectID: live.ID(), UID: live.object.GetUID(), Owner: owner})
	}
}

// sortLeavings keeps an owner of data whole. With only the reference taken off, its operator could put that back, or delete the data itself.
func (r *run) sortLeavings(ctx context.Context, leavings []liveObject, inUse map[object.ID]bool) (sortedLeavings, error) {
	sorted := sortedLeavings{reasons: map[object.ID]string{}}
	var undecided []liveObject
	for _, live := range leavings {
		id, kept := live.ID(), r.ledger.KeptObject(live.ID())
		switch {
		case r.unwinding && !inUse[id] && r.record.KeptObject(id) == nil && neverBound(live):
			sorted.disposable = append(sorted.disposable, live)
		case kept != nil:
			sorted.keep(live, kept.Owner)
		case isData(id, live.object):
			sorted.keep(live, object.ID{})
		default:
			undecided = append(undecided, live)
		}
	}
	owners := undecided
	if r.purging() {
		// The plan must name all that goes.
		owners = leavings
	}
	holdings, err := r.in.ownedData(ctx, owners)
	if err != nil {
		return sorted, err
	}
	for _, live := range undecided {
		if held := holdings[live.ID()]; held.holdsData() {
			sorted.keep(live, object.ID{})
			sorted.reasons[live.ID()] = held.String()
		} else {
			sorted.disposable = append(sorted.disposable, live)
		}
	}
	for _, owner := range owners {
		for _, owned := range holdings[owner.ID()].data {
			obj, err := r.world.get(ctx, owned.Target)
			if err != nil && !apierrors.IsForbidden(err) {
				return sorted, err
			}
			// What has a second owner, or another instance's mark, is not this one's to purge.
			if obj != nil && len(obj.GetOwnerReferences()) == 1 && (!marked(obj) || r.owns(obj)) {
				sorted.keep(liveObject{owned.Target, obj}, owner.ID())
			}
		}
	}
	return sorted, nil
}

// neverBound recognises a claim that can't have held data.
func neverBound(live liveObject) bool {
	return object.Is(live.object, object.KindClaim) && object.Field[string](live.object, "spec", "volumeName") == "" && !protocol.MarkedKeep(live.object.GetAnnotations())
}

// identifyKept gives UIDs to the entries of a record that lists its kept objects by name alone.
// An object that is newer than the record can't be the one that it meant.
func (in *Installer) identifyKept(ctx context.Context, m *member) error {
	var unidentified []object.ID
	for _, kept := range m.record.Kept {
		if kept.UID == "" {
			unidentified = append(unidentified, kept.ObjectID)
		}
	}
	targets := in.locateReachable(ctx, m, unidentified)
	found, err := in.Cluster.Lookup(ctx, targets, m.selector())
	for _, target := range targets {
		if live := found[target.ID()].Object; live != nil && !live.GetCreationTimestamp().After(m.record.Written) {
			m.record.KeptObject(target.ID()).UID = live.GetUID()
		}
	}
	return err
}

func (r *run) templateClaims(ctx context.Context, set *object.Object) ([]liveObject, error) {
	if !object.Is(set, object.KindStatefulSet) || len(claimTemplates(set)) == 0 {
		return nil, nil
	}
	// The controller labels each claim with the set's selector.
	selector := labels.Set(object.Field[map[string]string](set, "spec", "selector", "matchLabels")).String()
	claims, err := r.in.Cluster.List(ctx, cluster.Query{Resource: object.Claims, Namespace: set.GetNamespace(), Labels: selector})
	var found []liveObject
	for _, claim := range claims {
		if madeFromTemplate(set, claim) && !marked(claim) {
			found = append(found, liveObject{r.targetOf(object.Claims, claim.GetNamespace(), claim.GetName()), claim})
		}
	}
	return found, err
}

// resultClaims reports whether a StatefulSet in the result has taken a claim back.
func (r *run) resultClaims(claim *object.Object) bool {
	return object.Is(claim, object.KindClaim) && slices.ContainsFunc(r.result.made.items(), func(it item) bool {
		return object.Is(it.manifest, object.KindStatefulSet) && madeFromTemplate(it.manifest, claim)
	})
}

func claimTemplates(set *object.Object) []corev1.PersistentVolumeClaim {
	return object.Field[[]corev1.PersistentVolumeClaim](set, "spec", "volumeClaimTemplates")
}

func madeFromTemplate(set, claim *object.Object) bool {
	return set.GetNamespace() == claim.GetNamespace() && slices.ContainsFunc(claimTemplates(set), func(template corev1.PersistentVolumeClaim) bool {
		return regexp.MustCompile("^" + regexp.QuoteMeta(template.Name+"-"+set.GetName()) + `-\d+$`).MatchString(claim.GetName())
	})
}
