package apply

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
)

// onOutlived returns what a wait calls when only sidecars keep a Job's pod running.
// A failed pod is deleted, so that the Job tries again. An end is noted for [Backend.stopSidecars].
func (b *Backend) onOutlived(job object.Target) func(context.Context, *corev1.Pod, health.Health) error {
	return func(ctx context.Context, pod *corev1.Pod, ended health.Health) error {
		// A program may wait for someone else's Job.
		if own, err := cluster.OwnsLive(ctx, b.config.Kinds, b.inst.Scope, job.ID()); !own || !object.IsJob(job.ID()) {
			return err
		}
		if ended.Ready || ended.Failed {
			b.progress.mu.Lock()
			defer b.progress.mu.Unlock()
			b.progress.outlived[job] = ended
			return nil
		}
		b.Progress(fmt.Sprintf("deleting Pod/%s so that the Job tries again, as its %s", pod.Name, ended.Detail))
		return b.writer.Delete(ctx, object.Pods, b.livePod(pod).Object)
	}
}

// stopSidecars suspends the Jobs whose work has ended. That deletes their pods, so their logs must have been read.
func (b *Backend) stopSidecars(ctx context.Context) error {
	b.progress.mu.Lock()
	jobs := b.progress.outlived
	b.progress.outlived = map[object.Target]health.Health{}
	b.progress.mu.Unlock()
	for job, ended := range jobs {
		_, err := b.writer.Patch(ctx, job, types.MergePatchType, health.StopPatch(ended), cluster.WriteOptions{Manager: b.inst.PatchManager()})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("stopping the sidecars of %s: %w", job.ID(), err)
		}
	}
	return nil
}

// livePod returns enough of a pod to delete it.
func (b *Backend) livePod(pod *corev1.Pod) object.Live {
	live := object.Live{Target: b.inst.TargetOf(object.Pods, pod.Namespace, pod.Name), Object: &object.Object{}}
	live.Object.SetNamespace(pod.Namespace)
	live.Object.SetName(pod.Name)
	live.Object.SetUID(pod.UID)
	return live
}
