package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/kube/retry"
	"kpkg.dev/kpkg/installer/object"
)

const (
	logTailLines = 10
	// startGrace is how long a pod may be unscheduled before that is reported.
	startGrace = 3 * time.Second
	// probeGrace is the same for a container that fails its probe.
	probeGrace = 8 * time.Second
)

var replicaSets = object.Resource{Group: "apps", Version: "v1", Kind: "ReplicaSet", Plural: "replicasets", Namespaced: true}

// Diagnose looks in an object's pods and events for what keeps it from being
// ready. It returns nil if it finds nothing, or may not look.
func (c *Cluster) Diagnose(ctx context.Context, obj *object.Object) *cluster.Problem {
	// A kubelet that can't serve a log must not hold up the wait.
	ctx = retry.WithServerErrorBudget(ctx, 0)
	problem := c.diagnose(ctx, obj)
	if problem != nil {
		problem.Object = object.IDOf(obj)
	}
	return problem
}

func (c *Cluster) diagnose(ctx context.Context, obj *object.Object) *cluster.Problem {
	if failure := object.TrueCondition(obj, "ReplicaFailure"); failure != nil {
		return &cluster.Problem{Reason: failure.Message, Cause: failure.Reason}
	}
	if object.Is(obj, object.KindClaim) {
		return c.diagnoseClaim(ctx, obj.GetNamespace(), obj.GetName())
	}
	pods, _ := c.PodsOf(ctx, obj)
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		if problem := c.diagnosePod(ctx, &pod); problem != nil && !c.isOnItsWayOut(ctx, obj, &pod) {
			problem.Gist = cmp.Or(problem.Gist, problem.Reason)
			problem.Reason = "pod " + pod.Name + ": " + problem.Reason
			return problem
		}
	}
	if len(pods) > 0 {
		return nil
	}
	return c.lastEvent(ctx, obj.GetNamespace(), "involvedObject.uid="+string(obj.GetUID())+",type=Warning")
}

// isOnItsWayOut reports whether a rollout is going to replace a pod, whatever state that is in.
func (c *Cluster) isOnItsWayOut(ctx context.Context, workload *object.Object, pod *corev1.Pod) bool {
	var replicaSet *object.Object
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == replicaSets.Kind && object.Is(workload, object.KindDeployment) {
		replicaSet, _ = c.Get(ctx, replicaSets, pod.Namespace, owner.Name) // if it can't be read, the pod counts
	}
	return health.Superseded(workload, replicaSet, pod)
}

// PodsOf returns a workload's pods, or the Pod itself, newest first.
func (c *Cluster) PodsOf(ctx context.Context, obj *object.Object) ([]corev1.Pod, error) {
	query := cluster.Query{Resource: object.Pods, Namespace: obj.GetNamespace()}
	selector, err := metav1.LabelSelectorAsSelector(object.Field[*metav1.LabelSelector](obj, "spec", "selector"))
	switch {
	case object.Is(obj, object.KindPod):
		query.Fields = byName(obj.GetName())
	case err != nil || selector.String() == "":
		return nil, nil
	default:
		query.Labels = selector.String()
	}
	pods, err := listAs[corev1.Pod](ctx, c, query)
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return pods, err
}

func (c *Cluster) diagnosePod(ctx context.Context, pod *corev1.Pod) *cluster.Problem {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if problem := c.diagnoseContainer(ctx, pod, container); problem != nil {
			return problem
		}
	}
	if object.PodReady(pod) || pod.Status.Phase == corev1.PodSucceeded || time.Since(pod.CreationTimestamp.Time) < startGrace {
		return nil
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type != corev1.PodScheduled || condition.Status != corev1.ConditionFalse {
			continue
		}
		problem := &cluster.Problem{Reason: "unschedulable: " + condition.Message, Cause: condition.Reason}
		for _, volume := range pod.Spec.Volumes {
			if volume.PersistentVolumeClaim == nil || !strings.Contains(strings.ToLower(condition.Message), "volume") {
				continue
			}
			if claim := c.diagnoseClaim(ctx, pod.Namespace, volume.PersistentVolumeClaim.ClaimName); claim != nil {
				problem.Reason += "; claim " + volume.PersistentVolumeClaim.ClaimName + " is " + claim.Reason
			}
		}
		return problem
	}
	problem := c.lastEvent(ctx, pod.Namespace, "involvedObject.uid="+string(pod.UID)+",type=Warning,reason!=FailedScheduling")
	if problem != nil && problem.Cause == "Unhealthy" {
		if slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.State.Running != nil && time.Since(c.State.Running.StartedAt.Time) < probeGrace
		}) {
			return nil
		}

		problem.Log = c.logTail(ctx, pod, pod.Spec.Containers[0].Name, false)
	}
	return problem
}

