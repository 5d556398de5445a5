package overview

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/object"
)

const (
	// backoffReset is how long a container must run for the kubelet to forget its crashes.
	backoffReset = 10 * time.Minute
	// loopRestarts is the number from which restarts are a loop, and no longer a wait for something else to start.
	loopRestarts = 3
)

// pod is what tells of a pod's health.
type pod struct {
	name string
	// changed is when it was made or, if it is being deleted, when it should be gone.
	changed time.Time
	leaving bool
	// serves says that its containers are not meant to end.
	serves bool
	status corev1.PodStatus
}

func podOf(obj *object.Object) pod {
	policy := object.Field[corev1.RestartPolicy](obj, "spec", "restartPolicy")
	p := pod{
		name: obj.GetName(), changed: obj.GetCreationTimestamp().Time,
		serves: policy == corev1.RestartPolicyAlways, status: object.Field[corev1.PodStatus](obj, "status"),
	}
	if deleted := obj.GetDeletionTimestamp(); deleted != nil {
		p.changed, p.leaving = deleted.Time, true
	}
	return p
}

func hasEnded(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

// isFine reports whether the pod is ready, or has no need to be.
func (p pod) isFine() bool {
	return !p.serves || object.PodReady(&corev1.Pod{Status: p.status})
}

// judge finds what keeps a pod from running. That one isn't ready is for its workload to tell.
func (p pod) judge(now time.Time) (result verdict) {
	if p.leaving || hasEnded(p.status.Phase) {
		return verdict{}
	}
	for _, condition := range p.status.Conditions {
		if condition.Type != corev1.PodScheduled || condition.Reason != corev1.PodReasonUnschedulable {
			continue
		}
		if strings.Contains(strings.ToLower(condition.Message), "persistentvolumeclaim") {
			return unhealthy("a pod's claim is unbound or missing")
		}
		return unhealthy("a pod is unschedulable")
	}
	for _, container := range p.status.InitContainerStatuses {
		result = graver(result, judgeContainer(container, false, now))
	}
	for _, container := range p.status.ContainerStatuses {
		result = graver(result, judgeContainer(container, p.serves, now))
	}
	return result
}

func judgeContainer(c corev1.ContainerStatus, serves bool, now time.Time) verdict {
	waiting, running, ended, last := c.State.Waiting, c.State.Running, c.State.Terminated, c.LastTerminationState.Terminated
	switch {
	case waiting != nil && waiting.Reason == "CrashLoopBackOff":
		return crashLoop(c.Name, last)
	case waiting != nil && slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}, waiting.Reason):
		return unhealthy("can't pull " + c.Image)
	case waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
		return unhealthy(c.Name + " can't start (" + waiting.Reason + ")")
	case ended != nil && (ended.ExitCode != 0 || serves):
		return crashLoop(c.Name, ended)
	case running == nil || last == nil:
		return verdict{}
	}
	// Between two crashes a container with no probe is ready. It has recovered once it has well outlived its last run.
	lastRun := last.FinishedAt.Sub(last.StartedAt.Time)
	if lastRun > backoffReset || now.Sub(running.StartedAt.Time) > max(time.Minute, 2*lastRun) {
		return verdict{}
	}
	if c.RestartCount < loopRestarts {
		return verdict{Progressing, c.Name + " has just restarted"}
	}
	return crashLoop(c.Name, last)
}

func crashLoop(container string, end *corev1.ContainerStateTerminated) verdict {
	switch {
	case end == nil:
		return unhealthy("crash loop of " + container)
	case end.Reason == "OOMKilled":
		return unhealthy("crash loop of " + container + ", out of memory")
	}
	return unhealthy(fmt.Sprintf("crash loop of %s, exit code %d", container, end.ExitCode))
}
