package installer

import (
	"context"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

func deletePodWork(name string) string {
	return "delete Pod/" + name + ", which is not ready and would hold up the rollout"
}

// planPodDeletions lists the pods of one of the instance's StatefulSets that must go for a wait to end.
func (rec *recorder) planPodDeletions(ctx context.Context, id object.ID) error {
	var change ObjectChange
	rec.locked(func() {
		if rec.byID[id] != nil {
			change = *rec.byID[id]
		}
	})
	if object.KindOf(id) != object.KindStatefulSet || change.Action != ActionUpdate && change.Action != ActionUnchanged && change.Action != ActionAdopt {
		return nil
	}
	live, err := rec.in.Cluster.Get(ctx, object.StatefulSets, id.Namespace, id.Name)
	if err != nil || live == nil || !rec.owns(live) && change.Action != ActionAdopt {
		return err
	}
	template := func(set *object.Object) corev1.PodTemplateSpec {
		return object.Field[corev1.PodTemplateSpec](set, "spec", "template")
	}
	templateChanges := change.after != nil && !reflect.DeepEqual(template(live), template(change.after))
	pods, err := cluster.BlockingPods(ctx, rec.in.Cluster, live, templateChanges)
	for _, pod := range pods {
		rec.need(object.Pods.Permissions(pod.Namespace, "delete")...)
		rec.tell(newsWork, deletePodWork(pod.Name))
		rec.locked(func() { rec.podsToDelete[pod.UID] = true })
	}
	return err
}

// deleteBlockingPods deletes those of a StatefulSet's blocking pods that the plan showed.
// Unwinding has no plan, and deletes those of the rollout that it takes back, as it does all else that the failed change made.
func (e *executor) deleteBlockingPods(ctx context.Context, set *object.Object) error {
	failedRollout := e.unwinding && e.touched()[object.IDOf(set)]
	if !e.owns(set) || len(e.planned.podsToDelete) == 0 && !failedRollout {
		return nil
	}
	pods, err := cluster.BlockingPods(ctx, e.in.Cluster, set, false)
	for _, pod := range pods {
		if !e.planned.podsToDelete[pod.UID] && !failedRollout {
			continue
		}
		blocking := &object.Object{}
		blocking.SetNamespace(pod.Namespace)
		blocking.SetName(pod.Name)
		blocking.SetUID(pod.UID)
		if err := e.in.mustOwnNoData(ctx, liveObject{e.targetOf(object.Pods, pod.Namespace, pod.Name), blocking}); err != nil {
			return err
		}
		e.tell(newsProgress, "deleting Pod/"+pod.Name+", which is not ready and holds up the rollout")
		if err := e.in.Cluster.Delete(ctx, object.Pods, blocking); err != nil {
			return err
		}
	}
	return err
}

// findBlockingPods adds to a drift the pods that must go for its repair to roll out. A repair that doesn't wait deletes none.
func (e *executor) findBlockingPods(ctx context.Context, d *Drift) error {
	templateChanges := slices.ContainsFunc(d.Fields, func(f FieldDrift) bool { return strings.HasPrefix(f.Path, ".spec.template") })
	if !templateChanges || e.in.NoWait {
		return nil
	}
	pods, err := cluster.BlockingPods(ctx, e.in.Cluster, d.live, true)
	for _, pod := range pods {
		d.BlockingPods, e.planned.podsToDelete[pod.UID] = append(d.BlockingPods, pod.Name), true
	}
	return err
}
