package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
)

// EndedAnnotation says how the work of a Job ended that kpkg then suspended, to stop its sidecars.
const EndedAnnotation = "kpkg.dev/ended"

const (
	endedWell  = "succeeded"
	endedBadly = "failed"
	// defaultBackoffLimit is Kubernetes' own.
	defaultBackoffLimit = 6
)

// knownSidecars are the names that meshes and the like give their containers.
var knownSidecars = []string{
	"istio-proxy", "linkerd-proxy", "envoy", "envoy-sidecar", "consul-dataplane", "kuma-sidecar", "nginx-mesh-sidecar",
	"daprd", "vault-agent", "cloud-sql-proxy", "cloudsql-proxy",
}

// OfJob is [Of] for a Job, or a Pod that runs once, whatever its annotations ask. One that is suspended counts as ready.
func OfJob(job *object.Object) Health {
	if object.Is(job, object.KindPod) {
		return ofKind(job)
	}
	// kstatus calls a running Job current.
	for _, ending := range []string{"Failed", "FailureTarget"} {
		if failed := object.TrueCondition(job, ending); failed != nil {
			return Health{Failed: true, Detail: failed.Message}
		}
	}
	ended := object.Annotation(job, EndedAnnotation)
	switch {
	case ended == endedBadly:
		return Health{Failed: true, Detail: "its container has failed"}
	case Suspended(job):
		return Health{Ready: true, Detail: "suspended"}
	}
	return Health{Ready: ended == endedWell || isComplete(job), Detail: "running"}
}

func isComplete(job *object.Object) bool {
	return object.TrueCondition(job, "Complete") != nil || object.TrueCondition(job, "SuccessCriteriaMet") != nil
}

// Suspended reports whether a Job has work to do, and starts no pod for it.
func Suspended(job *object.Object) bool {
	parallelism := object.Field[*int](job, "spec", "parallelism")
	idle := object.Field[bool](job, "spec", "suspend") || (parallelism != nil && *parallelism == 0)
	return idle && object.Is(job, object.KindJob) && !isComplete(job) && object.Annotation(job, EndedAnnotation) == ""
}

// StopPatch is the merge patch that stops a Job's sidecars, and notes how its work ended.
func StopPatch(ended Health) []byte {
	outcome := endedWell
	if ended.Failed {
		outcome = endedBadly
	}
	return fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}},"spec":{"suspend":true}}`, EndedAnnotation, outcome)
}

// OwnContainers names the init containers and containers that do a Job's work. Any other in its pods is a sidecar, or was injected with one.
func OwnContainers(job *object.Object) (names []string) {
	template, _ := object.PodTemplate(job)
	if template == nil {
		return nil
	}
	listed := strings.FieldsFunc(object.Annotation(job, protocol.SidecarsAnnotation), func(r rune) bool { return r == ',' || r == ' ' })
	var all []string
	for _, container := range template.Spec.Containers {
		all = append(all, container.Name)
		if !slices.Contains(listed, container.Name) && !slices.Contains(knownSidecars, container.Name) {
			names = append(names, container.Name)
		}
	}
	if len(names) == 0 {
		names = all
	}
	for _, container := range template.Spec.InitContainers {
		if container.RestartPolicy == nil {
			names = append(names, container.Name)
		}
	}
	return names
}

// Outlived finds a pod in which a Job's own containers have ended, and only sidecars run on. The pod is nil if there is none.
// The health is neither ready nor failed if the Job is to try again.
func Outlived(job *object.Object, pods []corev1.Pod) (*corev1.Pod, Health) {
	if object.Field[int](job, "spec", "completions") > 1 || object.Field[int](job, "spec", "parallelism") > 1 {
		return nil, Health{}
	}
	own := OwnContainers(job)
	for _, pod := range pods {
		failure, outlived := ownFailure(&pod, own)
		isOwnPod := object.Is(job, object.KindPod) || metav1.IsControlledBy(&pod, job)
		if !outlived || !isOwnPod {
			continue
		}
		if failure == "" {
			return &pod, Health{Ready: true}
		}
		retries := cmp.Or(object.Field[*int](job, "spec", "backoffLimit"), new(defaultBackoffLimit))
		lastTry := object.Is(job, object.KindPod) || object.Field[int](job, "status", "failed") >= *retries
		return &pod, Health{Failed: lastTry, Detail: failure}
	}
	return nil, Health{}
}

func ownFailure(pod *corev1.Pod, own []string) (failure string, outlived bool) {
	if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning {
		return "", false
	}
	for _, container := range pod.Status.ContainerStatuses {
		switch ended := container.State.Terminated; {
		case !slices.Contains(own, container.Name):
			outlived = outlived || ended == nil
		case ended == nil, ended.ExitCode != 0 && pod.Spec.RestartPolicy != corev1.RestartPolicyNever:
			return "", false
		case ended.ExitCode != 0:
			failure = fmt.Sprintf("container %s exited with code %d", container.Name, ended.ExitCode)
		}
	}
	return failure, outlived
}

// MarkAddedSidecars lists as sidecars the containers that a user's patch has added to a Job: the package's work is not theirs.
func MarkAddedSidecars(original, patched *object.Object) {
	if !object.RunsOnce(patched) || object.Annotation(patched, protocol.SidecarsAnnotation) != "" {
		return
	}
	own, all := OwnContainers(original), OwnContainers(patched)
	template, _ := object.PodTemplate(patched)
	var added []string
	for i := 0; template != nil && i < len(template.Spec.Containers); i++ {
		if name := template.Spec.Containers[i].Name; slices.Contains(all, name) && !slices.Contains(own, name) {
			added = append(added, name)
		}
	}
	if len(added) > 0 {
		patched.SetAnnotations(collect.With(patched.GetAnnotations(), protocol.SidecarsAnnotation, strings.Join(added, ",")))
	}
}
