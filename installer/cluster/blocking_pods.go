package cluster

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/object"
)

// BlockingPods returns the pods that hold up a StatefulSet's rollout for good: those that are outdated and not ready.
// Under the policy OrderedReady its controller waits for them, even after the template that broke them is reverted.
// With templateChanges, every pod counts as outdated.
func BlockingPods(ctx context.Context, reader Reader, set *object.Object, templateChanges bool) ([]corev1.Pod, error) {
	if !object.Is(set, object.KindStatefulSet) {
		return nil, nil
	}
	spec, status := object.Field[appsv1.StatefulSetSpec](set, "spec"), object.Field[appsv1.StatefulSetStatus](set, "status")
	rolls := spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && object.Field[int](set, "spec", "updateStrategy", "rollingUpdate", "partition") == 0
	revisionIsKnown := status.ObservedGeneration == set.GetGeneration()
	canTellOutdated := templateChanges || revisionIsKnown
	if !rolls || spec.PodManagementPolicy == appsv1.ParallelPodManagement || !canTellOutdated {
		return nil, nil
	}
	pods, err := reader.PodsOf(ctx, set)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		outdated := templateChanges || pod.Labels[appsv1.StatefulSetRevisionLabel] != status.UpdateRevision
		return !metav1.IsControlledBy(&pod, set) || pod.DeletionTimestamp != nil || object.PodReady(&pod) || !outdated
	}), err
}
