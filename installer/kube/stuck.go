package kube

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BlockingPods returns the pods that hold up a StatefulSet's rollout for good: those that are outdated and not ready.
// Under the policy OrderedReady its controller waits for them, even after the template that broke them is reverted.
// With templateChanges, every pod counts as outdated.
func (c *Cluster) BlockingPods(ctx context.Context, set *Object, templateChanges bool) ([]corev1.Pod, error) {
	if !Is(set, KindStatefulSet) {
		return nil, nil
	}
	spec, status := Field[appsv1.StatefulSetSpec](set, "spec"), Field[appsv1.StatefulSetStatus](set, "status")
	rolls := spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && Field[int](set, "spec", "updateStrategy", "rollingUpdate", "partition") == 0
	revisionIsKnown := status.ObservedGeneration == set.GetGeneration()
	if !rolls || spec.PodManagementPolicy == appsv1.ParallelPodManagement || !templateChanges && !revisionIsKnown {
		return nil, nil
	}
	pods, err := c.PodsOf(ctx, set)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		outdated := templateChanges || pod.Labels[appsv1.StatefulSetRevisionLabel] != status.UpdateRevision
		return !metav1.IsControlledBy(&pod, set) || pod.DeletionTimestamp != nil || PodReady(&pod) || !outdated
	}), err
}
