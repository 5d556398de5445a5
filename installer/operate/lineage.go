package operate

import (
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// lineage tells by owner references what descends from an instance's objects. It lists each kind of
// owner once, so that its requests don't grow with the pods of others. It is safe for concurrent use.
type lineage struct {
	reader cluster.Reader
	scope  object.Scope
	// roots are live objects that the record names, and that bear the mark. Outside the instance's
	// namespace nothing else counts, as anyone can put the mark on a pod of their own.
	roots sets.Set[types.UID]
	// atHome are the objects that the record names in the instance's namespace.
	atHome sets.Set[object.ID]
	// unreadable are the recorded objects in the instance's namespace that the user may not read.
	unreadable sets.Set[object.ID]

	mu     sync.Mutex
	listed sets.Set[cluster.Query]
	// owners holds nil for one that is gone, or may not be read.
	owners map[types.UID]metav1.Object
}

func newLineage(reader cluster.Reader, scope object.Scope) *lineage {
	return &lineage{
		reader: reader, scope: scope, roots: sets.New[types.UID](), atHome: sets.New[object.ID](), unreadable: sets.New[object.ID](),
		listed: sets.New[cluster.Query](), owners: map[types.UID]metav1.Object{},
	}
}

// trace reports whether an object is the instance's, and returns the owners by which it is, nearest first.
// The object was listed in a namespace, which is empty for all.
func (l *lineage) trace(ctx context.Context, id object.ID, obj metav1.Object, listedIn string) (owners []object.ID, own bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.climb(ctx, id, obj, listedIn, sets.New[types.UID]())
}

func (l *lineage) climb(ctx context.Context, self object.ID, obj metav1.Object, listedIn string, seen sets.Set[types.UID]) ([]object.ID, bool, error) {
	if l.scope.TieOf(obj, l.atHome.Has(self) || l.roots.Has(obj.GetUID())) == object.Own {
		return nil, true, nil
	}
	for _, reference := range obj.GetOwnerReferences() {
		if seen.Has(reference.UID) {
			continue
		}
		seen.Insert(reference.UID)
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
		id := object.ID{Group: kind.Group, Kind: kind.Kind, Namespace: obj.GetNamespace(), Name: reference.Name}
		if l.unreadable.Has(id) {
			return []object.ID{id}, true, nil
		}
		owner, err := l.owner(ctx, id, reference.UID, listedIn)
		if err != nil {
			return nil, false, err
		}
		if owner == nil {
			continue
		}
		above, own, err := l.climb(ctx, id, owner, listedIn, seen)
		if own || err != nil {
			return append([]object.ID{id}, above...), own, err
		}
	}
	return nil, false, nil
}

// owner returns nil unless a reference leads to an object that Kubernetes would take for the owner.
func (l *lineage) owner(ctx context.Context, id object.ID, uid types.UID, listedIn string) (metav1.Object, error) {
	if _, known := l.owners[uid]; !known {
		err := l.read(cluster.WithImpatience(ctx), id, uid, listedIn)
		outOfSight := apierrors.IsForbidden(err) || apierrors.IsServiceUnavailable(err) || errors.Is(err, cluster.ErrNotServed)
		if err != nil && !outOfSight {
			return nil, err
		}
	}
	owner := l.owners[uid]
	l.owners[uid] = owner
	if owner == nil || (owner.GetNamespace() != "" && owner.GetNamespace() != id.Namespace) {
		return nil, nil
	}
	return owner, nil
}

func (l *lineage) read(ctx context.Context, id object.ID, uid types.UID, listedIn string) error {
	if object.CheckPathSegments(id.Group, id.Name) != nil {
		return nil
	}
	resource, err := l.reader.ResourceOf(ctx, id)
	if err != nil {
		return err
	}
	query := cluster.Query{Resource: resource, Namespace: listedIn}
	if !l.listed.Has(query) {
		l.listed.Insert(query)
		all, _ := l.reader.ListMetadata(ctx, query) // the owner is then read by itself
		for i := range all {
			l.owners[all[i].UID] = &all[i]
		}
	}
	if l.owners[uid] != nil {
		return nil
	}
	live, err := l.reader.Get(ctx, resource, id.Namespace, id.Name)
	if live != nil {
		l.owners[live.GetUID()] = live
	}
	return err
}
