package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/object"
)

// conditionsByKind holds all the conditions that Kubernetes sets on these kinds.
var conditionsByKind = map[string][]string{
	object.KindDeployment: {"Available", "Progressing", "ReplicaFailure"},
	object.KindJob:        {"Complete", "Failed", "FailureTarget", "SuccessCriteriaMet", "Suspended"},

	object.KindStatefulSet: nil, object.KindDaemonSet: nil, object.KindCronJob: nil, "Ingress.networking.k8s.io": nil,
	object.KindConfigMap: nil, object.KindSecret: nil, object.KindServiceAccount: nil,
	object.KindRole: nil, object.KindClusterRole: nil, object.KindRoleBinding: nil, object.KindClusterRoleBinding: nil,
}

// CheckCondition refuses a wait for a condition that objects of a kind never have.
func CheckCondition(id object.ID, name string) error {
	conditions, known := conditionsByKind[object.KindOf(id)]
	if !known || slices.ContainsFunc(conditions, func(other string) bool { return strings.EqualFold(other, name) }) {
		return nil
	}
	advice := "That kind has no conditions: wait for it as it is, or for a field"
	if len(conditions) > 0 {
		advice = "That kind has " + strings.Join(conditions, ", ")
	}
	return fmt.Errorf("the wait for %s would never end, as it never has the condition %s\n%s", id, name, advice)
}

// CheckTimeout refuses a wait that can't end in time for a workload whose pods are new.
func CheckTimeout(workload *object.Object, timeout time.Duration) error {
	template, _ := object.PodTemplate(workload)
	if template == nil || !Rolls(workload) || object.Is(workload, object.KindDaemonSet) || replicasOf(workload) == 0 || HasOwnCondition(workload) {
		return nil
	}
	var delay int32
	for _, container := range template.Spec.Containers {
		for _, probe := range []*corev1.Probe{container.ReadinessProbe, container.StartupProbe} {
			if probe != nil {
				delay = max(delay, probe.InitialDelaySeconds)
			}
		}
	}
	soonest := time.Duration(int64(delay)+object.Field[int64](workload, "spec", "minReadySeconds")) * time.Second
	if soonest < timeout {
		return nil
	}
	return fmt.Errorf("the wait for %s can't end within %s, as its minReadySeconds and its probes' delays take %s\nGive a longer --timeout, or add --no-wait",
		object.IDOf(workload), timeout, soonest)
}

// CheckRuns refuses to run a Job that starts no pod. Kueue resumes one that names its queue.
func CheckRuns(job *object.Object) error {
	if !Suspended(job) || job.GetLabels()["kueue.x-k8s.io/queue-name"] != "" {
		return nil
	}
	return fmt.Errorf("the wait for %s would never end, as it is suspended, and the change needs its work\nTake out its suspend, or its parallelism of 0", object.IDOf(job))
}

// Needs returns the objects without which a workload's new pods can't start. It is empty if the workload is ready without any.
func Needs(workload *object.Object) (needs []object.ID) {
	template, _ := object.PodTemplate(workload)
	startsNone := replicasOf(workload) == 0 || isPaused(workload) || Suspended(workload)
	if template == nil || startsNone || object.IsCustom(object.IDOf(workload).Group) || HasOwnCondition(workload) {
		return nil
	}
	for _, ref := range object.PodReferences(&template.Spec) {
		if !ref.Optional {
			needs = append(needs, object.ID{Kind: ref.Kind, Namespace: workload.GetNamespace(), Name: ref.Name})
		}
	}
	return needs
}
