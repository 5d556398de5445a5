package object

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var WorkloadKinds = []string{KindDeployment, KindStatefulSet, KindDaemonSet, KindReplicaSet, KindJob, KindCronJob, KindPod}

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

// PodReady reports whether a pod is ready and not being deleted.
func PodReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
