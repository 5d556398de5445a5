// Package statetest holds kpkg's records in memory, for tests that need no cluster. It is not for import.
package statetest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/state"
)

// Verb is the kind of a write.
type Verb string

// The verbs.
const (
	Create Verb = "create"
	Update Verb = "update"
	Apply  Verb = "apply"
	Delete Verb = "delete"
)

// Write describes one request that may change the contents.
type Write struct {
	Verb            Verb
	Resource        state.Resource
	Namespace, Name string
}

// Interceptor decides a write's fate, and its result is the caller's. It calls do to make
// the write land: never for a request that is lost, twice for one that is retried.
// Calls are concurrent, and hold no lock.
type Interceptor = func(ctx context.Context, w Write, do func() error) error

// Memory is a [state.Client] with the API server's rules for resourceVersions.
// A request whose context has ended fails. Every namespace exists, and an apply replaces the whole object.
type Memory struct {
	// Intercept, if set, wraps every write. Don't change it while the client is in use.
	Intercept Interceptor
	// InterceptRead, if set, is called before every read, which fails with its error.
	InterceptRead func(ctx context.Context, resource state.Resource) error

	contents *contents
}

var _ state.Client = (*Memory)(nil)

type place struct {
	resource        state.Resource
	namespace, name string
}

type contents struct {
	mu sync.Mutex
	// objects are never changed once stored, so they can be read without the lock.
	objects map[place]state.Object
	version int
}

// New returns a client of an empty cluster.
func New() *Memory { return &Memory{contents: &contents{objects: map[place]state.Object{}}} }

// Client returns another client of the same contents, with only the given interceptor, which may be nil.
func (m *Memory) Client(intercept Interceptor) *Memory {
	return &Memory{Intercept: intercept, contents: m.contents}
}

func (m *Memory) beforeRead(ctx context.Context, resource state.Resource) error {
	if ctx.Err() != nil || m.InterceptRead == nil {
		return context.Cause(ctx)
	}
	return m.InterceptRead(ctx, resource)
}

// Get implements [state.Client].
func (m *Memory) Get(ctx context.Context, resource state.Resource, namespace, name string) (state.Object, error) {
	if err := m.beforeRead(ctx, resource); err != nil {
		return nil, err
	}
	m.contents.mu.Lock()
	object := m.contents.objects[place{resource, namespace, name}]
	m.contents.mu.Unlock()
	if object == nil {
		return nil, nil
	}
	return deepCopy(object), nil
}

// List implements [state.Client]. The objects are sorted by namespace and name.
func (m *Memory) List(ctx context.Context, resource state.Resource, namespace, selector string) ([]state.Object, error) {
	objects, err := m.matching(ctx, resource, namespace, selector)
	for i, object := range objects {
		objects[i] = deepCopy(object)
	}
	return objects, err
}

// ListMetadata implements [state.Client].
func (m *Memory) ListMetadata(ctx context.Context, resource state.Resource, namespace, selector string) ([]metav1.PartialObjectMetadata, error) {
	objects, err := m.matching(ctx, resource, namespace, selector)
	items := make([]metav1.PartialObjectMetadata, len(objects))
	for i, object := range objects {
		items[i].ObjectMeta = copyMetadata(object)
	}
	return items, err
}

func (m *Memory) matching(ctx context.Context, resource state.Resource, namespace, selector string) ([]state.Object, error) {
	if err := m.beforeRead(ctx, resource); err != nil {
		return nil, err
	}
	wanted, err := labels.Parse(selector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	m.contents.mu.Lock()
	defer m.contents.mu.Unlock()
	var objects []state.Object
	for at, object := range m.contents.objects {
		inNamespace := namespace == "" || at.namespace == namespace
		if at.resource == resource && inNamespace && wanted.Matches(labels.Set(object.GetLabels())) {
			objects = append(objects, object)
		}
	}
	slices.SortFunc(objects, func(a, b state.Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects, nil
}

// Put implements [state.Client].
func (m *Memory) Put(ctx context.Context, resource state.Resource, object state.Object) (metav1.ObjectMeta, error) {
	verb := Update
	if object.GetResourceVersion() == "" {
		verb = Create
	}
	return m.write(ctx, Write{verb, resource, object.GetNamespace(), object.GetName()}, object.GetResourceVersion(), object)
}

// Apply implements [state.Client].
func (m *Memory) Apply(ctx context.Context, resource state.Resource, object state.Object) error {
	_, err := m.write(ctx, Write{Apply, resource, object.GetNamespace(), object.GetName()}, object.GetResourceVersion(), object)
	return err
}

// Delete implements [state.Client].
func (m *Memory) Delete(ctx context.Context, resource state.Resource, namespace, name, resourceVersion string) error {
	_, err := m.write(ctx, Write{Delete, resource, namespace, name}, resourceVersion, nil)
	return err
}

func (m *Memory) write(ctx context.Context, w Write, precondition string, object state.Object) (metav1.ObjectMeta, error) {
	if ctx.Err() != nil {
		return metav1.ObjectMeta{}, context.Cause(ctx)
	}
	if m.Intercept == nil {
		return m.contents.write(w, precondition, object)
	}
	var written metav1.ObjectMeta
	err := m.Intercept(ctx, w, func() (err error) {
		written, err = m.contents.write(w, precondition, object)
		return err
	})
	if err != nil {
		return metav1.ObjectMeta{}, err
	}
	return written, nil
}

func (c *contents) write(w Write, precondition string, object state.Object) (metav1.ObjectMeta, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := place{w.Resource, w.Namespace, w.Name}
	resource := schema.GroupResource{Group: w.Resource.GroupVersion().Group, Resource: string(w.Resource)}
	live := c.objects[at]
	switch {
	case w.Verb == Update && !matchesUID(object, live):
		return metav1.ObjectMeta{}, apierrors.NewConflict(resource, w.Name, errors.New("the UID precondition failed"))
	case live == nil && w.Verb == Update && w.Resource != state.Leases: // the API server creates a Lease on update
		return metav1.ObjectMeta{}, apierrors.NewNotFound(resource, w.Name)
	case live != nil && w.Verb == Create:
		return metav1.ObjectMeta{}, apierrors.NewAlreadyExists(resource, w.Name)
	case live != nil && precondition != "" && precondition != live.GetResourceVersion():
		return metav1.ObjectMeta{}, apierrors.NewConflict(resource, w.Name, errors.New("the object has been modified"))
	case w.Verb == Delete:
		delete(c.objects, at)
		return metav1.ObjectMeta{}, nil
	}
	stored := deepCopy(object)
	if secret, ok := stored.(*corev1.Secret); ok {
		foldStringData(secret)
	}
	c.version++
	stored.SetCreationTimestamp(metav1.Now())
	stored.SetUID(types.UID("uid-" + strconv.Itoa(c.version)))
	if live != nil {
		stored.SetCreationTimestamp(live.GetCreationTimestamp())
		stored.SetUID(live.GetUID())
	}
	stored.SetResourceVersion(strconv.Itoa(c.version))
	c.objects[at] = stored
	return copyMetadata(stored), nil
}

func matchesUID(object, live state.Object) bool {
	if object.GetUID() == "" {
		return true
	}
	return live != nil && live.GetUID() == object.GetUID()
}

func copyMetadata(object state.Object) metav1.ObjectMeta {
	return *object.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta).DeepCopy()
}

func foldStringData(secret *corev1.Secret) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
	secret.StringData = nil
}

func deepCopy(object state.Object) state.Object { return object.DeepCopyObject().(state.Object) }
