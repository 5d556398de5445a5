package ssa

import (
	"cmp"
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
	path := pathOf("spec", "replicas")
	return slices.ContainsFunc(managersOf(live), func(m fieldManager) bool { return m.Manager == a.Scope.Manager() && m.fields.Has(path) })
}

// Autoscaled reports whether the workload is the target of an autoscaler that outlasts this change.
func (a *Applier) Autoscaled(ctx context.Context, w Write) bool {
	scaledBy := func(resource object.Resource, defaultKind string) bool {
		// If they can't be read, the conflict stands and is reported.
		autoscalers, _ := a.Reader.List(ctx, cluster.Query{Resource: resource, Namespace: w.Namespace})
		return slices.ContainsFunc(autoscalers, func(autoscaler *object.Object) bool {
			target := object.Field[autoscalingv2.CrossVersionObjectReference](autoscaler, "spec", "scaleTargetRef")
			stays := !a.Scope.Owns(autoscaler) || slices.Contains(object.IDsOf(w.Peers), object.IDOf(autoscaler))
			return stays && cmp.Or(target.Kind, defaultKind) == w.Resource.Kind && target.Name == w.Name
		})
	}
	return scaledBy(object.Autoscalers, "") || scaledBy(scaledObjects, "Deployment")
}

// scaledObjects are KEDA's. It deletes its HorizontalPodAutoscaler while it holds a workload at a fixed number.
var scaledObjects = object.Resource{Group: "keda.sh", Version: "v1alpha1", Kind: "ScaledObject", Plural: "scaledobjects", Namespaced: true}
