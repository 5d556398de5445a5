package agent

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

const (
	// denialMemory is how long a kind that may not be watched isn't asked about again.
	denialMemory = 10 * time.Minute
	// failureMemory is longer than an informer's longest wait between attempts.
	failureMemory = 70 * time.Second
)

// sighting is all that an informer keeps of an object.
type sighting struct {
	metav1.ObjectMeta
	id       state.ObjectID
	instance state.Key
	isHead   bool
	// edits and status are digests of who has written the object and when: outside its status, and in it.
	edits, status uint64
}

func sight(resource object.Resource, obj *metav1.PartialObjectMetadata) *sighting {
	s := &sighting{
		ObjectMeta: metav1.ObjectMeta{Namespace: obj.Namespace, Name: obj.Name, ResourceVersion: obj.ResourceVersion, Generation: obj.Generation},
		id:         resource.ID(obj.Namespace, obj.Name), instance: object.OwnerOf(obj),
	}
	if key, isHead, ok := state.RecordKey(obj); ok && resource == object.Secrets {
		s.instance, s.isHead = key, isHead
	}
	edits, status := fnv.New64a(), fnv.New64a()
	_, _ = fmt.Fprint(edits, obj.UID, obj.Generation, obj.Labels, obj.Annotations, obj.DeletionTimestamp != nil)
	for _, entry := range obj.ManagedFields {
		digest := edits
		if entry.Subresource == "status" {
			digest = status
		}
		_, _ = fmt.Fprint(digest, entry.String())
	}
	s.edits, s.status = edits.Sum64(), status.Sum64()
	return s
}

// mayHaveDrifted passes over a change of status alone. Times are in whole seconds, so without a generation, no trace is no proof.
func (s *sighting) mayHaveDrifted(before *sighting) bool {
	if s.ResourceVersion == before.ResourceVersion {
		return false
	}
	untraced := s.Generation == 0 && s.status == before.status
	return s.edits != before.edits || untraced
}

// watches keeps an informer on the metadata of each kind that is asked for, for the objects that bear kpkg's label.
type watches struct {
	// lifetime is the agent's, and running waits for its goroutines.
	lifetime context.Context
	running  *sync.WaitGroup
	cluster  *kube.Cluster
	client   metadata.Interface
	changed  func(s sighting, atStart bool)
	log      func(string)
	failed   atomic.Pointer[time.Time]

	mu    sync.Mutex
	kinds map[cluster.Query]*watched
}

type watched struct {
	mu     sync.Mutex
	synced cache.InformerSynced
	// stopped is closed when the informer has given up.
	stopped <-chan struct{}
	denied  time.Time
}

func newWatches(lifetime context.Context, running *sync.WaitGroup, api *kube.Cluster, changed func(sighting, bool), log func(string)) (*watches, error) {
	client, err := metadata.NewForConfig(api.Config())
	return &watches{lifetime: lifetime, running: running, cluster: api, client: client, changed: changed, log: log, kinds: map[cluster.Query]*watched{}}, err
}

func (ws *watches) failing() bool {
	last := ws.failed.Load()
	return last != nil && time.Since(*last) < failureMemory
}

// ensure returns once no later change of the kind's objects can be missed. An empty namespace means all.
func (ws *watches) ensure(ctx context.Context, resource object.Resource, namespace string) error {
	query := cluster.Query{Resource: resource, Namespace: namespace}
	ws.mu.Lock()
	if ws.kinds[query] == nil {
		ws.kinds[query] = &watched{}
	}
	w := ws.kinds[query]
	ws.mu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-w.stopped:
		w.synced = nil
	default:
	}
	if w.synced == nil && time.Since(w.denied) > denialMemory {
		missing, err := ws.cluster.MissingPermissions(ctx, resource.Permissions(namespace, "list", "watch"))
		if err != nil {
			return err
		}
		if len(missing) > 0 {
			w.denied = time.Now()
		} else if err := ws.start(w, query); err != nil {
			return err
		}
	}
	if w.synced == nil {
		return refusal(fmt.Sprintf("there is no right to list and watch %s in %s", resource.Permissions("", "")[0].Object(), cmp.Or(namespace, "all namespaces")))
	}
	for !w.synced() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-w.stopped:
			return fmt.Errorf("can't watch %s", resource.Plural)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

func (ws *watches) start(w *watched, query cluster.Query) error {
	resource := query.Resource
	client := ws.client.Resource(schema.GroupVersionResource{Group: resource.Group, Version: resource.Version, Resource: resource.Plural}).Namespace(query.Namespace)
	informer := cache.NewSharedInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = state.InstanceLabel
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = state.InstanceLabel
			return client.Watch(ctx, options)
		},
	}, &metav1.PartialObjectMetadata{}, 0)
	ctx, stop := context.WithCancel(ws.lifetime)
	handler, err := informer.AddEventHandler(ws.handler())
	err = cmp.Or(err, informer.SetTransform(func(obj any) (any, error) {
		if whole, ok := obj.(*metav1.PartialObjectMetadata); ok {
			return sight(resource, whole), nil
		}
		return obj, nil
	}), informer.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *cache.Reflector, err error) {
		switch {
		case ctx.Err() != nil, apierrors.IsResourceExpired(err):
			return
		case resource != object.Secrets && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)):
			stop() // the kind is gone, or the right to it; the next inspection that needs it asks again
		default:
			ws.failed.Store(new(time.Now()))
		}
		ws.log(fmt.Sprintf("watching %s: %v", resource.Plural, err))
	}))
	if err != nil {
		stop()
		return err
	}
	w.synced, w.stopped = handler.HasSynced, ctx.Done()
	ws.running.Go(func() {
		defer stop()
		informer.RunWithContext(ctx)
	})
	return nil
}

func (ws *watches) handler() cache.ResourceEventHandler {
	tell := func(obj any, atStart bool) {
		if last, missed := obj.(cache.DeletedFinalStateUnknown); missed {
			obj = last.Obj
		}
		if s, ok := obj.(*sighting); ok {
			ws.changed(*s, atStart)
		}
	}
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    tell,
		DeleteFunc: func(obj any) { tell(obj, false) },
		UpdateFunc: func(old, current any) {
			before, wasSighted := old.(*sighting)
			// The edit may have been to the mark that names its instance.
			if after, ok := current.(*sighting); ok && wasSighted && after.mayHaveDrifted(before) {
				tell(before, false)
				tell(after, false)
			}
		},
	}
}
