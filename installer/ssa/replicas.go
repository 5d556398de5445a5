package ssa

import (
	"context"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

func replicasOf(obj *object.Object) *int64 { return object.Field[*int64](obj, "spec", "replicas") }

// managesReplicas reports whether the instance's last apply set an object's replicas.
func (a *Applier) managesReplicas(live *object.Object) bool {
	if live == nil || replicasOf(live) == nil {
		return false
	}
	path := fieldOf(fieldOf(nil, "spec"), "replicas")
	return slices.ContainsFunc(managersOf(live), func(m fieldManager) bool { return m.Manager == a.Scope.Manager() && m.fields.Has(path) })
}

// Autoscaled reports whether the workload is the target of an autoscaler that outlasts this change.
func (a *Applier) Autoscaled(ctx context.Context, w Write) bool {
	// If they can't be read, the conflict stands and is reported.
	autoscalers, _ := a.Reader.List(ctx, cluster.Query{Resource: object.Autoscalers, Namespace: w.Namespace})
	return slices.ContainsFunc(autoscalers, func(autoscaler *object.Object) bool {
		target := object.Field[autoscalingv2.CrossVersionObjectReference](autoscaler, "spec", "scaleTargetRef")
		stays := !a.Scope.Owns(autoscaler) || slices.Contains(object.IDsOf(w.Peers), object.IDOf(autoscaler))
		return stays && target.Kind == w.Resource.Kind && target.Name == w.Name
	})
}
