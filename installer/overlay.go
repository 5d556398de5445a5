package installer

import (
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	"kpkg.dev/kpkg/installer/kube"
)

// overlay holds the writes that a plan has recorded, so that later reads see them.
type overlay struct {
	mu sync.Mutex
	// objects maps to nil what is deleted.
	objects map[kube.ID]*kube.Object
	// newNamespaces and newKinds hold what the server doesn't know yet, and so can't validate against.
	newNamespaces map[string]bool
	newKinds      map[string]bool
}

func newOverlay() *overlay {
	return &overlay{objects: map[kube.ID]*kube.Object{}, newNamespaces: map[string]bool{}, newKinds: map[string]bool{}}
}

func (o *overlay) get(id kube.ID) (object *kube.Object, written bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	object, written = o.objects[id]
	return object, written
}

func (o *overlay) put(id kube.ID, object *kube.Object) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.objects[id] = object
	switch {
	case object == nil:
	case kube.Is(object, kube.KindNamespace) && object.GetResourceVersion() == "":
		o.newNamespaces[id.Name] = true
	case kube.Is(object, kube.KindCRD):
		spec := kube.Field[kube.CRDSpec](object, "spec")
		o.newKinds[spec.Names.Kind+"."+spec.Group] = true
	}
}

// obstacle says why the server can't validate an object yet. It is empty if it can.
func (o *overlay) obstacle(id kube.ID) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.newNamespaces[id.Namespace]:
		return "namespace " + id.Namespace + " doesn't exist yet"
	case o.newKinds[kube.KindOf(id)]:
		return "the CRD of " + id.Kind + " is new or changes"
	}
	return ""
}

// over lays the writes over the result of a query.
func (o *overlay) over(query kube.Query, live []*kube.Object) []*kube.Object {
	selector, err := labels.Parse(query.Labels)
	if err != nil {
		return live
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	objects := slices.DeleteFunc(live, func(object *kube.Object) bool {
		_, written := o.objects[kube.IDOf(object)]
		return written
	})
	for id, object := range o.objects {
		if object != nil && id == query.Resource.ID(query.Namespace, id.Name) && selector.Matches(labels.Set(object.GetLabels())) {
			objects = append(objects, object)
		}
	}
	slices.SortFunc(objects, func(a, b *kube.Object) int { return strings.Compare(a.GetName(), b.GetName()) })
	return objects
}
