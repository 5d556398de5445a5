// Package overlay holds the writes that a plan has recorded, so that its later reads see them.
package overlay

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// Overlay is the writes of one plan. It is safe for concurrent use.
type Overlay struct {
	mu sync.Mutex
	// objects maps to nil what is deleted.
	objects map[object.ID]*object.Object
	// newNamespaces and newKinds hold what the server doesn't know yet, and so can't validate against.
	newNamespaces map[string]bool
	newKinds      map[string]bool
}

// New returns an overlay with no write.
func New() *Overlay {
	return &Overlay{objects: map[object.ID]*object.Object{}, newNamespaces: map[string]bool{}, newKinds: map[string]bool{}}
}

// AddNamespace notes one that the run will make before any program starts.
func (o *Overlay) AddNamespace(name string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.newNamespaces[name] = true
}

// Get returns an object as the plan has written it. One that it has deleted is nil, and written.
func (o *Overlay) Get(id object.ID) (obj *object.Object, written bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	obj, written = o.objects[id]
	return obj, written
}

// Put records a write or, if obj is nil, a deletion.
func (o *Overlay) Put(id object.ID, obj *object.Object) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.objects[id] = obj
	switch {
	case obj == nil:
	case object.Is(obj, object.KindNamespace) && obj.GetResourceVersion() == "":
		o.newNamespaces[id.Name] = true
	case object.Is(obj, object.KindCRD):
		spec := object.Field[object.CRDSpec](obj, "spec")
		o.newKinds[spec.Names.Kind+"."+spec.Group] = true
	}
}

// BareNamespace returns a namespace that the run will have made before any program starts, or else nil.
func (o *Overlay) BareNamespace(id object.ID) *object.Object {
	o.mu.Lock()
	defer o.mu.Unlock()
	if object.KindOf(id) != object.KindNamespace || !o.newNamespaces[id.Name] {
		return nil
	}
	return &object.Object{Object: map[string]any{"apiVersion": "v1", "kind": id.Kind, "metadata": map[string]any{"name": id.Name}}}
}

// Obstacle says why the server can't validate an object yet. It is empty if it can.
func (o *Overlay) Obstacle(id object.ID) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.newNamespaces[id.Namespace]:
		return "namespace " + id.Namespace + " doesn't exist yet"
	case o.newKinds[object.KindOf(id)]:
		return "the CRD of " + id.Kind + " is new or changes"
	}
	return ""
}

// Over lays the writes over the result of a query.
func (o *Overlay) Over(query cluster.Query, live []*object.Object) []*object.Object {
	selector, err := labels.Parse(query.Labels)
	if err != nil {
		return live
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	objects := slices.DeleteFunc(live, func(obj *object.Object) bool {
		_, written := o.objects[object.IDOf(obj)]
		return written
	})
	for id, obj := range o.objects {
		if obj != nil && id == query.Resource.ID(query.Namespace, id.Name) && selector.Matches(labels.Set(obj.GetLabels())) {
			objects = append(objects, obj)
		}
	}
	slices.SortFunc(objects, func(a, b *object.Object) int { return strings.Compare(a.GetName(), b.GetName()) })
	return objects
}
