package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/state"
)

// maxShownValue is the length past which a field's value is cut.
const maxShownValue = 200

// ErrBadRecord says that a record holds what its instance may not have.
var ErrBadRecord = errors.New("its record has been tampered with")

// Inspection is how an instance's objects differ from its record.
type Inspection struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Paused    bool   `json:"paused,omitempty"`
	// Unfinished describes a change that is running or was cut short. Nothing is compared then.
	Unfinished string  `json:"unfinished,omitempty"`
	Drift      []Drift `json:"drift"`
	// Unreadable lists the objects that the user may not read.
	Unreadable []state.ObjectID `json:"unreadable,omitempty"`

	// pass is nil if the instance is not installed.
	pass *executor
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

	item item
	live *object.Object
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
func (d Drift) LosesData() bool { return d.Change == DriftDeleted && isDataKind(d.ObjectID) }

// Inspect compares an instance's objects with its record. It needs no program and no lock, and writes nothing.
// Each object is first shown to include, if that is set, and is left out unless it returns true.
func (in *Installer) Inspect(ctx context.Context, key state.Key, include func(object.Target) bool) (*Inspection, error) {
	// A process that runs for long must not gather the secrets of every instance.
	in = &Installer{Config: in.Config, store: in.store, locker: in.locker, user: in.user}
	m, err := in.read(ctx, key)
	if err != nil {
		return nil, in.secrets.error(err)
	}
	inspection := &Inspection{Name: key.Name, Namespace: m.namespace, Paused: m.record.Paused, Drift: []Drift{}}
	if m.record.Pending != nil {
		inspection.Unfinished = DescribePending(m.record.Pending)
	}
	if m.record.Pending != nil || m.current == nil {
		return inspection, nil
	}
	m.target, m.relations = m.current, m.current.relations
	r, err := in.newRun(m, state.Pending{Transaction: transactionID(nil)})
	if err != nil {
		return nil, err
	}
	r.outside, r.result.exports, m.planned = true, m.current.output.Exports, newRecorder(r, newOverlay())
	inspection.pass = newExecutor(r)
	return inspection, in.secrets.error(inspection.compare(ctx, include))
}

func (i *Inspection) compare(ctx context.Context, include func(object.Target) bool) error {
	e := i.pass
	items, err := i.recorded(ctx)
	if err != nil {
		return err
	}
	e.result.made.add(items...)
	looked := slices.DeleteFunc(slices.Clone(items), func(it item) bool { return isJob(it.ID()) || include != nil && !include(it.Target) })
	found, err := e.lookup(ctx, targetsOf(looked))
	if err != nil {
		return err
	}
	for _, it := range looked {
		d := Drift{ObjectID: it.ID(), Change: DriftDeleted, item: it, live: found[it.ID()].Object}
		switch {
		case found[it.ID()].Forbidden:
			i.Unreadable = append(i.Unreadable, it.ID())
			continue
		case d.live == nil:
		case d.live.GetDeletionTimestamp() != nil:
			d.Obstacle = "it is still being deleted"
		default:
			if e.findEdits(ctx, &d, items); len(d.Fields) == 0 {
				continue
			}
			if err := e.findBlockingPods(ctx, &d); err != nil {
				return err
			}
		}
		i.Drift = append(i.Drift, d)
	}
	return nil
}

// recorded returns the objects of the instance and its bindings. Those that can't be made any more count as drift instead.
func (i *Inspection) recorded(ctx context.Context) ([]item, error) {
	e := i.pass
	outputs := []state.Output{e.current.output}
	for _, binding := range e.record.Bindings {
		outputs = append(outputs, binding.Output)
	}
	secretsIntact, err := i.compareSecrets(ctx)
	if err != nil {
		return nil, err
	}
	var objects []*object.Object
	for _, output := range outputs {
		decoded, err := decodeStored(output.Objects)
		if err != nil {
			return nil, err
		}
		objects = append(objects, decoded...)
	}
	if !secretsIntact {
		objects = slices.DeleteFunc(objects, func(obj *object.Object) bool { return object.Is(obj, object.KindSecret) })
	}
	var items []item
	// CRDs come first, to make their kinds known.
	for _, obj := range inApplyOrder(objects) {
		placed, err := e.place(ctx, []*object.Object{obj}, true)
		if errors.Is(err, cluster.ErrNotServed) {
			i.Drift = append(i.Drift, Drift{ObjectID: object.IDOf(obj), Change: DriftDeleted, Obstacle: "the cluster no longer serves its kind"})
		} else if err = cmp.Or(err, keepsData(nil, obj)); err != nil {
			if _, refused := errors.AsType[*apierrors.StatusError](err); !refused && !cluster.Interrupted(ctx, err) {
				err = fmt.Errorf("%w: %w", ErrBadRecord, err)
			}
			return nil, err
		}
		items = append(items, placed...)
	}
	return items, nil
}

