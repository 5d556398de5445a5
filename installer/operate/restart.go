package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
)

const (
	// restartManager is no manager of the instance's, so what it adds is not drift, and an apply leaves that in place.
	restartManager = "kpkg-restart"
	// kubectlRestarted is the annotation of `kubectl rollout restart`, which many operators know to keep.
	// It isn't used for an instance's own workload, whose manifest may set it.
	kubectlRestarted = "kubectl.kubernetes.io/restartedAt"
)

// Restart is a plan to replace an instance's pods.
type Restart struct {
	Name      string    `json:"name"`
	Namespace string    `json:"namespace"`
	Rollouts  []Rollout `json:"rollouts"`
	Skipped   []Skipped `json:"skipped,omitempty"`
	// Dependents are the instances that have a binding with this one.
	Dependents []string `json:"dependents,omitempty"`

	app *App
}

// Rollout is the restart of one workload.
type Rollout struct {
	object.ID `json:",inline"`
	// Downtime says how the workload stops serving. It is empty if there is a ready pod throughout.
	Downtime string `json:"downtime,omitempty"`
	// Deletes names the pods that are not ready, for which a StatefulSet would wait for ever.
	Deletes []string `json:"deletes,omitempty"`

	live object.Live
	// oldPods are those that must go.
	oldPods []types.UID
}

// Skipped is what a restart leaves running.
type Skipped struct {
	object.ID `json:",inline"`
	Reason    string `json:"reason"`
}

// HasDowntime reports whether anything will stop serving.
func (r *Restart) HasDowntime() bool {
	return slices.ContainsFunc(r.Rollouts, func(rollout Rollout) bool { return rollout.Downtime != "" })
}

// Workloads returns the instance's Deployments, StatefulSets and DaemonSets, with those that operators have made for it.
func (a *App) Workloads(ctx context.Context) ([]object.Live, error) {
	var workloads []object.Live
	for _, resource := range []object.Resource{object.Deployments, object.StatefulSets, object.DaemonSets} {
		objects, err := a.Objects(ctx, resource)
		if err != nil {
			return nil, err
		}
		for _, obj := range objects {
			workloads = append(workloads, object.Live{Target: object.Target{Resource: resource, Namespace: obj.GetNamespace(), Name: obj.GetName()}, Object: obj})
		}
	}
	return workloads, nil
}

// PlanRestart plans to restart the named workloads of an instance, or all. It waits for any run that holds the instance's lock.
func (o Operator) PlanRestart(ctx context.Context, place installed.Place, name string, only []string) (*Restart, error) {
	inst, err := installed.LoadPresent(ctx, o.Store, place, name)
	if err != nil {
		return nil, o.Store.Redactor.Error(err)
	}
	if inst.Record.Pending != nil {
		return nil, &instance.UnfinishedError{Key: inst.Key, Pending: inst.Record.Pending}
	}
	a, err := o.open(ctx, inst)
	if err != nil {
		return nil, err
	}
	workloads, err := a.chooseWorkloads(ctx, only)
	if err != nil {
		return nil, err
	}
	// A failure quotes the pods' logs.
	pods, err := a.prepareLogs(ctx)
	if err != nil {
		return nil, err
	}
	r := &Restart{Name: a.Name(), Namespace: inst.Namespace, Rollouts: []Rollout{}, app: a}
	for _, workload := range workloads {
		if err := r.add(ctx, workload, pods); err != nil {
			return nil, err
		}
	}
	if len(only) == 0 {
		if err := r.skipLost(ctx); err != nil {
			return nil, err
		}
	}
	for _, pod := range pods {
		if len(only) == 0 && pod.Workload() == pod.ID() && !pod.runsOnce() {
			r.Skipped = append(r.Skipped, Skipped{pod.ID(), "it has no Deployment, StatefulSet or DaemonSet to replace it"})
		}
	}
	for _, binding := range inst.Record.Bindings {
		if !binding.Released {
			r.Dependents = append(r.Dependents, binding.String())
		}
	}
	return r, nil
}

