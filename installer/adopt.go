package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/state"
)

// adoptable reports whether an object is nobody's that would want it back.
func adoptable(live *object.Object) bool {
	return !marked(live) && metav1.GetControllerOf(live) == nil && live.GetDeletionTimestamp() == nil
}

func (r *run) adopts(live *object.Object) bool { return r.in.Adopt && !r.unwinding && adoptable(live) }

// foreignError says whose an object is.
func foreignError(live *object.Object) error {
	id, whose, advice := object.IDOf(live), "wasn't made by kpkg", "Choose another --name or namespace, or delete it first"
	if marked(live) {
		owner := OwnerOf(live)
		whose = fmt.Sprintf("belongs to the instance %s in namespace %s", owner.Name, owner.Namespace)
	} else if controller := metav1.GetControllerOf(live); controller != nil {
		whose = "is controlled by " + controller.Kind + "/" + controller.Name
	} else if release := annotation(live, helmNameAnnotation); release != "" {
		whose = "belongs to the Helm release " + release
	}
	if adoptable(live) {
		advice = "To take it over in place, add --adopt; or choose another --name or namespace"
	}
	return fmt.Errorf("%s already exists and %s\n%s", id, whose, advice)
}

// adopt plans to take over an object. No dry run of an apply would show the fields that go, so it tries the predicted result.
func (rec *recorder) adopt(ctx context.Context, it item, desired, live *object.Object, peers []item) error {
	rec.need(it.Resource.Permissions(it.Namespace, "patch")...)
	if object.Is(live, object.KindSecret) {
		rec.in.secrets.addSecret(live, false)
	}
	after, err := ssa.Remade(live, desired, ssa.Made)
	if err != nil {
		return fmt.Errorf("%s: %w", it.ID(), err)
	}
	if replicas := object.Field[*int64](live, "spec", "replicas"); replicas != nil && (object.Field[*int64](desired, "spec", "replicas") == nil || rec.autoscaled(ctx, it, peers)) {
		after = withReplicas(after, replicas)
	}
	tried, err := ssa.Revise(ctx, rec.in.Cluster, it.Target, live, after, cluster.WriteOptions{Manager: rec.manager(), DryRun: true})
	_, refused := errors.AsType[*apierrors.StatusError](err)
	switch fields := ssa.ImmutableFields(err); {
	case err == nil:
		after = tried
	case len(fields) > 0:
		rec.refuse(fmt.Errorf("%s can't be adopted in place, as the package changes %s, which is immutable\nMake the two agree, with a setting or --patch, or delete the object first",
			it.ID(), strings.Join(fields, ", ")))
	case refused:
		rec.refuseUnless(rec.writeError(desired, err), it.Resource.Permissions(it.Namespace, "patch")[0])
	default:
		return err
	}
	if path, ok := object.PodTemplatePath(live); ok && err == nil && len(path) > 0 && !object.Is(live, object.KindCronJob) {
		before, _, _ := unstructured.NestedFieldNoCopy(live.Object, path...)
		if template, _, _ := unstructured.NestedFieldNoCopy(after.Object, path...); !reflect.DeepEqual(before, template) {
			rec.tell(newsWarning, "adopting "+it.ID().String()+" changes its pods, and so restarts them: --dry-run shows how")
		}
	}
	if object.Is(live, object.KindCRD) {
		if err := rec.checkCRD(ctx, live, desired); err != nil {
			return err
		}
	}
	rec.overlay.put(it.ID(), after)
	rec.show(it.ID(), ActionAdopt, live, after)
	rec.locked(func() { err = noteAdoptions(rec.ledger.Pending, live) })
	return err
}

// noteAdoptions keeps objects as they are now, unless an earlier run of the change has.
func noteAdoptions(pending *state.Pending, objects ...*object.Object) error {
	known, err := idsOf(pending.Adopted)
	if err != nil {
		return err
	}
	for _, obj := range objects {
		if slices.Contains(known, object.IDOf(obj)) {
			continue
		}
		fields := maps.Clone(obj.Object)
		delete(fields, "status")
		encoded, err := json.Marshal(fields)
		if err != nil {
			return err
		}
		pending.Adopted = append(pending.Adopted, encoded)
	}
	return nil
}

func (e *executor) noteAdoptions(ctx context.Context, objects []*object.Object) error {
	if len(objects) == 0 {
		return nil
	}
	var noteErr error
	err := e.journal(ctx, func(record *state.Record) { noteErr = noteAdoptions(record.Pending, objects...) })
	return cmp.Or(err, noteErr)
}

// adopt takes over the fields of the tool that made an object, and applies. Those that the package doesn't set go.
func (e *executor) adopt(ctx context.Context, it item, desired, live *object.Object, peers []item) error {
	// An object with no managers gets one, for all its fields, from the first apply, which also shows what is shared: hence the second round.
	current := live
	for round := range 2 {
		taken, found, err := ssa.TakeOver(ctx, e.in.Cluster, e.in.Cluster, it.Target, current, e.manager(), ssa.MadeOrShared(current, e.manager()))
		if err != nil {
			return e.writeError(desired, err)
		}
		if !found && round > 0 {
			break
		}
		if current, err = e.send(ctx, it, desired, taken, peers, false); err != nil {
			return err
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.changed[it.ID()] = current.GetGeneration() != live.GetGeneration()
	return nil
}

// settleAdoptions gives back the adopted objects that the instance ends up without, as a change
// must not delete what was there before it, and returns them. For the others it retires Helm's records.
func (r *run) settleAdoptions(ctx context.Context, stays func(object.ID) bool) (map[object.ID]bool, error) {
	originals, err := decodeStored(r.ledger.Pending.Adopted)
	if err != nil {
		return nil, err
	}
	givenBack := map[object.ID]bool{}
	var kept []*object.Object
	for _, original := range originals {
		id := object.IDOf(original)
		if stays(id) {
			kept = append(kept, original)
			continue
		}
		targets, err := r.in.locateStored(ctx, r.member, []object.ID{id})
		if err != nil {
			return nil, err
		}
		for _, target := range targets {
			live, err := r.world.get(ctx, target)
			if err == nil && live != nil && live.GetUID() == original.GetUID() && (r.owns(live) || adoptable(live)) {
				givenBack[id], err = true, r.world.giveBack(ctx, liveObject{target, live}, original)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return givenBack, r.retireHelmReleases(ctx, kept)
}

// asBefore returns the content of an earlier state. Data gets back only its marks: a claim can't shrink, nor a CRD go back.
func asBefore(live, earlier *object.Object) *object.Object {
	if !isDataKind(object.IDOf(live)) {
		return content(earlier)
	}
	restored := content(live)
	restored.SetLabels(earlier.GetLabels())
	restored.SetAnnotations(earlier.GetAnnotations())
	return restored
}

func (rec *recorder) giveBack(_ context.Context, live liveObject, earlier *object.Object) error {
	rec.need(live.Resource.Permissions(live.Namespace, "patch")...)
	rec.show(live.ID(), ActionGiveBack, live.object, asBefore(live.object, earlier))
	return nil
}

func (e *executor) giveBack(ctx context.Context, live liveObject, earlier *object.Object) error {
	e.tell(newsProgress, "giving back "+live.ID().String())
	_, err := ssa.Revise(ctx, e.in.Cluster, live.Target, content(live.object), asBefore(live.object, earlier), cluster.WriteOptions{Manager: e.patchManager()})
	if err == nil {
		err = ssa.RestoreManagers(ctx, e.in.Cluster, live.Target, earlier)
	}
	return e.writeError(earlier, err)
}
