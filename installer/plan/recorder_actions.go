package plan

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
)

func (rec *recorder) Await(ctx context.Context, waits []cluster.Wait) error {
	for _, wait := range waits {
		rec.checkWait(wait)
		if !wait.Gone {
			if err := rec.planStalePods(ctx, wait.ID()); err != nil {
				return err
			}
		}
		rec.found.need(wait.Resource.Permissions(wait.Namespace, "list", "watch")...)
		if _, written := rec.overlay.Get(wait.ID()); written || wait.Condition != "" {
			rec.timeline.skipped = "waited for " + wait.ID().String()
		}
	}
	return nil
}

func (*recorder) AwaitHTTPS(context.Context, object.Target) error { return nil }

// planStalePods lists the pods of one of the instance's StatefulSets that must be deleted for a wait to end.
func (rec *recorder) planStalePods(ctx context.Context, id object.ID) error {
	shown := rec.found.byID[id]
	if shown == nil || object.KindOf(id) != object.KindStatefulSet {
		return nil
	}
	if !slices.Contains([]ssa.Action{ssa.Update, ssa.Unchanged, ssa.Adopt}, shown.Action) {
		return nil
	}
	live, err := rec.live.Get(ctx, object.StatefulSets, id.Namespace, id.Name)
	if err != nil || live == nil {
		return err
	}
	if !rec.change.Owns(live) && shown.Action != ssa.Adopt {
		return nil
	}
	template := func(set *object.Object) corev1.PodTemplateSpec {
		return object.Field[corev1.PodTemplateSpec](set, "spec", "template")
	}
	templateChanges := shown.after != nil && !reflect.DeepEqual(template(live), template(shown.after))
	pods, err := cluster.BlockingPods(ctx, rec.live, live, templateChanges)
	for _, pod := range pods {
		rec.found.need(object.Pods.Permissions(pod.Namespace, "delete")...)
		rec.Work("delete Pod/" + pod.Name + ", which is not ready and would hold up the rollout")
		rec.found.approval.Pods.Insert(pod.UID)
	}
	return err
}

// skip lists an effect whose result only a real run has. Past completes "after it has".
func (rec *recorder) skip(infinitive, past string) (protocol.Reply, error) {
	rec.timeline.work, rec.timeline.skipped = append(rec.timeline.work, infinitive), past
	return protocol.Reply{Unknown: true}, nil
}

func (rec *recorder) RunJob(ctx context.Context, job object.Item) (protocol.Reply, error) {
	id := job.ID()
	found, err := rec.Lookup(ctx, []object.Target{job.Target})
	if err != nil {
		return protocol.Reply{}, err
	}
	rec.found.need(job.Resource.Permissions(job.Namespace, "get", "list", "watch", "create", "patch", "delete")...)
	desired := rec.change.Desired(job, nil)
	switch live := found[id].Object; {
	case live == nil:
		if _, err := rec.validate(ctx, ssa.Write{Target: job.Target, Desired: desired}); err != nil {
			return protocol.Reply{}, err
		}
	case !rec.change.Owns(live):
		rec.found.refuse(ssa.ForeignError(live))
	}
	if err := health.CheckRuns(desired); err != nil {
		rec.found.refuse(err)
	}
	rec.noteNeeds(desired)
	rec.overlay.Put(id, desired)
	rec.show(id, ssa.Run, nil, desired)
	rec.approve(id, approval.Write{Action: ssa.Run, Digest: object.Digest(job.Encoded)})
	return rec.skip("run "+id.String(), "run "+id.String())
}

func (rec *recorder) Exec(_ context.Context, target *object.Object, call protocol.Exec) (protocol.Reply, error) {
	namespace := target.GetNamespace()
	rec.found.need(append(object.Pods.Permissions(namespace, "list"), object.ExecPermission(namespace))...)
	text := fmt.Sprintf("run `%s` in %s", rec.redactor.CommandLine(call.Command), object.IDOf(target))
	return rec.skip(text, text)
}

func (rec *recorder) HTTP(_ context.Context, namespace string, call protocol.HTTP) (protocol.Reply, error) {
	rec.found.need(object.ProxyPermission(namespace, call))
	request := effects.RequestLine(call)
	return rec.skip("send "+request, "sent "+request)
}

func (rec *recorder) Stream(ctx context.Context, target *object.Object, call protocol.Exec, _ cluster.Streams) (protocol.Reply, error) {
	return rec.Exec(ctx, target, call)
}

func (rec *recorder) Provide(_ context.Context, wanted object.Live) error {
	rec.found.need(wanted.Resource.Permissions(wanted.Namespace, "create")...)
	rec.overlay.Put(wanted.ID(), wanted.Object)
	return nil
}

func (rec *recorder) Restart(_ context.Context, workload object.Target, _ string) error {
	rec.found.need(workload.Resource.Permissions(workload.Namespace, "patch", "list", "watch")...)
	rec.Work("restart " + workload.ID().String())
	return nil
}