// compareSecrets notes it as drift if generated secrets are no longer stored, and reports whether all their values are known.
func (i *Inspection) compareSecrets(ctx context.Context) (intact bool, err error) {
	e := i.pass
	recovered, lost, err := e.in.recoverSecrets(ctx, e.member)
	if err != nil {
		return false, err
	}
	drift := Drift{ObjectID: state.GeneratedID(e.key), Change: DriftDeleted}
	if len(lost) > 0 {
		drift.Obstacle = strings.ReplaceAll((&lostSecretsError{e.key, lost}).Error(), "\n", ". ")
	}
	if len(recovered)+len(lost) > 0 {
		i.Drift = append(i.Drift, drift)
	}
	for _, spec := range e.reliedOnSecrets() {
		if slices.Contains(lost, spec) {
			continue
		}
		if err := e.useSecret(ctx, spec); err != nil {
			return false, err
		}
	}
	return len(lost) == 0, nil
}

func (r *run) findEdits(ctx context.Context, d *Drift, peers []item) {
	desired := r.desired(d.item)
	d.Change = DriftEdited
	var edits []ssa.Difference
	for _, edit := range r.edits(ctx, d.item, desired, d.live, peers) {
		if !slices.Contains(edit.By, r.patchManager()) {
			edits = append(edits, edit.Parts()...)
		}
	}
	for _, edit := range edits {
		field := FieldDrift{Path: r.in.secrets.text(edit.Path), By: edit.By}
		var secret bool
		if field.Recorded, secret = r.in.shown(edit.Want); object.Is(desired, object.KindSecret) && strings.HasPrefix(edit.Path, ".data") {
			field.Recorded, secret = mask, true
		}
		// What has replaced a secret is likely to be one.
		if edit.Have != nil {
			if field.Live, _ = r.in.shown(edit.Have); secret {
				field.Live = mask
			}
		}
		field.Recorded, field.Live = excerpts(field.Recorded, field.Live)
		d.Fields = append(d.Fields, field)
	}
	digest := annotation(d.live, digestAnnotation)
	switch owner := annotation(d.live, ownerAnnotation); {
	case owner != "" && owner != r.owner():
		d.Obstacle = "it now belongs to the instance " + owner
	case object.Is(desired, object.KindCRD) && digest != "" && digest != annotation(desired, digestAnnotation):
		d.Obstacle = "it is from a later revision, and kpkg never downgrades a CRD"
	case object.Is(desired, object.KindClaim) && slices.ContainsFunc(d.Fields, func(f FieldDrift) bool { return strings.HasPrefix(f.Path, ".spec") }):
		d.Obstacle = "a claim can't be changed back; make the instance's settings agree with it"
	}
}

// shown returns a JSON value as text, and whether it held a secret.
func (in *Installer) shown(value any) (text string, secret bool) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err.Error(), false
	}
	plain := strings.TrimSpace(out.String())
	if whole, ok := value.(string); ok && whole != "" && in.secrets.text(whole) == mask {
		return mask, true
	}
	text = in.secrets.text(plain)
	return text, text != plain
}

// excerpts shortens two values, and keeps the place where they first differ.
func excerpts(recorded, live string) (string, string) {
	a, b := []rune(recorded), []rune(live)
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	if from := same - maxShownValue/4; from > 0 && max(len(a), len(b)) > maxShownValue {
		recorded, live = "…"+string(a[from:]), "…"+string(b[from:])
	}
	return shorten(recorded, maxShownValue), shorten(live, maxShownValue)
}
