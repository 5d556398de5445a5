package plan

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
)

// planAdoption has the server try the predicted result of taking over an object.
func (rec *recorder) planAdoption(ctx context.Context, w ssa.Write) error {
	id, patch := w.ID(), w.Resource.Permissions(w.Namespace, "patch")[0]
	rec.found.need(patch)
	if object.Is(w.Live, object.KindSecret) {
		rec.redactor.AddSecret(w.Live, false)
	}
	if err := rec.applier.CheckSchema(ctx, rec.server, w); err != nil {
		rec.found.refuse(err)
	}
	after, err := rec.applier.PredictAdoption(ctx, w)
	if err != nil {
		return fmt.Errorf("%s: %w", id, err)
	}
	tried, err := ssa.Revise(ctx, rec.server, w.Target, w.Live, after, cluster.WriteOptions{Manager: rec.change.Manager()})
	_, refused := errors.AsType[*apierrors.StatusError](err)
	switch immutable := ssa.ImmutableFields(err); {
	case err == nil:
		after = tried
		for _, text := range rec.applier.Surprises(ctx, w, after) {
			rec.Warn(text)
		}
		if object.ChangesPods(w.Live, after) {
			rec.Warn("adopting " + id.String() + " changes its pods, and so restarts them: --dry-run shows how")
		}
	case apierrors.IsNotFound(err) && object.JobTTL(w.Desired) != nil:
		// It has just expired.
	case len(immutable) > 0:
		rec.found.refuse(fmt.Errorf("%s can't be adopted in place, as the package changes %s, which is immutable\nMake the two agree, with a setting or --patch, or delete the object first",
			id, strings.Join(immutable, ", ")))
	case refused:
		rec.found.refuseUnless(rec.applier.Explain(w.Desired, err), patch)
	default:
		return err
	}
	if err := rec.checkCRD(ctx, w.Live, w.Desired); err != nil {
		return err
	}
	rec.overlay.Put(id, after)
	rec.show(id, ssa.Adopt, w.Live, after)
	rec.found.locked(func() {
		pending := rec.journal.Pending()
		pending.Adopted, err = object.Snapshot(pending.Adopted, w.Live)
	})
	return err
}

func (rec *recorder) GiveBack(_ context.Context, live object.Live, earlier *object.Object) error {
	rec.found.need(live.Resource.Permissions(live.Namespace, "patch")...)
	earlier, err := ssa.WithEdits(earlier, live.Object, rec.change.Scope)
	if err != nil {
		return err
	}
	if restored := object.Restored(live.Object, earlier); !object.SameContent(restored, live.Object) {
		rec.show(live.ID(), ssa.GiveBack, live.Object, restored)
	}
	return nil
}

func (rec *recorder) RetireHelmRecords(_ context.Context, records []*object.Object) error {
	rec.found.need(object.Secrets.Permissions(records[0].GetNamespace(), "create", "patch", "delete")...)
	return nil
}
