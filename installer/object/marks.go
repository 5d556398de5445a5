package object

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// Adoptable reports whether an object has no owner: no instance, no controller, and no deletion under way.
func Adoptable(live *Object) bool {
	return !Marked(live) && metav1.GetControllerOf(live) == nil && live.GetDeletionTimestamp() == nil
}

const (
	// OwnerAnnotation holds the key of the instance that an object belongs to.
	OwnerAnnotation = "kpkg.dev/owner"
	// DigestAnnotation holds the digest of the manifest that was last applied.
	DigestAnnotation = "kpkg.dev/manifest"
	// RunAnnotation holds, on a Job that a program ran, the transaction that ran it.
	RunAnnotation = "kpkg.dev/transaction"
	// RestartedAnnotation holds, on a pod template, the rotation that last restarted the pods.
	RestartedAnnotation = "kpkg.dev/restarted-for"
)

// RestoreManager is the field manager of what a restore brings back that was not the package's.
const RestoreManager = "kpkg-restore"

// Annotation returns the value of one annotation, or "".
func Annotation(obj *Object, key string) string {
	value, _, _ := unstructured.NestedString(obj.Object, "metadata", "annotations", key)
	return value
}

// BearsMark reports whether an object is an instance's own. One that is being deleted, or has inherited the mark from its controller, is not.
func BearsMark(obj metav1.Object, key state.Key) bool {
	return OwnerOf(obj) == key && obj.GetDeletionTimestamp() == nil && metav1.GetControllerOf(obj) == nil
}

// OwnerOf returns the instance whose mark an object bears. It is zero if there is none.
func OwnerOf(obj metav1.Object) state.Key {
	namespace, name, _ := strings.Cut(obj.GetAnnotations()[OwnerAnnotation], "/")
	return state.Key{Namespace: namespace, Name: name}
}

// Marked reports whether an object bears any instance's mark.
func Marked(obj *Object) bool { return Annotation(obj, OwnerAnnotation) != "" }

// Scope is where an instance's objects may be, and how they are marked as its own.
type Scope struct {
	Key state.Key
	// Namespace is where objects go that name none. Only for a cluster-scoped instance does it differ from the key's.
	Namespace string
	// Reach matters only if the instance is not cluster-scoped.
	Reach Reach
	// Proven holds the other namespaces that it may reach, as an object there bears its mark.
	Proven []string
	// Copies holds where it may have copies of its bindings' Secrets.
	Copies []CopyPlace
}

// Reach says whether an instance whose record is in its own namespace may have objects outside that.
type Reach int

// The reaches.
const (
	// Confined is a program's.
	Confined Reach = iota
	// Unproven is that of a chart or of manifests, as far as only their record says so.
	Unproven
	// Anywhere is theirs once the user has named them, or a cluster-wide object bears their mark.
	Anywhere
)

// ErrUnproven refuses an object that only a record places outside its instance's namespace.
var ErrUnproven = errors.New("nothing but the instance's record, which any editor of its namespace can write, lets it reach outside that namespace")

// ReachesCluster reports whether the instance may have objects anywhere.
func (s Scope) ReachesCluster() bool { return s.Key.ClusterScoped() || s.Reach == Anywhere }

// UnmarkPatch is the merge patch that takes an instance's marks off an object.
func UnmarkPatch() []byte {
	return fmt.Appendf(nil, `{"metadata":{"labels":{%q:null},"annotations":{%q:null,%q:null}}}`, state.InstanceLabel, OwnerAnnotation, DigestAnnotation)
}

// Owns reports whether an object bears the instance's mark.
func (s Scope) Owns(obj *Object) bool { return Annotation(obj, OwnerAnnotation) == s.Key.String() }

// Manager is the field manager of the instance's applies.
func (s Scope) Manager() string { return "kpkg/" + s.Key.String() }

// PatchManager is the field manager of its patches, whose fields an apply then leaves alone.
func (s Scope) PatchManager() string { return s.Manager() + "/patch" }

// Selector is a label selector that matches all of the instance's objects, and perhaps a namesake's.
func (s Scope) Selector() string { return state.InstanceLabel + "=" + s.Key.Name }

// TargetOf returns an object's place. An empty namespace means the instance's.
func (s Scope) TargetOf(resource Resource, namespace, name string) Target {
	id := resource.ID(cmp.Or(namespace, s.Namespace), name)
	return Target{Resource: resource, Namespace: id.Namespace, Name: name}
}

// Confine refuses kpkg's own state and, for a namespaced instance, anything outside its namespace.
// It applies to what a record names as well as to what a program asks for, since a record can be forged.
func (s Scope) Confine(target Target) error {
	id := target.ID()
	if err := CheckPathSegments(id.Namespace, id.Name); err != nil {
		return err
	}
	switch {
	case IsKpkgState(id):
		return fmt.Errorf("%s is refused: names that start with \"kpkg.\" are kept for kpkg's own records", id)
	case s.ReachesCluster(), slices.Contains(s.Proven, id.Namespace), s.ReachesCopy(id):
		return nil
	case s.Reach == Unproven && id.Namespace != s.Namespace:
		return fmt.Errorf("%s is refused: %w\nIf you trust the record, add --allow-cluster-wide; or name the package yourself, with `kpkg install`", id, ErrUnproven)
	case !target.Resource.Namespaced:
		return fmt.Errorf("%s is refused: it is cluster-wide, and the package is confined to namespace %s\nA package that needs it must say `scope: cluster` in kpkg.yaml", id, s.Namespace)
	case id.Namespace != s.Namespace:
		return fmt.Errorf("%s in namespace %s is refused: the package is confined to namespace %s", id, id.Namespace, s.Namespace)
	}
	return nil
}

// Mark returns an item's manifest with the instance's marks. It shares all but its top level and metadata with the manifest.
func (s Scope) Mark(item Item) *Object {
	obj := &Object{Object: maps.Clone(item.Manifest.Object)}
	metadata, _ := obj.Object["metadata"].(map[string]any)
	obj.Object["metadata"] = maps.Clone(metadata)
	obj.SetLabels(collect.With(obj.GetLabels(), state.InstanceLabel, s.Key.Name))
	annotations := collect.With(obj.GetAnnotations(), OwnerAnnotation, s.Key.String())
	annotations[DigestAnnotation] = Digest(item.Encoded)
	obj.SetAnnotations(annotations)
	return obj
}

// Digest identifies a manifest or a patch.
func Digest(encoded []byte) string {
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:12])
}
