package overview

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

const (
	// fewNamespaces is how many are listed one by one, where a command is about one. That spares a large cluster a list of all its pods.
	fewNamespaces = 8
	// extensionTimeout bounds the list of a custom kind, which a dead webhook or aggregated API would hold up for minutes.
	extensionTimeout = 10 * time.Second
	// maxOwnerDepth bounds the chain of owners above a pod.
	maxOwnerDepth = 6
)

// podMakers are listed whole and whoever made them, as an operator's have no mark.
var podMakers = []object.Resource{object.Pods, object.Deployments, object.StatefulSets, object.DaemonSets, object.Jobs, object.CronJobs}

// kindIn is a kind in one namespace, which is empty for a cluster-wide kind.
type kindIn struct {
	kind      schema.GroupKind
	namespace string
}

func kindOf(id object.ID) schema.GroupKind { return schema.GroupKind{Group: id.Group, Kind: id.Kind} }

// node is a live object.
type node struct {
	id   object.ID
	meta metav1.Object
	// whole is nil if only the metadata was read.
	whole *object.Object
}

// snapshot is what was seen of the cluster.
type snapshot struct {
	reader cluster.Reader
	// everywhere says that the command is about all namespaces.
	everywhere bool

	mu    sync.Mutex
	byID  map[object.ID]*node
	byUID map[types.UID]*node
	// unseen says why a list failed.
	unseen map[kindIn]string
	// brokenChains says, by namespace, why the owners of some pod there couldn't be followed.
	brokenChains map[string]string
	// awaitsConsumer holds the claims that are pending only because no pod has used them.
	awaitsConsumer sets.Set[types.UID]
}

// request is what is wanted of one kind.
type request struct {
	namespaces sets.Set[string]
	whole      bool
	// expected lists objects that should have an instance's label. If all do, no others of the kind need be read.
	expected []object.ID
}

type requests map[schema.GroupKind]*request

func (r requests) of(kind schema.GroupKind, namespaces ...string) *request {
	if r[kind] == nil {
		r[kind] = &request{namespaces: sets.New[string]()}
	}
	r[kind].namespaces.Insert(namespaces...)
	return r[kind]
}

func takeSnapshot(ctx context.Context, reader cluster.Reader, namespace string, subjects []*subject) (*snapshot, error) {
	s := &snapshot{
		reader: reader, everywhere: namespace == "", byID: map[object.ID]*node{}, byUID: map[types.UID]*node{},
		unseen: map[kindIn]string{}, brokenChains: map[string]string{}, awaitsConsumer: sets.New[types.UID](),
	}
	wanted, withPods := requests{}, sets.New[string]()
	if namespace != "" {
		withPods.Insert(namespace)
	}
	for _, subject := range subjects {
		withPods.Insert(subject.namespaces...)
		for _, m := range subject.members {
			r := wanted.of(kindOf(m.id), m.id.Namespace)
			r.whole, r.expected = r.whole || m.hasStatus() || object.MayMakePods(m.id), append(r.expected, m.id)
		}
	}
	for _, resource := range podMakers {
		r := wanted.of(resource.GVK().GroupKind(), withPods.UnsortedList()...)
		r.whole, r.expected = true, nil
	}
	if err := s.fetch(ctx, wanted); err != nil {
		return nil, err
	}
	if err := s.fetchOwners(ctx, subjects); err != nil {
		return nil, err
	}
	s.fetchClaimEvents(ctx)
	return s, context.Cause(ctx)
}

// fetch fails only if ctx ends.
func (s *snapshot) fetch(ctx context.Context, wanted requests) error {
	err := parallel.Each(ctx, slices.Collect(maps.Keys(wanted)), func(_ int, kind schema.GroupKind) error {
		s.fetchKind(ctx, kind, wanted[kind])
		return nil
	})
	return cmp.Or(err, context.Cause(ctx))
}

func (s *snapshot) fetchKind(ctx context.Context, kind schema.GroupKind, r *request) {
	if object.IsCustom(kind.Group) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, extensionTimeout)
		defer cancel()
	}
	resource, err := s.resourceOf(ctx, kind)
	if errors.Is(err, cluster.ErrNotServed) {
		return // so its objects are gone
	}
	failures := map[string]error{}
	switch {
	case err != nil:
		for namespace := range r.namespaces {
			failures[namespace] = err
		}
	case r.expected != nil:
		failures = s.listIn(ctx, cluster.Query{Resource: resource, Labels: state.NotRecordSelector}, r.namespaces, s.lister(r.whole))
		// A hand edit may have taken an object's label.
		lacking := s.namespacesLacking(r.expected).Difference(sets.KeySet(failures))
		if len(lacking) > 0 {
			maps.Copy(failures, s.listIn(ctx, cluster.Query{Resource: resource}, lacking, s.lister(r.whole)))
		}
	default:
		failures = s.listIn(ctx, cluster.Query{Resource: resource}, r.namespaces, s.lister(r.whole))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for namespace, err := range failures {
		name := cmp.Or(resource.Plural, kind.Kind)
		s.unseen[kindIn{kind, namespace}] = "the list of " + name + " failed"
		if apierrors.IsForbidden(err) {
			s.unseen[kindIn{kind, namespace}] = "you may not list " + name
		}
	}
}

