package ssa

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// TakeOver makes fields the manager's own, as if it had applied them, so that its
// next apply removes those that it doesn't set. It reports whether there were any.
func TakeOver(ctx context.Context, reader cluster.Reader, patcher cluster.Patcher, target object.Target, live *object.Object, manager string, claim FieldSelector) (*object.Object, bool, error) {
	return editManagers(ctx, reader, patcher, target, live, func(live *object.Object) ([]metav1.ManagedFieldsEntry, error) { return inherit(live, manager, claim) })
}

// managerEdit returns an object's new managers, or nil if they stay as they are.
type managerEdit func(live *object.Object) ([]metav1.ManagedFieldsEntry, error)

// editManagers changes an object's managers, and starts again if someone else writes first. It reports whether there was anything to change.
func editManagers(ctx context.Context, reader cluster.Reader, patcher cluster.Patcher, target object.Target, live *object.Object, edit managerEdit) (*object.Object, bool, error) {
	for attempt := 0; ; attempt++ {
		entries, err := edit(live)
		if entries == nil {
			return live, false, err
		}
		taken, err := setManagers(ctx, patcher, target, live.GetResourceVersion(), entries)
		if !apierrors.IsConflict(err) || attempt == 10 {
			return taken, true, err
		}
		live, err = reader.Get(ctx, target.Resource, target.Namespace, target.Name)
		if live == nil {
			return nil, false, err
		}
	}
}

func setManagers(ctx context.Context, patcher cluster.Patcher, target object.Target, resourceVersion string, entries []metav1.ManagedFieldsEntry) (*object.Object, error) {
	if len(entries) == 0 {
		// The server ignores an empty list, and takes this to mean none.
		entries = []metav1.ManagedFieldsEntry{{}}
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: resourceVersion, ManagedFields: entries}})
	if err != nil {
		return nil, err
	}
	return patcher.Patch(ctx, target, types.MergePatchType, patch, cluster.WriteOptions{Manager: "kpkg"})
}

// Revise sends the difference between two states of an object.
func Revise(ctx context.Context, patcher cluster.Patcher, target object.Target, before, after *object.Object, options cluster.WriteOptions) (*object.Object, error) {
	patch, err := object.MergePatchBetween(before, after)
	if err != nil {
		return nil, err
	}
	return patcher.Patch(ctx, target, types.MergePatchType, patch, options)
}

// RestoreManagers gives an object the field managers of an earlier state.
func RestoreManagers(ctx context.Context, patcher cluster.Patcher, target object.Target, earlier *object.Object) error {
	_, err := setManagers(ctx, patcher, target, "", earlier.GetManagedFields())
	return err
}

// PredictAdoption returns, but for the server's defaults, what adopting an object would leave.
// No dry run of an apply shows that, as the fields which the old manager alone has set would stay.
func (a *Applier) PredictAdoption(ctx context.Context, w Write) (*object.Object, error) {
	after, err := a.predict(ctx, w, Made)
	replicas := replicasOf(w.Live)
	if err != nil || replicas == nil {
		return after, err
	}
	if replicasOf(w.Desired) == nil || a.Autoscaled(ctx, w) {
		after = object.WithReplicas(after, replicas)
	}
	return after, nil
}

// predict returns, but for the server's defaults, what taking over the claimed fields and applying would leave.
func (a *Applier) predict(ctx context.Context, w Write, claim FieldSelector) (*object.Object, error) {
	sent, _ := a.toSend(ctx, w)
	distinct, _ := withoutRepeats(sent)
	after, err := Remade(w.Live, distinct, claim)
	if err != nil {
		return nil, err
	}
	restoreRepeats(after, sent)
	return after, copyFields(after, sent, staleDefaults(w))
}

// previewTakeOver returns what taking over the claimed fields and applying would.
func (a *Applier) previewTakeOver(ctx context.Context, server cluster.DryRunner, w Write, claim FieldSelector) (*object.Object, error) {
	predicted, err := a.predict(ctx, w, claim)
	if err != nil {
		return nil, a.Explain(w.Desired, err)
	}
	return a.tryPrediction(ctx, server, w, predicted)
}

func (a *Applier) tryPrediction(ctx context.Context, server cluster.DryRunner, w Write, predicted *object.Object) (*object.Object, error) {
	result, err := Revise(ctx, server, w.Target, object.Content(w.Live), object.Content(predicted), cluster.WriteOptions{Manager: a.Scope.Manager()})
	return result, a.Explain(w.Desired, err)
}

// CheckSchema returns an error if an apply would be refused for a field that doesn't fit the kind. The patch that previews an adoption lets those pass.
func (a *Applier) CheckSchema(ctx context.Context, server cluster.DryRunner, w Write) error {
	distinct, _ := withoutRepeats(w.Desired)
	_, err := server.Apply(ctx, w.Resource, distinct, cluster.WriteOptions{Manager: a.Scope.Manager(), Force: true})
	if err == nil {
		return nil
	}
	if _, malformed := SchemaFault(err); !malformed {
		return nil
	}
	return a.Explain(w.Desired, err)
}

// Adopt takes over the fields of the tool that made an object, and applies. Those that the package doesn't set go.
func (a *Applier) Adopt(ctx context.Context, patcher cluster.Patcher, w Write) (*object.Object, error) {
	manager := a.Scope.Manager()
	// The first apply gives an object with no managers one for all its fields, and shows which are shared. The second round takes those.
	for round := range 2 {
		taken, found, err := TakeOver(ctx, a.Reader, patcher, w.Target, w.Live, manager, madeOrShared(w.Live, manager))
		if err != nil {
			return nil, a.Explain(w.Desired, err)
		}
		if !found && round > 0 {
			break
		}
		w.Live = taken
		w.Live, err = a.Apply(ctx, patcher, w)
		if err != nil {
			return nil, err
		}
	}
	return w.Live, nil
}
