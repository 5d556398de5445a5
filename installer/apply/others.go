package apply

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// Provide implements [txn.Backend].
func (b *Backend) Provide(ctx context.Context, wanted object.Live) error {
	_, err := b.writer.Create(ctx, wanted.Resource, wanted.Object, cluster.WriteOptions{Manager: object.RestoreManager})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return b.applier.Explain(wanted.Object, err)
	}
	return nil
}

// Restart implements [txn.Backend].
func (b *Backend) Restart(ctx context.Context, workload object.Target, mark string) error {
	annotations, err := json.Marshal(map[string]string{object.RestartedAnnotation: mark})
	if err != nil {
		return err
	}
	b.Progress("restarting " + workload.ID().String())
	b.progress.setUnready(workload.ID(), true)
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":%s}}}}`, annotations)
	_, err = b.writer.Patch(ctx, workload, types.MergePatchType, patch, cluster.WriteOptions{Manager: "kpkg-rotate"})
	return err
}
