package object

import (
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	corev1 "k8s.io/api/core/v1"
)

var WorkloadKinds = []string{KindDeployment, KindStatefulSet, KindDaemonSet, KindReplicaSet, KindJob, KindCronJob, KindPod}

// Health is how far an object is from ready.
type Health struct {
	Ready bool
	// Failed says that waiting is of no use.
	Failed bool
	Detail string
}

// Condition is an entry of an object's status.conditions.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// TrueCondition returns the condition of that type if it holds, and else nil.
func TrueCondition(obj *Object, conditionType string) *Condition {
	for _, condition := range Field[[]Condition](obj, "status", "conditions") {
		if strings.EqualFold(condition.Type, conditionType) && condition.Status == "True" {
			return &condition
		}
	}
	return nil
}

// IsCustom reports whether a group is not one of Kubernetes' own.
func IsCustom(group string) bool {
	if group == Gateways.Group || group == Snapshots.Group {
		return true
	}
	return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

// HasReadiness reports whether objects of a kind take time to become ready.
// Services, Ingresses and Gateways don't count: many clusters never give them an address.
func HasReadiness(id ID) bool {
	switch kind := KindOf(id); kind {
	case KindCronJob:
		return false
	case KindClaim, KindCRD, "APIService.apiregistration.k8s.io":
		return true
	default:
		hasOwnStatus := IsCustom(id.Group) && id.Group != "gateway.networking.k8s.io"
		return hasOwnStatus || slices.Contains(WorkloadKinds, kind)
	}
}

// HealthOf judges an object by its own status.
func HealthOf(obj *Object) Health {
	switch KindOf(IDOf(obj)) {
	case KindJob:
		// kstatus calls a running Job current.
		for _, ending := range []string{"Failed", "FailureTarget"} {
			if failed := TrueCondition(obj, ending); failed != nil {
				return Health{Failed: true, Detail: failed.Message}
			}
		}
		done := TrueCondition(obj, "Complete") != nil || TrueCondition(obj, "SuccessCriteriaMet") != nil
		return Health{Ready: done || Field[bool](obj, "spec", "suspend"), Detail: "running"}
	case "APIService.apiregistration.k8s.io":
		return Health{Ready: TrueCondition(obj, "Available") != nil, Detail: "not available"}
	case KindPod:
		phase := Field[corev1.PodPhase](obj, "status", "phase")
		serves := TrueCondition(obj, "Ready") != nil && !IsHook(obj)
		ready := phase == corev1.PodSucceeded || serves
		return Health{Ready: ready, Failed: phase == corev1.PodFailed, Detail: string(phase)}
	}
	result, err := status.Compute(obj)
	if err != nil {
		return Health{Detail: err.Error()}
	}
	return Health{Ready: result.Status == status.CurrentStatus, Failed: result.Status == status.FailedStatus, Detail: result.Message}
}

// Unprobed reports whether an object's pods count as ready the moment that they start.
func Unprobed(obj *Object) bool {
	template, _ := PodTemplate(obj)
	replicas := Field[*int](obj, "spec", "replicas")
	scaledToZero := replicas != nil && *replicas == 0
	if template == nil || RunsOnce(obj) || scaledToZero {
		return false
	}
	return slices.ContainsFunc(template.Spec.Containers, func(c corev1.Container) bool {
		return c.ReadinessProbe == nil && c.StartupProbe == nil
	})
}

// PodReady reports whether a pod is ready and not being deleted.
func PodReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
