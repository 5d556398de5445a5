package kube

import (
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	corev1 "k8s.io/api/core/v1"
)

var workloadKinds = []string{KindDeployment, KindStatefulSet, KindDaemonSet, KindReplicaSet, KindJob, KindCronJob, KindPod}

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

// trueCondition returns the condition of that type if it holds, and else nil.
func trueCondition(object *Object, conditionType string) *Condition {
	for _, condition := range Field[[]Condition](object, "status", "conditions") {
		if strings.EqualFold(condition.Type, conditionType) && condition.Status == "True" {
			return &condition
		}
	}
	return nil
}

// IsCustom reports whether a group is not one of Kubernetes' own.
func IsCustom(group string) bool {
	return strings.Contains(group, ".") && (!strings.HasSuffix(group, ".k8s.io") || group == "gateway.networking.k8s.io" || group == "snapshot.storage.k8s.io")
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
		return slices.Contains(workloadKinds, kind) || IsCustom(id.Group) && id.Group != "gateway.networking.k8s.io"
	}
}

// HealthOf judges an object by its own status.
func HealthOf(object *Object) Health {
	switch KindOf(IDOf(object)) {
	case KindJob:
		// kstatus calls a running Job current.
		for _, ending := range []string{"Failed", "FailureTarget"} {
			if failed := trueCondition(object, ending); failed != nil {
				return Health{Failed: true, Detail: failed.Message}
			}
		}
		done := trueCondition(object, "Complete") != nil || trueCondition(object, "SuccessCriteriaMet") != nil
		return Health{Ready: done || Field[bool](object, "spec", "suspend"), Detail: "running"}
	case "APIService.apiregistration.k8s.io":
		return Health{Ready: trueCondition(object, "Available") != nil, Detail: "not available"}
	case KindPod:
		phase := Field[corev1.PodPhase](object, "status", "phase")
		ready := phase == corev1.PodSucceeded || trueCondition(object, "Ready") != nil
		return Health{Ready: ready, Failed: phase == corev1.PodFailed, Detail: string(phase)}
	}
	result, err := status.Compute(object)
	if err != nil {
		return Health{Detail: err.Error()}
	}
	return Health{Ready: result.Status == status.CurrentStatus, Failed: result.Status == status.FailedStatus, Detail: result.Message}
}

// unprobed reports whether an object's pods count as ready the moment that they start.
func unprobed(object *Object) bool {
	template, _ := PodTemplate(object)
	if replicas := Field[*int](object, "spec", "replicas"); template == nil || Is(object, KindJob) || replicas != nil && *replicas == 0 {
		return false
	}
	return slices.ContainsFunc(template.Spec.Containers, func(c corev1.Container) bool {
		return c.ReadinessProbe == nil && c.StartupProbe == nil
	})
}
