package prune

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// isNewAndUnbound reports whether this change made a claim, and it can't have held data.
func (f Finder) isNewAndUnbound(live object.Live) bool {
	return !f.Installed.Has(live.ID()) && f.Journal.Record().KeptObject(live.ID()) == nil && object.NeverBound(live)
}

// TemplateClaims returns the claims that a StatefulSet has made. Any other object has none.
func (f Finder) TemplateClaims(ctx context.Context, set *object.Object) ([]object.Live, error) {
	if !object.Is(set, object.KindStatefulSet) || len(object.ClaimTemplates(set)) == 0 {
		return nil, nil
	}
	// The controller labels each claim with the set's selector.
	selector := labels.Set(object.Field[map[string]string](set, "spec", "selector", "matchLabels")).String()
	claims, err := f.Cluster.List(ctx, cluster.Query{Resource: object.Claims, Namespace: set.GetNamespace(), Labels: selector})
	var found []object.Live
	for _, claim := range claims {
		if object.MadeFromTemplate(set, claim) && !object.Marked(claim) {
			found = append(found, object.Live{Target: f.Instance.TargetOf(object.Claims, claim.GetNamespace(), claim.GetName()), Object: claim})
		}
	}
	return found, err
}

// isWantedClaim reports whether one of the wanted StatefulSets has taken a claim back.
func (f Finder) isWantedClaim(claim *object.Object) bool {
	return object.Is(claim, object.KindClaim) && slices.ContainsFunc(f.Wanted.Items(), func(item object.Item) bool {
		return object.Is(item.Manifest, object.KindStatefulSet) && object.MadeFromTemplate(item.Manifest, claim)
	})
}

// withoutOthersClaims drops the kept claims that someone else's StatefulSet has come to use, by having the same names.
func (f Finder) withoutOthersClaims(ctx context.Context, unwanted []object.Live) ([]object.Live, error) {
	couldBeTaken := func(live object.Live) bool {
		kept := f.Journal.Record().KeptObject(live.ID())
		return object.Is(live.Object, object.KindClaim) && !object.Marked(live.Object) && kept != nil && kept.Owner == object.ID{}
	}
	othersSets := map[string][]*object.Object{}
	for _, live := range unwanted {
		if _, listed := othersSets[live.Namespace]; listed || !couldBeTaken(live) {
			continue
		}
		all, err := f.View.List(ctx, cluster.Query{Resource: object.StatefulSets, Namespace: live.Namespace})
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		othersSets[live.Namespace] = slices.DeleteFunc(all, f.Instance.Owns)
	}
	return slices.DeleteFunc(unwanted, func(live object.Live) bool {
		makes := func(set *object.Object) bool { return object.MadeFromTemplate(set, live.Object) }
		return couldBeTaken(live) && slices.ContainsFunc(othersSets[live.Namespace], makes)
	}), nil
}