func (s *snapshot) resourceOf(ctx context.Context, kind schema.GroupKind) (object.Resource, error) {
	for _, resource := range podMakers {
		if resource.GVK().GroupKind() == kind {
			return resource, nil
		}
	}
	return s.reader.ResourceOf(ctx, object.ID{Group: kind.Group, Kind: kind.Kind})
}

func (s *snapshot) namespacesLacking(ids []object.ID) sets.Set[string] {
	s.mu.Lock()
	defer s.mu.Unlock()
	lacking := sets.New[string]()
	for _, id := range ids {
		if s.byID[id] == nil {
			lacking.Insert(id.Namespace)
		}
	}
	return lacking
}

// listIn lists some namespaces, in one request if that is wise and allowed. It returns the failures by namespace.
func (s *snapshot) listIn(ctx context.Context, query cluster.Query, namespaces sets.Set[string], list func(context.Context, cluster.Query) error) map[string]error {
	query.Bulk = true
	names, failures := namespaces.UnsortedList(), map[string]error{}
	if s.everywhere || len(names) > fewNamespaces || !query.Resource.Namespaced {
		err := list(ctx, query)
		if err == nil {
			return failures
		}
		if !apierrors.IsForbidden(err) || !query.Resource.Namespaced {
			for _, namespace := range names {
				failures[namespace] = err
			}
			return failures
		}
	}
	errs := make([]error, len(names))
	ended := parallel.Each(ctx, names, func(i int, namespace string) error {
		within := query
		within.Namespace = namespace
		// The name is a record's, which anyone in its namespace can edit.
		errs[i] = object.ValidateNamespace(namespace)
		if errs[i] == nil {
			errs[i] = list(ctx, within)
		}
		return nil
	})
	for i, namespace := range names {
		if err := cmp.Or(errs[i], ended); err != nil {
			failures[namespace] = err
		}
	}
	return failures
}

func (s *snapshot) lister(whole bool) func(context.Context, cluster.Query) error {
	if whole {
		return s.listWhole
	}
	return s.listMetadata
}

func (s *snapshot) listWhole(ctx context.Context, query cluster.Query) error {
	objects, err := s.reader.List(ctx, query)
	for _, obj := range objects {
		s.add(&node{id: object.IDOf(obj), meta: obj, whole: obj})
	}
	return err
}

func (s *snapshot) listMetadata(ctx context.Context, query cluster.Query) error {
	items, err := s.reader.ListMetadata(ctx, query)
	for i, item := range items {
		s.add(&node{id: query.Resource.ID(item.Namespace, item.Name), meta: &items[i]})
	}
	return err
}

func (s *snapshot) add(n *node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.byID[n.id]; known == nil || known.whole == nil {
		s.byID[n.id], s.byUID[n.meta.GetUID()] = n, n
	}
}

// fetchOwners lists the kinds that stand between the pods and the custom resources that an operator has made them for.
func (s *snapshot) fetchOwners(ctx context.Context, subjects []*subject) error {
	operated := sets.New[string]()
	for _, subject := range subjects {
		if subject.isOperated() {
			operated.Insert(subject.namespaces...)
		}
	}
	asked := sets.New[kindIn]()
	for range maxOwnerDepth {
		wanted := requests{}
		for _, n := range s.byID {
			if !object.MayMakePods(n.id) || !operated.Has(n.id.Namespace) {
				continue
			}
			for _, reference := range n.meta.GetOwnerReferences() {
				place := kindIn{schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind(), n.id.Namespace}
				couldLead := object.MayMakePods(object.ID{Group: place.kind.Group, Kind: place.kind.Kind})
				if couldLead && s.owner(n, reference) == nil && !asked.Has(place) {
					asked.Insert(place)
					wanted.of(place.kind, place.namespace)
				}
			}
		}
		if err := s.fetch(ctx, wanted); err != nil {
			return err
		}
		if len(wanted) == 0 {
			break
		}
	}
	for place := range asked {
		if why := s.unseen[place]; why != "" {
			s.brokenChains[place.namespace] = max(s.brokenChains[place.namespace], why)
		}
	}
	return nil
}

// fetchClaimEvents finds the claims that wait for a pod. Their events tell, and unlike their StorageClass those can be read from within the namespace.
func (s *snapshot) fetchClaimEvents(ctx context.Context) {
	const reason = "WaitForFirstConsumer"
	namespaces := sets.New[string]()
	for _, n := range s.byID {
		if object.KindOf(n.id) == object.KindClaim && n.whole != nil && claimPhase(n.whole) == "Pending" {
			namespaces.Insert(n.id.Namespace)
		}
	}
	if len(namespaces) == 0 {
		return
	}
	// If this fails, the claims count as unbound, which they are.
	s.listIn(ctx, cluster.Query{Resource: object.Events, Fields: "reason=" + reason}, namespaces, func(ctx context.Context, query cluster.Query) error {
		events, err := s.reader.List(ctx, query)
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, event := range events {
			s.awaitsConsumer.Insert(object.Field[types.UID](event, "involvedObject", "uid"))
		}
		return err
	})
}

// whyUnseen is empty if an object's kind was listed where it is.
func (s *snapshot) whyUnseen(id object.ID) string { return s.unseen[kindIn{kindOf(id), id.Namespace}] }
