package prune

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/crds"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
)

// ConvertedBy returns the instance's CRDs whose conversion webhook is one of some objects.
func (f Finder) ConvertedBy(ctx context.Context, objects []object.Live) ([]object.Live, error) {
	if !slices.ContainsFunc(objects, func(live object.Live) bool { return live.Resource == object.Services }) {
		return nil, nil
	}
	ids := collect.Union(f.Instance.RecordedIDs(), f.Journal.Pending().Touched)
	return f.converted(ctx, ids, func(service object.ID) bool { return slices.Contains(object.IDsOf(objects), service) })
}

// NeverConverted returns the CRDs that the pending change has written, and whose conversion webhook it hasn't come to make.
func (f Finder) NeverConverted(ctx context.Context) ([]object.Live, error) {
	return f.converted(ctx, slices.Clone(f.Journal.Pending().Touched), func(service object.ID) bool {
		live, err := f.View.Get(ctx, f.Instance.TargetOf(object.Services, service.Namespace, service.Name))
		return err == nil && live == nil && !f.Wanted.Has(service)
	})
}

func (f Finder) converted(ctx context.Context, ids []object.ID, isGone func(service object.ID) bool) ([]object.Live, error) {
	ids = slices.DeleteFunc(ids, func(id object.ID) bool { return object.KindOf(id) != object.KindCRD })
	targets := cluster.LocateReachable(ctx, f.Cluster, f.Instance.Scope, ids)
	found, err := f.View.Lookup(ctx, targets)
	var converted []object.Live
	for _, target := range targets {
		crd := found[target.ID()].Object
		if crd == nil || crd.GetDeletionTimestamp() != nil {
			continue
		}
		if service := crds.ConversionService(crd); service.Name != "" && isGone(service) {
			converted = append(converted, object.Live{Target: target, Object: crd})
		}
	}
	return converted, err
}

// Reroute keeps CRDs usable whose conversion webhook is gone or about to go. Without it their objects could no longer be read or deleted.
func (f Finder) Reroute(ctx context.Context, backend effects.Backend, converted []object.Live) error {
	for _, crd := range converted {
		wanted, _ := f.Wanted.Get(crd.ID())
		patch, what, err := crds.Reroute(crd.Object, wanted.Manifest)
		if err != nil {
			return err
		}
		backend.Warn(crd.ID().String() + " " + what)
		if err := backend.Patch(ctx, crd, protocol.Patch{Type: protocol.PatchMerge, Patch: patch}, func(*object.Object) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}
