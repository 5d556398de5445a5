package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/phase"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/state"
)

// Inspection is how an instance's objects differ from its record.
type Inspection struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Paused    bool   `json:"paused,omitempty"`
	// Unfinished describes a change that is running or was cut short. Nothing is compared then.
	Unfinished string  `json:"unfinished,omitempty"`
	Drift      []Drift `json:"drift"`
	// Left lists the fields that differ from the record, and are others' to look after.
	Left []LeftField `json:"left,omitempty"`
	// Unreadable lists the objects that the user may not read.
	Unreadable []state.ObjectID `json:"unreadable,omitempty"`

	// subject is nil if the instance is not installed, or has an unfinished change.
	subject *subject
}

// LeftField is a field that is no drift, whatever it holds.
type LeftField struct {
	state.ObjectID `json:",inline"`
	Path           string   `json:"path"`
	By             []string `json:"by,omitempty"`
}

// DriftKind says what has happened to an object.
type DriftKind string

// The kinds of drift.
const (
	DriftEdited  DriftKind = "edited"
	DriftDeleted DriftKind = "deleted"
)

// Drift is an object that is not as its instance's record says.
type Drift struct {
	state.ObjectID `json:",inline"`
	Change         DriftKind    `json:"change"`
	Fields         []FieldDrift `json:"fields,omitempty"`
	// Obstacle, if set, says why no repair can restore it.
	Obstacle string `json:"obstacle,omitempty"`

	// BlockingPods names the pods that are not ready, and that a repair deletes so that the StatefulSet can roll.
	BlockingPods []string `json:"blockingPods,omitempty"`

	item object.Item
	live *object.Object
	pods []types.UID
}

// FieldDrift is one field of an edited object. Its values are JSON, with no secret in them.
type FieldDrift struct {
	Path     string `json:"path"`
	Recorded string `json:"recorded"`
	// Live is empty if the field was removed.
	Live string `json:"live,omitempty"`
	// By names the field managers that changed it, if Kubernetes has noted any.
	By []string `json:"by,omitempty"`
}

// Target returns the object's place. It lacks a plural if the object's kind is not known to be served.
func (d Drift) Target() object.Target {
	return cmp.Or(d.item.Target, object.Target{Resource: object.Resource{Group: d.Group, Kind: d.Kind, Namespaced: d.Namespace != ""}, Namespace: d.Namespace, Name: d.Name})
}

// Passing reports whether its obstacle will go by itself.
func (d Drift) Passing() bool { return d.live != nil && d.live.GetDeletionTimestamp() != nil }

// LosesData reports whether the object held data, which restoring it doesn't bring back.
func (d Drift) LosesData() bool { return d.Change == DriftDeleted && object.IsDataKind(d.ObjectID) }

// subject is an installed instance, as it is being inspected.
type subject struct {
	in   Inspector
	inst *instance.Instance
	// kinds knows the instance's own CRDs, even if they are gone.
	kinds *cluster.Kinds
	// objects holds those of the installed revision and its bindings.
	objects object.Inventory
}

// Inspect compares an instance's objects with its record. It needs no program and no lock, and writes nothing.
// Each object is first shown to include, if that is set, and is left out unless it returns true.
func (in Inspector) Inspect(ctx context.Context, key state.Key, include func(object.Target) bool) (*Inspection, error) {
	in = in.withOwnRedactor()
	inst, err := in.Store.Read(ctx, key)
	if err != nil {
		return nil, in.Store.Redactor.Error(err)
	}
	inspection := &Inspection{Name: key.Name, Namespace: inst.Namespace, Paused: inst.Record.Paused, Drift: []Drift{}}
	if inst.Record.Pending != nil {
		inspection.Unfinished = instance.DescribePending(inst.Record.Pending)
	}
	if inst.Record.IsMoved() && inst.Record.Pending == nil {
		inspection.Unfinished = "its move to this namespace, which `kpkg recover" + key.NamespaceFlag() + "` finishes"
	}
	if phase.Of(inst.Record) != phase.Installed || inst.Record.IsMoved() {
		return inspection, nil
	}
	inspection.subject = &subject{in: in, inst: &inst, kinds: cluster.NewKinds(in.Client)}
	return inspection, in.Store.Redactor.Error(inspection.compare(ctx, include))
}