func (c *Cluster) diagnoseContainer(ctx context.Context, pod *corev1.Pod, container corev1.ContainerStatus) *cluster.Problem {
	waiting, ended := container.State.Waiting, container.State.Terminated
	if waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing", "CrashLoopBackOff"}, waiting.Reason) {
		problem := &cluster.Problem{Reason: waiting.Reason + ": " + waiting.Message, Cause: waiting.Reason, Permanent: waiting.Reason == "InvalidImageName"}
		if strings.Contains(waiting.Reason, "ImagePull") {
			problem.Gist, problem.Cause = "can't pull the image "+container.Image, "pull"
			problem.Reason, problem.Image = problem.Gist+": "+problem.Reason, container.Image
		}
		return problem
	}
	restarted := ended == nil
	if restarted {
		ended = container.LastTerminationState.Terminated
	}
	finishes := pod.Spec.RestartPolicy != corev1.RestartPolicyAlways ||
		slices.ContainsFunc(pod.Spec.InitContainers, func(init corev1.Container) bool { return init.Name == container.Name })
	if ended == nil {
		return nil
	}
	succeeded := ended.ExitCode == 0 && finishes
	recovered := container.Ready && time.Since(ended.FinishedAt.Time) > time.Minute
	if succeeded || recovered {
		return nil
	}
	reason := fmt.Sprintf("container %s exited with code %d", container.Name, ended.ExitCode)
	if ended.Reason != "Error" {
		reason += " (" + ended.Reason + ")"
	}
	log := c.logTail(ctx, pod, container.Name, restarted && waiting == nil)
	if message := strings.TrimSpace(ended.Message); len(log) == 0 && message != "" {
		log = strings.Split(message, "\n")
	}
	if pod.Spec.RestartPolicy != corev1.RestartPolicyNever {
		reason = "crash loop: " + reason
	}
	return &cluster.Problem{Reason: reason, Cause: "crash", Log: log}
}

func (c *Cluster) diagnoseClaim(ctx context.Context, namespace, name string) *cluster.Problem {
	claim, err := c.Get(ctx, object.Claims, namespace, name)
	if err != nil || claim == nil || object.Field[string](claim, "status", "phase") == string(corev1.ClaimBound) {
		return nil
	}
	problem := c.lastEvent(ctx, namespace, "involvedObject.uid="+string(claim.GetUID()))
	if problem != nil {
		problem.Reason = "unbound: " + problem.Reason
	}
	return problem
}

// bindsLate reports whether a pending claim is only waiting for a pod to use it.
// Its events tell, and unlike its StorageClass they can be read from within the namespace.
func (c *Cluster) bindsLate(ctx context.Context, claim *object.Object) bool {
	last := c.lastEvent(ctx, claim.GetNamespace(), "involvedObject.uid="+string(claim.GetUID()))
	return last != nil && last.Cause == "WaitForFirstConsumer"
}

// blockingFinalizers returns the finalizers that wait for someone other than the garbage collector.
func blockingFinalizers(finalizers []string) []string {
	return slices.DeleteFunc(finalizers, func(name string) bool { return name == metav1.FinalizerDeleteDependents })
}

func heldBy(holder string, finalizers []string) string {
	return fmt.Sprintf("%s is held by the finalizer %s, which only its controller should remove", holder, strings.Join(finalizers, ", "))
}

func (c *Cluster) diagnoseDeletion(ctx context.Context, obj *object.Object) *cluster.Problem {
	holder, finalizers := "it", blockingFinalizers(obj.GetFinalizers())
	if len(finalizers) == 0 {
		pods, _ := c.PodsOf(ctx, obj)
		for _, pod := range pods {
			if len(finalizers) == 0 {
				holder, finalizers = "its pod "+pod.Name, blockingFinalizers(pod.Finalizers)
			}
		}
	}
	if remaining := object.TrueCondition(obj, "NamespaceFinalizersRemaining"); remaining != nil {
		return &cluster.Problem{Object: object.IDOf(obj), Reason: remaining.Message, Cause: "finalizer"}
	}
	if len(finalizers) == 0 {
		return nil
	}
	return &cluster.Problem{Object: object.IDOf(obj), Cause: "finalizer", Reason: heldBy(holder, finalizers)}
}

func (c *Cluster) lastEvent(ctx context.Context, namespace, fields string) *cluster.Problem {
	events, _ := listAs[corev1.Event](ctx, c, cluster.Query{Resource: object.Events, Namespace: namespace, Fields: fields})
	if len(events) == 0 {
		return nil
	}
	last := slices.MaxFunc(events, func(a, b corev1.Event) int {
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	return &cluster.Problem{Reason: last.Reason + ": " + last.Message, Cause: last.Reason}
}

// restarts counts those of a workload's containers. A user who may not list pods sees none.
func (c *Cluster) restarts(ctx context.Context, obj *object.Object) (int, error) {
	pods, err := c.PodsOf(ctx, obj)
	if err != nil && !apierrors.IsForbidden(err) {
		return 0, err
	}
	total := 0
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		for _, container := range pod.Status.ContainerStatuses {
			total += int(container.RestartCount)
		}
	}
	return total, nil
}