// skipLost lists the workloads that are lost, or fails if that leaves nothing to restart.
func (r *Restart) skipLost(ctx context.Context) error {
	if len(r.Rollouts) == 0 {
		return r.app.checkNotLost(ctx, isRolled)
	}
	lost, err := r.app.lostWorkloads(ctx, isRolled)
	for _, workload := range lost {
		reason := "it " + workload.fate
		if workload.repairable {
			reason += ": bring it back with `" + r.app.Command("repair") + "`"
		}
		r.Skipped = append(r.Skipped, Skipped{workload.id, reason})
	}
	return err
}

func (a *App) chooseWorkloads(ctx context.Context, only []string) ([]object.Live, error) {
	workloads, err := a.Workloads(ctx)
	if err != nil || len(only) == 0 {
		return workloads, err
	}
	var known []string
	for _, workload := range workloads {
		known = append(known, workload.ID().String())
	}
	for _, word := range only {
		if !slices.ContainsFunc(workloads, func(workload object.Live) bool { return isNamed(workload.ID(), word) }) {
			isMeant := func(id object.ID) bool { return isNamed(id, word) }
			return nil, cmp.Or(a.checkNotLost(ctx, isMeant), a.unknownError("workload", word, known))
		}
	}
	return slices.DeleteFunc(workloads, func(workload object.Live) bool {
		return !slices.ContainsFunc(only, func(word string) bool { return isNamed(workload.ID(), word) })
	}), nil
}

func (r *Restart) add(ctx context.Context, workload object.Live, pods []Pod) error {
	reason := health.WhyNoRollout(workload.Object)
	if replicasOf(workload.Object) == 0 {
		reason = "it is scaled to zero"
	}
	if reason != "" {
		r.Skipped = append(r.Skipped, Skipped{workload.ID(), reason})
		return nil
	}
	rollout := Rollout{ID: workload.ID(), Downtime: downtimeOf(workload.Object), live: workload}
	for _, pod := range pods {
		if pod.Workload() == workload.ID() {
			rollout.oldPods = append(rollout.oldPods, pod.UID)
			r.app.learnSecretsOf(ctx, pod.Pod)
		}
	}
	blocking, err := cluster.BlockingPods(ctx, r.app.Client, workload.Object, true)
	for _, pod := range blocking {
		rollout.Deletes = append(rollout.Deletes, pod.Name)
	}
	r.Rollouts = append(r.Rollouts, rollout)
	return err
}

func replicasOf(workload *object.Object) int {
	return ptr.Deref(object.Field[*int](workload, "spec", "replicas"), 1)
}

func downtimeOf(workload *object.Object) string {
	const whole = "down until its new pod is ready"
	replicas := replicasOf(workload)
	scaled := func(roundUp bool, path ...string) int {
		// The server has checked the field, and has filled in its default.
		count, _ := intstr.GetScaledValueFromIntOrPercent(object.Field[*intstr.IntOrString](workload, path...), replicas, roundUp)
		return count
	}
	switch {
	case object.Is(workload, object.KindStatefulSet) && replicas == 1:
		return whole
	case object.Is(workload, object.KindStatefulSet):
		return "each pod is down in turn, any primary too"
	case object.Is(workload, object.KindDaemonSet):
		if scaled(true, "spec", "updateStrategy", "rollingUpdate", "maxSurge") == 0 {
			return "down on each node in turn"
		}
		return ""
	case object.Field[appsv1.DeploymentStrategyType](workload, "spec", "strategy", "type") == appsv1.RecreateDeploymentStrategyType:
		return whole
	}
	unavailable := scaled(false, "spec", "strategy", "rollingUpdate", "maxUnavailable")
	if scaled(true, "spec", "strategy", "rollingUpdate", "maxSurge") == 0 {
		unavailable = max(unavailable, 1)
	}
	if unavailable >= replicas {
		return whole
	}
	return ""
}