func (i *Inspection) compare(ctx context.Context, include func(object.Target) bool) error {
	s := i.subject
	if err := i.loadObjects(ctx); err != nil {
		return err
	}
	items := s.objects.Items()
	compared := slices.DeleteFunc(slices.Clone(items), func(item object.Item) bool {
		if object.RunsOnce(item.Manifest) {
			return true
		}
		return include != nil && !include(item.Target)
	})
	found, err := s.kinds.Lookup(ctx, object.TargetsOf(compared), s.inst.Selector())
	if err != nil {
		return err
	}
	for _, item := range compared {
		d := Drift{ObjectID: item.ID(), Change: DriftDeleted, item: item, live: found[item.ID()].Object}
		switch {
		case found[item.ID()].Forbidden:
			i.Unreadable = append(i.Unreadable, item.ID())
			continue
		case d.live == nil:
		case d.live.GetDeletionTimestamp() != nil:
			d.Obstacle = "it is still being deleted"
		default:
			i.Left = append(i.Left, s.findEdits(ctx, &d, items)...)
			if len(d.Fields) == 0 {
				continue
			}
			if err := s.findBlockingPods(ctx, &d); err != nil {
				return err
			}
		}
		i.Drift = append(i.Drift, d)
	}
	return nil
}

// loadObjects reads the objects of the instance and its bindings from the record. One that can't be made any more counts as drift instead.
func (i *Inspection) loadObjects(ctx context.Context) error {
	s := i.subject
	encoded := slices.Clone(s.inst.Current.Output.Objects)
	for _, binding := range s.inst.Record.Bindings {
		encoded = append(encoded, s.inst.OutputOf(binding).Objects...)
	}
	secretsIntact, err := i.compareSecrets(ctx)
	if err != nil {
		return err
	}
	objects, err := object.DecodeStored(encoded)
	if err != nil {
		return err
	}
	// CRDs come first, to make their kinds known.
	for _, obj := range object.InApplyOrder(objects) {
		if !secretsIntact && object.Is(obj, object.KindSecret) {
			continue
		}
		placed, err := s.kinds.PlaceStored(ctx, s.inst.Scope, []*object.Object{obj})
		if errors.Is(err, cluster.ErrNotServed) {
			i.Drift = append(i.Drift, Drift{ObjectID: object.IDOf(obj), Change: DriftDeleted, Obstacle: "the cluster no longer serves its kind"})
			continue
		}
		if errors.Is(err, object.ErrUnproven) {
			i.noteUnproven(object.IDOf(obj))
			continue
		}
		if err := cmp.Or(err, object.KeepsData(nil, obj)); err != nil {
			if _, fromServer := errors.AsType[*apierrors.StatusError](err); fromServer || cluster.Interrupted(ctx, err) {
				return err
			}
			return fmt.Errorf("%w: %w", cluster.ErrBadRecord, err)
		}
		s.objects.Add(placed...)
	}
	return nil
}

// noteUnproven is for an object outside the namespace, where none that the user can read bears the instance's mark.
func (i *Inspection) noteUnproven(id object.ID) {
	if slices.Contains(i.subject.inst.OutOfSight, id) {
		i.Unreadable = append(i.Unreadable, id)
		return
	}
	i.Drift = append(i.Drift, Drift{ObjectID: id, Change: DriftDeleted, Obstacle: object.ErrUnproven.Error() + ". If you trust the record, repair it with --allow-cluster-wide"})
}

// compareSecrets notes it as drift if generated secrets are no longer stored, and reports whether all their values are known.
func (i *Inspection) compareSecrets(ctx context.Context) (intact bool, err error) {
	inst := i.subject.inst
	recovered, lost, err := inst.RecoverSecrets(ctx, i.subject.kinds)
	if err != nil {
		return false, err
	}
	drift := Drift{ObjectID: state.GeneratedID(inst.Key), Change: DriftDeleted}
	if len(lost) > 0 {
		drift.Obstacle = strings.ReplaceAll((&secret.LostError{Key: inst.Key, Specs: lost}).Error(), "\n", ". ")
	}
	if len(recovered)+len(lost) > 0 {
		i.Drift = append(i.Drift, drift)
	}
	for _, spec := range inst.ReliedOnSecrets() {
		if slices.Contains(lost, spec) {
			continue
		}
		if _, err := inst.Secrets.Use(ctx, spec); err != nil {
			return false, err
		}
	}
	return len(lost) == 0, nil
}
