package installer

import (
	"bytes"
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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

// sendAsRecreate first claims the live strategy, so that the real apply drops it. The
// Deployment is paused in between, lest its new pods start beside the old ones.
func (r *run) sendAsRecreate(ctx context.Context, it item, desired, live *object.Object, peers []item, dryRun bool) (*object.Object, error) {
	claim := desired.DeepCopy()
	strategy, _, err := unstructured.NestedMap(live.Object, "spec", "strategy")
	err = errors.Join(err, unstructured.SetNestedMap(claim.Object, strategy, "spec", "strategy"))
	if !dryRun {
		err = errors.Join(err, unstructured.SetNestedField(claim.Object, true, "spec", "paused"))
	}
	if err != nil {
		return nil, r.writeError(desired, err)
	}
	claimed, err := r.sendOnce(ctx, it, claim, live, peers, dryRun)
	switch {
	case err != nil:
		return nil, err
	case dryRun:
		return claimed, unstructured.SetNestedStringMap(claimed.Object, map[string]string{"type": "Recreate"}, "spec", "strategy")
	}
	return r.sendOnce(ctx, it, desired, claimed, peers, false)
}