// Run restarts the workloads under the instance's lock and, with wait, holds that until their old pods are gone and the new ones ready.
// The error is [instance.ErrStale] if the instance has changed since the plan.
func (r *Restart) Run(ctx context.Context, wait bool) error {
	a := r.app
	err := a.Store.LockUnchanged(ctx, a.Instance.Record, func(ctx context.Context) error {
		mark := time.Now().UTC().Format(time.RFC3339Nano)
		var waits []cluster.Wait
		for _, rollout := range r.Rollouts {
			if err := r.begin(ctx, rollout.live, mark); err != nil {
				return fmt.Errorf("restarting %s: %w", rollout.ID, err)
			}
			if wait || len(rollout.Deletes) > 0 {
				waits = append(waits, cluster.Wait{Target: rollout.live.Target, Fresh: true, Unblock: r.unblocker(rollout)})
			}
		}
		return r.await(ctx, waits)
	})
	return a.Store.Redactor.Error(err)
}

func (r *Restart) begin(ctx context.Context, workload object.Live, mark string) error {
	annotation := object.RestartedAnnotation
	if metav1.GetControllerOf(workload.Object) != nil {
		annotation = kubectlRestarted
	}
	r.app.Report.Progress(r.app.Instance.Key, "restarting "+workload.ID().String())
	// The UID keeps the patch from an object that has since taken the name.
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`, workload.Object.GetUID(), annotation, mark)
	_, err := r.app.Client.Patch(ctx, workload.Target, types.MergePatchType, patch, cluster.WriteOptions{Manager: restartManager})
	return err
}

// unblocker deletes the pods that the plan has listed, once the StatefulSet would replace them with new ones.
func (r *Restart) unblocker(rollout Rollout) func(context.Context, *object.Object) error {
	a := r.app
	return func(ctx context.Context, set *object.Object) error {
		blocking, err := cluster.BlockingPods(ctx, a.Client, set, false)
		if err != nil {
			return err
		}
		for _, pod := range blocking {
			if !slices.Contains(rollout.Deletes, pod.Name) || !slices.Contains(rollout.oldPods, pod.UID) {
				continue
			}
			obj, err := object.From(&pod)
			if err != nil {
				return err
			}
			stale := object.Live{Target: object.Target{Resource: object.Pods, Namespace: pod.Namespace, Name: pod.Name}, Object: obj}
			if err := cluster.MustOwnNoData(ctx, a.Client, stale); err != nil {
				return err
			}
			a.Report.Progress(a.Instance.Key, "deleting Pod/"+pod.Name+", which holds up the rollout")
			if err := a.Client.Delete(ctx, object.Pods, obj); err != nil {
				return err
			}
		}
		return nil
	}
}

func (r *Restart) await(ctx context.Context, waits []cluster.Wait) error {
	if len(waits) == 0 {
		return nil
	}
	a, awaited := r.app, object.IDsOf(waits)
	a.Report.Progress(a.Instance.Key, "waiting for "+object.DescribeIDs(awaited))
	waiting, cancel := cluster.WithTimeout(ctx, a.Store.Timeout)
	defer cancel()
	if err := a.Client.Await(waiting, waits, "", func(problem cluster.Problem) { a.Report.Problem(a.Name(), problem) }); err != nil {
		return fmt.Errorf("%w\nThe rollout goes on in the cluster: see `%s`", err, a.Command("status"))
	}
	pods, err := a.Pods(ctx)
	for _, pod := range pods {
		wasOld := slices.ContainsFunc(r.Rollouts, func(rollout Rollout) bool { return slices.Contains(rollout.oldPods, pod.UID) })
		if wasOld && object.PodReady(pod.Pod) && pod.DeletionTimestamp == nil && slices.Contains(awaited, pod.Workload()) {
			return fmt.Errorf("%s still has its old pod %s, as something has taken the restart back\nIf an operator keeps it, restart it as that operator's manual says", pod.Workload(), pod.Name)
		}
	}
	return err
}
