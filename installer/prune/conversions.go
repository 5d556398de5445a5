package prune

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/crds"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
)

// ConvertedBy returns the instance's CRDs whose conversion webhook is one of some objects.
func (f Finder) ConvertedBy(ctx context.Context, objects []object.Live) ([]object.Live, error) {
	if !slices.ContainsFunc(objects, func(live object.Live) bool { return live.Resource == object.Services }) {
		return nil, nil
	}
	ids := slices.DeleteFunc(collect.Union(f.Instance.RecordedIDs(), f.Journal.Pending().Touched), func(id object.ID) bool { return object.KindOf(id) != object.KindCRD })
	targets := cluster.LocateReachable(ctx, f.Cluster, f.Instance.Scope, ids)
	found, err := f.View.Lookup(ctx, targets)
	var converted []object.Live
	for _, target := range targets {
		crd := found[target.ID()].Object
		if crd != nil && crd.GetDeletionTimestamp() == nil && slices.Contains(object.IDsOf(objects), crds.ConversionService(crd)) {
			converted = append(converted, object.Live{Target: target, Object: crd})
		}
	}
	return converted, err
}
