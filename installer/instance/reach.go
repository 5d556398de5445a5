package instance

import (
	"cmp"
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
)

// Declarative reports whether the release is a chart or plain manifests. It is false for a nil release.
func (rel *Release) Declarative() bool { return rel != nil && rel.Manifest().Runtime.Declarative() }

// settleReach finds how far an instance of a chart or of manifests may reach.
//
// Its record lies in its namespace, whose editors can forge one. So the record alone gives no reach beyond
// that. An object out there that bears the instance's mark does, as only someone with rights there can have made it:
// a cluster-wide one for the whole cluster, and any other for its namespace.
func (s *Store) settleReach(ctx context.Context, inst *Instance) error {
	if inst.Key.ClusterScoped() {
		return nil
	}
	// A program may have followed a chart, and so have its kept CRDs.
	ids := inst.Record.KeptIDs()
	if inst.LastRun.Declarative() || inst.Unfinished.Declarative() {
		inst.Reach, ids = object.Unproven, inst.RecordedIDs()
		if s.AllowClusterWide {
			inst.Reach = object.Anywhere
			return nil
		}
	}
	// A dependent's copy of a Secret bears the mark too, and is to open nothing else in its namespace.
	outside := slices.DeleteFunc(ids, func(id object.ID) bool { return id.Namespace == inst.Namespace || inst.MayBeCopy(id) })
	if len(outside) == 0 {
		return nil
	}
	// One small cluster-wide object mostly settles it.
	slices.SortStableFunc(outside, func(a, b object.ID) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), object.ApplyTier(b)-object.ApplyTier(a))
	})
	anywhere := object.Scope{Key: inst.Key, Namespace: inst.Namespace, Reach: object.Anywhere}
	for _, ids := range [][]object.ID{outside[:1], outside[1:]} {
		targets := cluster.LocateReachable(ctx, s.Cluster, anywhere, ids)
		found, err := s.Cluster.Lookup(ctx, targets, inst.Selector())
		if err != nil {
			return err
		}
		for _, target := range targets {
			result := found[target.ID()]
			marked := result.Object != nil && inst.Owns(result.Object)
			switch {
			case marked && !target.Resource.Namespaced:
				inst.Reach, inst.OutOfSight = object.Anywhere, nil
				return nil
			case marked:
				inst.Proven = collect.Union(inst.Proven, []string{target.Namespace})
			case result.Forbidden:
				inst.OutOfSight = append(inst.OutOfSight, target.ID())
			}
		}
	}
	return nil
}

// RecordedIDs returns every object that the record says the instance has made, kept or may have written. It passes over a bad one.
func (inst *Instance) RecordedIDs() []object.ID {
	ids := inst.Record.KeptIDs()
	for _, output := range inst.RecordedOutputs() {
		made, _ := object.DecodeIDs(output.Objects)
		ids = collect.Union(ids, made)
	}
	if inst.Record.Pending != nil {
		ids = collect.Union(ids, inst.Record.Pending.Touched)
	}
	return ids
}
