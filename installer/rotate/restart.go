package rotate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/txn"
)

var rollingKinds = []object.Resource{object.Deployments, object.StatefulSets, object.DaemonSets}

// users returns the objects of some kinds, whoever made them, in the instance's namespace or its dependent's, whose pods take one of the Secrets and need a restart for it.
func (r *rotation) users(ctx context.Context, kinds []object.Resource, secretNames []string) ([]object.Live, error) {
	if len(secretNames) == 0 {
		return nil, nil
	}
	isRenewed := func(reference object.Reference) bool {
		// Any other name would mean, in a dependent's namespace, a Secret that is not the provider's.
		isCopied := r.binding.Remote == nil || strings.Contains(reference.Name, r.binding.Dependent)
		return reference.Kind == object.KindSecret && !reference.Pull && isCopied && slices.Contains(secretNames, reference.Name)
	}
	var users []object.Live
	for _, kind := range kinds {
		objects, err := r.client.List(ctx, cluster.Query{Resource: kind, Namespace: r.change.Namespace})
		if remote := r.binding.Remote; remote != nil && err == nil {
			var more []*object.Object
			more, err = r.client.List(ctx, cluster.Query{Resource: kind, Namespace: remote.Namespace})
			objects = append(objects, more...)
		}
		if err != nil {
			return nil, fmt.Errorf("can't tell what uses the Secret: %w", err)
		}
		for _, obj := range objects {
			template, _ := object.PodTemplate(obj) // the server has accepted it
			exempt := object.Annotation(obj, protocol.RestartAnnotation) == "false" || obj.GetDeletionTimestamp() != nil
			if template != nil && !exempt && slices.ContainsFunc(object.PodReferences(&template.Spec), isRenewed) {
				users = append(users, object.Live{Target: r.change.TargetOf(kind, obj.GetNamespace(), obj.GetName()), Object: obj})
			}
		}
	}
	return users, nil
}

// unreadyUsers lists those that serve nobody, so that a broken app doesn't hold up its provider.
func (r *rotation) unreadyUsers(ctx context.Context, secretNames []string) ([]object.ID, error) {
	users, err := r.users(ctx, rollingKinds, secretNames)
	return object.IDsOf(slices.DeleteFunc(users, func(user object.Live) bool {
		ready := object.Field[int64](user.Object, "status", "readyReplicas") + object.Field[int64](user.Object, "status", "numberReady")
		return ready > 0 || health.Of(user.Object).Ready
	})), err
}

// restartUsers returns once no pod that can be replaced has the Secrets' earlier content.
func (r *rotation) restartUsers(ctx context.Context, stage txn.Stage, secretNames []string, round string) error {
	users, err := r.users(ctx, rollingKinds, secretNames)
	if err != nil {
		return err
	}
	pending, backend := stage.Journal().Pending(), stage.Backend()
	mark := pending.Transaction + "/" + round
	var awaited []object.Live
	for _, user := range users {
		if !health.Rolls(user.Object) {
			if err := r.refuseStuck(user); err != nil {
				return err
			}
		}
		if err := backend.Restart(ctx, user.Target, mark); err != nil {
			return fmt.Errorf("restarting %s: %w", user.ID(), err)
		}
		if !r.noWait && !slices.Contains(pending.Rotation.Unready, user.ID()) {
			awaited = append(awaited, user)
		}
	}
	if stage.Planning() {
		return r.warnOfLonePods(ctx, backend, secretNames)
	}
	for _, user := range awaited {
		if err := r.awaitRestart(ctx, backend, user, mark); err != nil {
			return err
		}
	}
	return r.awaitJobs(ctx, backend, secretNames)
}

func (r *rotation) refuseStuck(user object.Live) error {
	if r.noWait {
		return nil
	}
	return fmt.Errorf("%s uses the Secret, and doesn't replace its pods by itself, so they would be locked out\nResume its rollouts; or add --no-wait, and delete its pods straight afterwards", user.ID())
}

// awaitRestart also waits for the old pods to go, as they serve until they do.
func (r *rotation) awaitRestart(ctx context.Context, backend txn.Backend, user object.Live, mark string) error {
	if err := backend.Await(ctx, []cluster.Wait{{Target: user.Target}}); err != nil {
		return err
	}
	pods, err := r.client.PodsOf(ctx, user.Object)
	if err != nil {
		return err
	}
	var leaving []cluster.Wait
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil && pod.Annotations[object.RestartedAnnotation] != mark {
			leaving = append(leaving, cluster.Wait{Target: r.change.TargetOf(object.Pods, pod.Namespace, pod.Name), Gone: true})
		}
	}
	return backend.Await(ctx, leaving)
}

// awaitJobs lets the Jobs end that are running with the earlier login. Their outcome is no concern of the rotation's.
func (r *rotation) awaitJobs(ctx context.Context, backend txn.Backend, secretNames []string) error {
	jobs, err := r.users(ctx, []object.Resource{object.Jobs}, secretNames)
	if err != nil || r.noWait {
		return err
	}
	for _, job := range jobs {
		if object.Field[int64](job.Object, "status", "active") == 0 {
			continue
		}
		backend.Progress("waiting until " + job.ID().String() + " has ended")
		waiting, cancel := cluster.WithTimeout(ctx, r.timeout)
		err := r.client.Await(waiting, []cluster.Wait{{Target: job.Target, ToEnd: true}}, "", func(cluster.Problem) {})
		stillRuns := waiting.Err() != nil
		cancel()
		if stillRuns {
			return err
		}
	}
	return nil
}

func (r *rotation) warnOfLonePods(ctx context.Context, backend txn.Backend, secretNames []string) error {
	pods, err := r.users(ctx, []object.Resource{object.Pods}, secretNames)
	for _, pod := range pods {
		if len(pod.Object.GetOwnerReferences()) == 0 && object.Field[string](pod.Object, "status", "phase") == "Running" {
			backend.Warn(pod.ID().String() + " uses the Secret, and has no workload to restart it: make it anew afterwards")
		}
	}
	return err
}
