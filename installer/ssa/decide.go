package ssa

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/object"
)

// Action is what a change does to an object.
type Action string

// The actions.
const (
	Create    Action = "create"
	Update    Action = "update"
	Recreate  Action = "recreate"
	Delete    Action = "delete"
	Unchanged Action = "unchanged"
	// Foreign is for an object that belongs to someone else.
	Foreign Action = "conflict"
	// Adopt is for an object that is taken over, and GiveBack for one whose adoption is undone.
	Adopt    Action = "adopt"
	GiveBack Action = "giveBack"
	// Keep is for data that the instance stops using.
	Keep Action = "keep"
	// Run is for a Job that is run to its end.
	Run Action = "run"
	// Temporary is for an object that is made, and deleted again, within the change.
	Temporary Action = "temporary"
)

// Policy says what an apply may do to work that isn't the instance's own. The zero value allows none of it.
type Policy struct {
	// Adopt takes over objects that have no owner.
	Adopt bool
	// ForceConflicts takes the fields that other managers have set.
	ForceConflicts bool
	// OverwriteEdits also removes what others have put in the place of a field, and takes back an object that has lost kpkg's marks.
	OverwriteEdits bool
	// Recreate deletes and makes anew an object whose immutable field changes.
	Recreate bool
	// OverruleControllers has ForceConflicts take a controller's fields too, though the package's values for them stay the same.
	OverruleControllers bool
	// ResizeTemplates replaces a StatefulSet, and leaves its pods running, if only the sizes of its claim templates change.
	ResizeTemplates bool
	// Backward says that an earlier state is restored, so that a claim template may become smaller again.
	Backward bool
}

// ForUnwind returns the policy for taking a change back, which must not be stopped by what the change itself has done.
func (p Policy) ForUnwind() Policy {
	return Policy{ForceConflicts: true, OverwriteEdits: p.OverwriteEdits, Recreate: true, ResizeTemplates: true, Backward: true}
}

// Decider decides what to do with an instance's objects. It does no I/O.
type Decider struct {
	Scope  object.Scope
	Policy Policy
	// Installed returns the objects of the installed revision and its bindings.
	Installed func() sets.Set[object.ID]
	// IsInstalled reports whether the installed revision has this very manifest.
	IsInstalled func(object.Item) bool
}

// Decide returns what applying desired over live, which may be nil, would be.
// An Update may yet turn out to be a Recreate, or to change nothing: only the server can tell.
func (d Decider) Decide(desired, live *object.Object) Action {
	switch {
	case live == nil:
		return Create
	case !d.mayApplyOver(live) && d.Adopts(live):
		return Adopt
	case !d.mayApplyOver(live):
		return Foreign
	case live.GetDeletionTimestamp() != nil:
		return Recreate
	case SameManifest(desired, live) && len(Differences(desired, live, d.Scope.Manager())) == 0:
		return Unchanged
	}
	return Update
}

// Adopts reports whether the policy takes over a live object.
func (d Decider) Adopts(live *object.Object) bool { return d.Policy.Adopt && object.Adoptable(live) }

func (d Decider) mayApplyOver(live *object.Object) bool {
	if d.Scope.Owns(live) {
		return true
	}
	return d.Policy.OverwriteEdits && d.lostMarks(live)
}

// lostMarks reports whether an installed object has lost kpkg's marks, as by `kubectl replace`, and is nobody else's.
func (d Decider) lostMarks(live *object.Object) bool {
	return object.Adoptable(live) && helm.ReleaseOf(live).Name == "" && d.Installed().Has(object.IDOf(live))
}

// SameManifest reports whether desired is what was last applied. A Secret's data is compared
// too, since a generated secret can change while the manifest stays the same.
func SameManifest(desired, live *object.Object) bool {
	if live == nil || live.GetDeletionTimestamp() != nil {
		return false
	}
	if object.Annotation(live, object.DigestAnnotation) != object.Annotation(desired, object.DigestAnnotation) {
		return false
	}
	if !object.Is(live, object.KindSecret) {
		return true
	}
	data := object.Field[map[string]string](live, "data")
	for key, value := range object.Field[map[string]string](desired, "data") {
		if data[key] != value {
			return false
		}
	}
	return true
}

// OwnershipError says why an object is [Foreign].
func (d Decider) OwnershipError(live *object.Object) error {
	id := object.IDOf(live)
	if d.lostMarks(live) {
		return fmt.Errorf("%s has been replaced by hand, and has lost kpkg's marks\nTo overwrite it, add --force-conflicts; `kpkg verify %s` shows what differs", id, d.Scope.Key.Name)
	}
	return ForeignError(live)
}

// ForeignError says whose an object is.
func ForeignError(live *object.Object) error {
	whose, advice := "wasn't made by kpkg", "Choose another --name or namespace, or delete it first"
	owner, controller, release := object.OwnerOf(live), metav1.GetControllerOf(live), helm.ReleaseOf(live)
	switch {
	case object.Marked(live):
		whose = fmt.Sprintf("belongs to the instance %s in namespace %s", owner.Name, owner.Namespace)
		advice = "Choose another --name or namespace; if the package fixes the object's name, change it there, or remove that instance first"
		if object.IsData(object.IDOf(live), live) {
			advice = fmt.Sprintf("Data stays with its instance, also after a removal, so choose another --name or namespace. "+
				"If that instance is plain YAML, `kpkg forget %s%s` lets --adopt take the data over", owner.Name, owner.NamespaceFlag())
		}
	case controller != nil:
		whose = "is controlled by " + controller.Kind + "/" + controller.Name
	case release.Name != "":
		whose = "belongs to the Helm release " + release.Name
	}
	if object.Adoptable(live) {
		advice = "To take it over in place, add --adopt; or choose another --name or namespace"
	}
	return fmt.Errorf("%s already exists and %s\n%s", object.IDOf(live), whose, advice)
}
