package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// Pod is one of an instance's pods.
type Pod struct {
	*corev1.Pod
	// Owners lead from the pod to the instance's object. There are none if that is the pod itself.
	Owners []object.ID
}

// ID returns the pod's identity.
func (p Pod) ID() object.ID { return object.Pods.ID(p.Namespace, p.Name) }

// Workload returns the object whose template the pod has, such as a Deployment, or else the pod.
func (p Pod) Workload() object.ID {
	workload := p.ID()
	for _, owner := range p.Owners {
		if !slices.Contains(object.WorkloadKinds, object.KindOf(owner)) {
			break
		}
		workload = owner
	}
	return workload
}

// ContainerNames lists the pod's init containers, and then the others.
func (p Pod) ContainerNames() []string {
	var names []string
	for _, container := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		names = append(names, container.Name)
	}
	return names
}

// isMeant reports whether a user's word names the pod or one of its owners. An empty word means all pods.
func (p Pod) isMeant(word string) bool {
	return word == "" || isNamed(p.ID(), word) || slices.ContainsFunc(p.Owners, func(id object.ID) bool { return isNamed(id, word) })
}

func (p Pod) runsOnce() bool {
	return p.Spec.RestartPolicy == corev1.RestartPolicyNever || p.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

// status is zero for a container of which the kubelet has said nothing yet.
func (p Pod) status(container string) corev1.ContainerStatus {
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// whyNotRunning says in the cluster's words what a container does instead.
func (p Pod) whyNotRunning(container string) string {
	state := p.status(container).State
	switch {
	case state.Terminated != nil:
		return fmt.Sprintf("it has exited with code %d", state.Terminated.ExitCode)
	case state.Waiting != nil:
		return strings.TrimSuffix(state.Waiting.Reason+": "+state.Waiting.Message, ": ")
	}
	for _, condition := range p.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "unschedulable: " + condition.Message
		}
	}
	return cmp.Or(p.Status.Message, "the pod is "+string(p.Status.Phase))
}

// Pods returns all of the instance's pods, oldest first.
func (a *App) Pods(ctx context.Context) ([]Pod, error) {
	var pods []Pod
	for _, namespace := range a.namespaces {
		more, err := a.listPods(ctx, cluster.Query{Resource: object.Pods, Namespace: namespace})
		if err != nil {
			return nil, err
		}
		pods = append(pods, more...)
	}
	return pods, nil
}

func (a *App) listPods(ctx context.Context, query cluster.Query) ([]Pod, error) {
	listed, err := a.Client.List(ctx, query)
	if err != nil {
		return nil, err
	}
	return a.ownPods(ctx, listed, query.Namespace)
}

func (a *App) ownPods(ctx context.Context, listed []*object.Object, listedIn string) ([]Pod, error) {
	var pods []Pod
	for _, obj := range listed {
		owners, own, err := a.lineage.trace(ctx, object.IDOf(obj), obj, listedIn)
		if err != nil {
			return nil, err
		}
		if own {
			pods = append(pods, Pod{Pod: new(object.Field[corev1.Pod](obj)), Owners: owners})
		}
	}
	slices.SortFunc(pods, func(x, y Pod) int {
		return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(x.Name, y.Name))
	})
	return pods, nil
}

// Choice narrows down an instance's containers. An empty field means any.
type Choice struct {
	// Pod names a pod, or an owner of pods: NAME or KIND/NAME.
	Pod       string
	Container string
}

func (c Choice) admits(pod Pod) bool {
	return pod.isMeant(c.Pod) && (c.Container == "" || slices.Contains(pod.ContainerNames(), c.Container))
}

// choose returns at least one of the pods, or says why it can't.
func (a *App) choose(ctx context.Context, pods []Pod, choice Choice) ([]Pod, error) {
	if len(pods) == 0 {
		return nil, cmp.Or(a.checkNotLost(ctx, anyWorkload), fmt.Errorf("%s has no pods\nSee what it has with `%s`", a.Name(), a.Command("status")))
	}
	var chosen []Pod
	var podNames, containerNames []string
	for _, pod := range pods {
		podNames = append(podNames, pod.Name, pod.Workload().String())
		if pod.isMeant(choice.Pod) {
			containerNames = append(containerNames, pod.ContainerNames()...)
		}
		if choice.admits(pod) {
			chosen = append(chosen, pod)
		}
	}
	switch {
	case len(chosen) > 0:
		return chosen, nil
	case len(containerNames) == 0:
		isMeant := func(id object.ID) bool { return isNamed(id, choice.Pod) }
		return nil, cmp.Or(a.checkNotLost(ctx, isMeant), a.unknownError("pod", choice.Pod, podNames))
	}
	return nil, a.unknownError("container", choice.Container, containerNames)
}
