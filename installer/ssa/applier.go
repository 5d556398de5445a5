package ssa

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/state"
)

const (
	replicasField     = ".spec.replicas"
	controllerManager = "kube-controller-manager"
)

// Applier sends an instance's objects, and settles the conflicts that are not the user's to decide.
type Applier struct {
	Decider
	Reader   cluster.Reader
	Redactor *secret.Redactor
	// Patches are the user's, which an error may be the fault of.
	Patches []state.Patch
	// Earlier, if set, returns what the instance has applied of a live object, or nil.
	Earlier func(live *object.Object) *object.Object
	// FromBackup, if set, reports whether a live object was restored along with the instance's record.
	FromBackup func(live metav1.Object) bool
	// Warn is told of each field that is taken from another manager.
	Warn func(text string)
}

// WithPolicy returns an applier that differs only in its policy.
func (a *Applier) WithPolicy(policy Policy) *Applier {
	other := *a
	other.Policy = policy
	return &other
}

// Write is one object to apply.
type Write struct {
	object.Target
	// Live is nil if the object doesn't exist.
	Desired, Live *object.Object
	// Peers are the objects that the instance applies along with it.
	Peers []object.Item
}

// Apply writes an object, and returns the result.
func (a *Applier) Apply(ctx context.Context, patcher cluster.Patcher, w Write) (*object.Object, error) {
	w, err := a.reclaim(ctx, patcher, w)
	if err == nil {
		w, err = a.claimStaleDefaults(ctx, patcher, w)
	}
	if err != nil {
		return nil, err
	}
	result, refusal := a.send(ctx, patcher, w)
	clashing, err := a.clashingEdits(ctx, w, refusal)
	if clashing == nil {
		return result, err
	}
	w.Live, _, err = TakeOver(ctx, a.Reader, patcher, w.Target, w.Live, a.Scope.Manager(), clashing)
	if err != nil {
		return nil, a.Explain(w.Desired, err)
	}
	return a.send(ctx, patcher, w)
}

// Preview returns what [Applier.Apply] would.
func (a *Applier) Preview(ctx context.Context, server cluster.DryRunner, w Write) (*object.Object, error) {
	if a.isCopy(w.Live) {
		return a.previewCopy(ctx, server, w)
	}
	if len(staleDefaults(w)) > 0 {
		return a.previewWithoutStaleDefaults(ctx, server, w)
	}
	result, refusal := a.send(ctx, server, w)
	clashing, err := a.clashingEdits(ctx, w, refusal)
	if clashing == nil {
		return result, err
	}
	return a.previewTakeOver(ctx, server, w, clashing)
}

// clashingEdits looks for edits that explain why an apply was refused. What someone has put in the place of a
// field can clash with it, since an apply removes only its own manager's fields.
// It returns either the fields to take over, or the error to report, which is nil if refusal is.
func (a *Applier) clashingEdits(ctx context.Context, w Write, refusal error) (FieldSelector, error) {
	if w.Live == nil || !apierrors.IsInvalid(refusal) {
		return nil, refusal
	}
	clashing := Clashing(w.Live, a.Edits(ctx, w), refusal, a.Scope.Manager())
	switch {
	case clashing == nil:
		return nil, refusal
	case !a.Policy.OverwriteEdits:
		return nil, fmt.Errorf("%w\nAn edit by hand may be in the way: see `kpkg verify %s`, or overwrite it with --force-conflicts", refusal, a.Scope.Key.Name)
	}
	return clashing, nil
}

// toSend returns the object that an apply sends, and whether it has replicas only so that they stay as they are.
func (a *Applier) toSend(ctx context.Context, w Write) (sent *object.Object, holdsReplicas bool) {
	sent, _ = a.LeaveAlone(ctx, w)
	// Dropping replicas before an autoscaler has set them would reset them to 1.
	if replicasOf(w.Desired) == nil && a.managesReplicas(w.Live) {
		return object.WithReplicas(sent, replicasOf(w.Live)), true
	}
	return sent, false
}

func (a *Applier) send(ctx context.Context, patcher cluster.Patcher, w Write) (*object.Object, error) {
	if err := a.refuseIgnoredChange(w); err != nil {
		return nil, a.Explain(w.Desired, err)
	}
	options := cluster.WriteOptions{Manager: a.Scope.Manager()}
	desired, holdsReplicas := a.toSend(ctx, w)
	result, err := a.applyWhole(ctx, patcher, w.Target, desired, options)
	conflicts := Conflicts(err)
	if w.Live != nil && slices.ContainsFunc(conflicts, func(c Conflict) bool { return isProgram(c.Manager) }) {
		// The controller may have set its field only since the object was read.
		if fresh, _ := a.Reader.Get(ctx, w.Resource, w.Namespace, w.Name); fresh != nil && fresh.GetResourceVersion() != w.Live.GetResourceVersion() {
			w.Live = fresh
			desired, holdsReplicas = a.toSend(ctx, w)
			result, err = a.applyWhole(ctx, patcher, w.Target, desired, options)
			conflicts = Conflicts(err)
		}
	}
	if len(conflicts) == 0 {
		return result, a.Explain(desired, err)
	}
	var others []Conflict
	for _, conflict := range conflicts {
		overReplicas := conflict.Field == replicasField
		switch {
		case overReplicas && holdsReplicas, overReplicas && a.Autoscaled(ctx, w):
			desired = object.WithReplicas(desired, nil)
		case overReplicas && conflict.Manager == controllerManager, conflict.Manager == a.Scope.PatchManager():
		default:
			others = append(others, conflict)
		}
	}
	if err := a.allowForce(w, others); err != nil {
		return nil, err
	}
	options.Force = true
	result, err = a.applyWhole(ctx, patcher, w.Target, desired, options)
	return result, a.Explain(desired, err)
}

