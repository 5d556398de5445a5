package plan

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
)

func (rec *recorder) Patch(ctx context.Context, live object.Live, call protocol.Patch, vet func(*object.Object) error) error {
	id, patch := live.ID(), live.Resource.Permissions(live.Namespace, "patch")[0]
	rec.found.need(patch)
	after, err := rec.tryPatch(ctx, live, call)
	if apierrors.IsForbidden(err) {
		rec.found.refuseUnless(err, patch)
		return nil
	}
	if err != nil {
		return fmt.Errorf("patching %w", rec.applier.Explain(live.Object, err))
	}
	if err := vet(after); err != nil {
		return err
	}
	write := approval.PatchWrite(call, live.Object, after)
	if write.Action != ssa.Unchanged {
		rec.overlay.Put(id, after)
	}
	rec.show(id, write.Action, live.Object, after)
	rec.approve(id, write)
	return nil
}

func (rec *recorder) tryPatch(ctx context.Context, live object.Live, call protocol.Patch) (*object.Object, error) {
	if _, written := rec.overlay.Get(live.ID()); written || rec.overlay.BareNamespace(live.ID()) != nil {
		return object.PatchLocally(live.Object, call)
	}
	return rec.server.Patch(ctx, live.Target, object.PatchTypes[call.Type], call.Patch, cluster.WriteOptions{Manager: rec.change.PatchManager()})
}

func (rec *recorder) Annotate(_ context.Context, target object.Target, _, _ string) error {
	rec.found.need(target.Resource.Permissions(target.Namespace, "patch")...)
	return nil
}

func (rec *recorder) Delete(ctx context.Context, objects []object.Live, wait bool) error {
	for _, live := range objects {
		id := live.ID()
		rec.found.need(live.Resource.Permissions(live.Namespace, "delete")...)
		if wait {
			rec.found.need(live.Resource.Permissions(live.Namespace, "list", "watch")...)
		}
		write := approval.Write{Action: ssa.Delete}
		// An object that only the plan has made has no resourceVersion, and will get another UID.
		if object.IsData(id, live.Object) && live.Object.GetResourceVersion() != "" {
			write.Digest = string(live.Object.GetUID())
		}
		rec.overlay.Put(id, nil)
		rec.show(id, ssa.Delete, live.Object, nil)
		rec.approve(id, write)
		if err := rec.warnOfCascade(ctx, live); err != nil {
			return err
		}
	}
	return nil
}

// warnOfCascade says what else goes with a CRD or a namespace.
func (rec *recorder) warnOfCascade(ctx context.Context, live object.Live) error {
	switch object.KindOf(live.ID()) {
	case object.KindCRD:
		objects, err := cluster.CustomObjects(ctx, rec.live, live.Object, "")
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		rec.Warn(fmt.Sprintf("deleting %s deletes every object of its kind, whoever made it: %d now", live.ID(), len(objects)))
	case object.KindNamespace:
		rec.Warn(fmt.Sprintf("deleting %s deletes everything in it, whoever made it", live.ID()))
	}
	return nil
}
