package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/reach"
)

// ExecTarget is where a user's command runs.
type ExecTarget struct {
	Pod       Pod
	Container string
	// Defaulted says that the user's choice left several containers open.
	Defaulted bool
}

// ChooseExecTarget returns a running container: by default the app's own, in a ready pod of its main workload.
// If that is down it fails, as the command may do harm in another workload, such as the app's database.
func (a *App) ChooseExecTarget(ctx context.Context, choice Choice) (ExecTarget, error) {
	pods, err := a.Pods(ctx)
	if err != nil {
		return ExecTarget{}, err
	}
	pods, err = a.choose(ctx, pods, choice)
	if err != nil {
		return ExecTarget{}, err
	}
	slices.SortStableFunc(pods, func(x, y Pod) int {
		return cmp.Or(
			trueFirst(!x.runsOnce(), !y.runsOnce()),
			trueFirst(x.Status.Phase == corev1.PodRunning || !x.runsOnce(), y.Status.Phase == corev1.PodRunning || !y.runsOnce()),
			a.compareNames(x.Workload(), y.Workload()),
			trueFirst(x.DeletionTimestamp == nil, y.DeletionTimestamp == nil),
			trueFirst(object.PodReady(x.Pod), object.PodReady(y.Pod)),
			cmp.Compare(len(x.Name), len(y.Name)), cmp.Compare(x.Name, y.Name),
		)
	})
	first := pods[0]
	if choice == (Choice{}) && a.Prominence(first.Workload()) > 0 && !first.runsOnce() {
		if err := a.refuseStandIn(ctx); err != nil {
			return ExecTarget{}, err
		}
	}
	container := choice.Container
	if container == "" {
		container, err = a.mainContainer(ctx, first)
		if err != nil {
			return ExecTarget{}, err
		}
	}
	defaulted := len(pods) > 1 || (choice.Container == "" && len(first.Spec.Containers) > 1)
	for _, pod := range pods {
		if pod.Workload() == first.Workload() && pod.status(container).State.Running != nil {
			return ExecTarget{Pod: pod, Container: container, Defaulted: defaulted}, nil
		}
	}
	return ExecTarget{}, a.Store.Redactor.Error(fmt.Errorf("container %s of pod %s is not running: %s\nSee why with `%s`, or choose another with --pod or -c",
		container, first.Name, first.whyNotRunning(container), a.Command("logs")))
}

// refuseStandIn fails if the instance has a main workload. The caller has found no pod of one.
func (a *App) refuseStandIn(ctx context.Context) error {
	workloads, err := a.Workloads(ctx)
	for _, workload := range workloads {
		if a.Prominence(workload.ID()) == 0 {
			return fmt.Errorf("%s has no pod\nSee why with `%s`, or choose another with --pod", workload.ID(), a.Command("status"))
		}
	}
	return cmp.Or(err, a.checkNotLost(ctx, func(id object.ID) bool { return isRolled(id) && a.Prominence(id) == 0 }))
}

func (a *App) mainContainer(ctx context.Context, pod Pod) (string, error) {
	if len(pod.Spec.Containers) == 1 {
		return pod.Spec.Containers[0].Name, nil
	}
	workload, err := cluster.GetByID(ctx, a.Client, pod.Workload())
	if err != nil && !apierrors.IsForbidden(err) {
		return "", err
	}
	// Of those that are equal otherwise the first wins, and some charts list their own sidecars first.
	ordered := pod.DeepCopy()
	isNamesake := func(c corev1.Container) bool { return c.Name == a.packageName() || c.Name == a.Name() }
	slices.SortStableFunc(ordered.Spec.Containers, func(x, y corev1.Container) int { return trueFirst(isNamesake(x), isNamesake(y)) })
	return reach.Container(cmp.Or(workload, &object.Object{}), ordered, a.Instance.Manager()), nil
}