// allowForce returns a [ConflictError] unless the fields may be taken from their managers.
func (a *Applier) allowForce(w Write, conflicts []Conflict) error {
	adopting := w.Live != nil && !a.Scope.Owns(w.Live)
	if len(conflicts) == 0 || adopting {
		return nil
	}
	// An object that wasn't there a moment ago is someone else's.
	if w.Live == nil {
		return &ConflictError{w.ID(), conflicts}
	}
	// A controller's field comes to a conflict only if the package has a new value for it.
	byHand := slices.DeleteFunc(slices.Clone(conflicts), func(c Conflict) bool { return controls(c.Manager, w.ID(), c.Field) })
	if len(byHand) > 0 && !a.Policy.ForceConflicts {
		return &ConflictError{w.ID(), byHand}
	}
	for _, conflict := range conflicts {
		a.Warn(fmt.Sprintf("overwrites %s of %s, which %s has set; that value is in no revision, so a rollback won't bring it back", conflict.Field, w.ID(), conflict.Manager))
	}
	return nil
}

// Edits lists what others have changed of a live object, but for the fields that are left to them.
func (a *Applier) Edits(ctx context.Context, w Write) []Difference {
	edits, _ := a.Compare(ctx, w)
	return edits
}

// Compare returns [Applier.Edits], and the fields that differ and are left to others.
func (a *Applier) Compare(ctx context.Context, w Write) ([]Difference, []Left) {
	if contains("", w.Live.Object, w.Desired.Object) {
		return nil, nil
	}
	sent, left := a.LeaveAlone(ctx, w)
	return Differences(sent, w.Live, a.Scope.Manager()), left
}

// HasEdits reports whether applying would overwrite something that others have set.
func (a *Applier) HasEdits(ctx context.Context, w Write) bool {
	return !a.Scope.Owns(w.Live) || len(a.overwrites(ctx, w)) > 0
}

// Forces names the fields that an update would take from others, if the policy lets it.
func (a *Applier) Forces(ctx context.Context, w Write, action Action) []string {
	if action != Update || !a.Policy.ForceConflicts {
		return nil
	}
	return a.overwrites(ctx, w)
}

func (a *Applier) overwrites(ctx context.Context, w Write) []string {
	var paths []string
	for _, edit := range a.Edits(ctx, w) {
		if slices.ContainsFunc(edit.By, func(manager string) bool { return manager != a.Scope.PatchManager() }) {
			paths = append(paths, edit.Path)
		}
	}
	return paths
}

// Conforms reports, with no dry run, that applying would change nothing.
func (a *Applier) Conforms(ctx context.Context, w Write) bool {
	if w.Live == nil {
		return false
	}
	sent, _ := a.LeaveAlone(ctx, w)
	return SameManifest(sent, w.Live) && len(Differences(sent, w.Live, a.Scope.Manager())) == 0
}

// CheckRecreate returns nil if an object whose immutable fields change may be deleted and made anew.
func (a *Applier) CheckRecreate(ctx context.Context, w Write, fields []string) error {
	id := w.ID()
	problem := fmt.Sprintf("%s can't be changed in place, as %s is immutable", id, strings.Join(fields, ", "))
	switch {
	case object.IsData(id, w.Live) && !object.IsJob(id):
		return fmt.Errorf("%s, and recreating it would lose data\nKeep that setting as it was, or move the data to a new instance", problem)
	case object.IsJob(id), a.Policy.Recreate:
		return cluster.MustOwnNoData(ctx, a.Reader, object.Live{Target: w.Target, Object: w.Live})
	}
	return fmt.Errorf("%s\nTo delete it and make it anew, with the downtime that this brings, add --recreate", problem)
}

// Explain names the object in an error from the server, and makes any of a Secret's data that it quotes known as secret.
func (a *Applier) Explain(obj *object.Object, err error) error {
	if err == nil {
		return nil
	}
	// The server may quote any of a Secret's values. A quota's refusal quotes none, and masking a user's name for it would garble later output.
	if object.Is(obj, object.KindSecret) {
		a.Redactor.AddSecret(obj, !strings.Contains(err.Error(), "is forbidden: exceeded quota: "))
	}
	fault, malformed := SchemaFault(err)
	if !malformed {
		return fmt.Errorf("%s: %w", object.IDOf(obj), err)
	}
	var files []string
	for _, patch := range a.Patches {
		files = append(files, patch.File)
	}
	if len(files) > 0 {
		fault += "\nIf that is not the package's doing, mend the patch, which is from " + strings.Join(slices.Compact(files), " or ")
	}
	return message.Reword(err, fmt.Sprintf("%s doesn't fit its kind: %s", object.IDOf(obj), fault))
}

// ConflictError is for fields that someone else has set.
type ConflictError struct {
	ID     object.ID
	Fields []Conflict
}

func (e *ConflictError) Error() string {
	var fields []string
	for _, field := range e.Fields {
		fields = append(fields, fmt.Sprintf("%s (by %s)", field.Field, field.Manager))
	}
	return fmt.Sprintf("%s has fields that someone else has set: %s\nMake the package's settings agree with them, or overwrite them with --force-conflicts",
		e.ID, strings.Join(fields, ", "))
}
