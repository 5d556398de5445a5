package ssa

import (
	"bytes"
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// stopsRolling reports whether a Deployment moves to Recreate from a rollingUpdate that the server filled in.
// Nobody owns that field, so an apply leaves it, and is refused for having both.
func stopsRolling(desired, live *object.Object) bool {
	if live == nil || !object.Is(desired, object.KindDeployment) {
		return false
	}
	wanted := object.Field[appsv1.DeploymentStrategy](desired, "spec", "strategy")
	return wanted == appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType} &&
		object.Field[appsv1.DeploymentStrategy](live, "spec", "strategy").RollingUpdate != nil &&
		!slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:rollingUpdate"`))
		})
}

// withLiveStrategy returns desired with the live rollingUpdate. Applying that makes the field ours, so that the next apply drops it.
func withLiveStrategy(desired, live *object.Object) (*object.Object, error) {
	interim := desired.DeepCopy()
	strategy, _, err := unstructured.NestedMap(live.Object, "spec", "strategy")
	return interim, errors.Join(err, unstructured.SetNestedMap(interim.Object, strategy, "spec", "strategy"))
}

// applyAsRecreate takes two applies. The Deployment is paused between them, or its new pods would start beside the old ones.
func (a *Applier) applyAsRecreate(ctx context.Context, patcher cluster.Patcher, w Write) (*object.Object, error) {
	interim, err := withLiveStrategy(w.Desired, w.Live)
	if err := errors.Join(err, unstructured.SetNestedField(interim.Object, true, "spec", "paused")); err != nil {
		return nil, a.Explain(w.Desired, err)
	}
	first := w
	first.Desired = interim
	w.Live, err = a.send(ctx, patcher, first)
	if err != nil {
		return nil, err
	}
	return a.send(ctx, patcher, w)
}

func (a *Applier) previewAsRecreate(ctx context.Context, server cluster.DryRunner, w Write) (*object.Object, error) {
	interim, err := withLiveStrategy(w.Desired, w.Live)
	if err != nil {
		return nil, a.Explain(w.Desired, err)
	}
	w.Desired = interim
	result, err := a.send(ctx, server, w)
	if err != nil {
		return nil, err
	}
	return result, unstructured.SetNestedStringMap(result.Object, map[string]string{"type": "Recreate"}, "spec", "strategy")
}
