package health

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/object"
)

// ofWorkload corrects kstatus, which waits for ever for a paused Deployment or an OnDelete DaemonSet, and not at all for an OnDelete StatefulSet.
func ofWorkload(obj *object.Object) Health {
	if object.Field[int64](obj, "status", "observedGeneration") < obj.GetGeneration() {
		return unobserved
	}
	count := func(name string) int64 { return object.Field[int64](obj, "status", name) }
	wanted, available := replicasOf(obj), count("availableReplicas")
	if object.Is(obj, object.KindDaemonSet) {
		wanted, available = count("desiredNumberScheduled"), count("numberAvailable")
	}
	byCount := Health{Ready: available >= wanted, Detail: fmt.Sprintf("Available: %d/%d", available, wanted)}
	switch {
	case isPaused(obj):
		return Health{Ready: true, Detail: "paused"}
	case rollsOnDelete(obj):
		return byCount
	}
	health := byKstatus(obj)
	if health.Ready && object.Field[int64](obj, "spec", "minReadySeconds") > 0 {
		return byCount
	}
	// kstatus speaks of the old pods, which only wait for the new.
	all, updated := count("replicas"), count("updatedReplicas")
	switch {
	case !object.Is(obj, object.KindDeployment) || health.Ready || health.Failed || updated == 0 || updated >= all:
	case available < all && updated == 1:
		health.Detail = "its new pod is not ready"
	case available < all:
		health.Detail = "not all of its new pods are ready"
	default:
		health.Detail = "it still has old pods"
	}
	return health
}

func replicasOf(obj *object.Object) int64 {
	if replicas := object.Field[*int64](obj, "spec", "replicas"); replicas != nil {
		return *replicas
	}
	return 1
}

func isPaused(obj *object.Object) bool {
	return object.Is(obj, object.KindDeployment) && object.Field[bool](obj, "spec", "paused")
}

func rollsOnDelete(obj *object.Object) bool {
	return object.Field[string](obj, "spec", "updateStrategy", "type") == "OnDelete"
}

// WhyNoRollout says why a change of a workload's template leaves some of its pods as they are. It is empty if it doesn't, or for another kind.
func WhyNoRollout(obj *object.Object) string {
	switch {
	case object.IsCustom(object.IDOf(obj).Group):
		return ""
	case isPaused(obj):
		return "it is paused"
	case rollsOnDelete(obj):
		return "its updateStrategy is OnDelete"
	case object.Field[int64](obj, "spec", "updateStrategy", "rollingUpdate", "partition") > 0:
		return "its updateStrategy has a partition"
	}
	return ""
}

// Rolls reports whether an object replaces all of its pods when its template changes.
func Rolls(obj *object.Object) bool {
	kinds := []string{object.KindDeployment, object.KindStatefulSet, object.KindDaemonSet}
	return slices.Contains(kinds, object.KindOf(object.IDOf(obj))) && WhyNoRollout(obj) == ""
}

// Unprobed reports whether an object's pods count as ready the moment that they start.
func Unprobed(obj *object.Object) bool {
	template, _ := object.PodTemplate(obj)
	if template == nil || object.RunsOnce(obj) || replicasOf(obj) == 0 || isPaused(obj) || HasOwnCondition(obj) {
		return false
	}
	return slices.ContainsFunc(template.Spec.Containers, func(c corev1.Container) bool {
		return c.ReadinessProbe == nil && c.StartupProbe == nil
	})
}

// isPodOf tells a workload's pod from another's that its selector matches too.
func isPodOf(workload *object.Object, pod *corev1.Pod) bool {
	controller := metav1.GetControllerOf(pod)
	if controller != nil && object.Is(workload, object.KindDeployment) {
		return strings.TrimSuffix(controller.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]) == workload.GetName()
	}
	return metav1.IsControlledBy(pod, workload)
}

// overdue is how long after its grace period a pod counts as stuck, as on a dead node or behind a finalizer.
const overdue = 10 * time.Second

// Terminating returns a pod of a workload that is still shutting down, or nil.
func Terminating(workload *object.Object, pods []corev1.Pod, now time.Time) *corev1.Pod {
	for _, pod := range pods {
		// The timestamp is the end of the grace period.
		if pod.DeletionTimestamp != nil && now.Before(pod.DeletionTimestamp.Add(overdue)) && isPodOf(workload, &pod) {
			return &pod
		}
	}
	return nil
}

// Stranded returns a pod that is outdated and not ready, if only such pods keep an OnDelete workload from being ready. Nothing would mend those.
func Stranded(workload *object.Object, pods []corev1.Pod) (stranded *corev1.Pod) {
	if !rollsOnDelete(workload) || !isObserved(workload) || HasOwnCondition(workload) {
		return nil
	}
	label, current := templateLabel(workload)
	for _, pod := range pods {
		switch {
		case !isPodOf(workload, &pod) || object.PodReady(&pod):
		case pod.Labels[label] == current || pod.DeletionTimestamp != nil:
			return nil
		default:
			stranded = &pod
		}
	}
	return stranded
}

// templateLabel returns the label that tells the templates of a StatefulSet's or DaemonSet's pods apart, and its value for the latest.
func templateLabel(workload *object.Object) (label, current string) {
	if object.Is(workload, object.KindDaemonSet) {
		return "pod-template-generation", object.Annotation(workload, appsv1.DeprecatedTemplateGeneration)
	}
	return appsv1.StatefulSetRevisionLabel, object.Field[string](workload, "status", "updateRevision")
}

// Superseded reports whether a pod has an earlier template, and a rollout will replace it unaided.
// ReplicaSet is that of a Deployment's pod, or nil if it isn't known.
func Superseded(workload, replicaSet *object.Object, pod *corev1.Pod) bool {
	switch {
	case !Rolls(workload):
		return false
	case object.Is(workload, object.KindStatefulSet) && !object.PodReady(pod):
		return false // it holds up the rollout
	case !isObserved(workload):
		return true
	case object.Is(workload, object.KindDeployment):
		return replicaSet != nil && revisionOf(replicaSet) < revisionOf(workload)
	}
	label, current := templateLabel(workload)
	return current != "" && pod.Labels[label] != current
}

// revisionOf is 0 for a Deployment or ReplicaSet that has none yet.
func revisionOf(obj *object.Object) int {
	revision, _ := strconv.Atoi(object.Annotation(obj, "deployment.kubernetes.io/revision"))
	return revision
}
