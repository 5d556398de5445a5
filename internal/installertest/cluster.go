// Package installertest runs the real installer with no cluster: objects and records are in memory, and programs are Go funcs.
package installertest

import (
	"cmp"
	"context"
	"io"
	"maps"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// Verb is the kind of a write.
type Verb string

// The verbs. A command in a pod counts as a write.
const (
	Apply  Verb = "apply"
	Patch  Verb = "patch"
	Delete Verb = "delete"
	Exec   Verb = "exec"
)

// Write describes one request that changes the cluster. A dry run is none.
type Write struct {
	Verb Verb
	// Object is as it is sent for an apply, and else as it is before the write.
	Object *object.Object
	// Command is set for [Exec].
	Command []string
}

// Interceptor decides a write's fate, as [statetest.Interceptor] does for records.
type Interceptor = func(ctx context.Context, w Write, do func() error) error

// Cluster is a [cluster.Client] in memory. It serves every kind, and has every namespace.
// An apply replaces the whole object, so there are no field managers. Objects are ready at once, and claims are bound.
type Cluster struct {
	// Data is what commands save and load.
	Data []byte
	// Intercept, if set, wraps every write.
	Intercept Interceptor
	// Fails, if set, picks the commands that exit with 1.
	Fails func(command []string) bool

	contents *contents
}

var _ cluster.Client = (*Cluster)(nil)

type contents struct {
	mu sync.Mutex
	// objects are never changed once stored.
	objects map[object.ID]*object.Object
	version int
}

// NewCluster returns a client of an empty cluster.
func NewCluster() *Cluster {
	return &Cluster{contents: &contents{objects: map[object.ID]*object.Object{}}}
}

// Client returns another client of the same contents.
func (c *Cluster) Client(intercept Interceptor) *Cluster {
	return &Cluster{Intercept: intercept, contents: c.contents}
}

// Objects returns all that the cluster holds. Don't change the objects.
func (c *Cluster) Objects() map[object.ID]*object.Object {
	c.contents.mu.Lock()
	defer c.contents.mu.Unlock()
	return maps.Clone(c.contents.objects)
}

// Put stores an object, as someone other than kpkg would.
func (c *Cluster) Put(obj *object.Object) { c.contents.put(obj, false) }

// Remove deletes an object, as someone other than kpkg would.
func (c *Cluster) Remove(id object.ID) {
	c.contents.mu.Lock()
	defer c.contents.mu.Unlock()
	delete(c.contents.objects, id)
}

func (s *contents) get(id object.ID) *object.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[id].DeepCopy()
}

func (s *contents) put(sent *object.Object, dryRun bool) *object.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	id, obj := object.IDOf(sent), sent.DeepCopy()
	s.version++
	obj.SetUID(types.UID("uid-" + strconv.Itoa(s.version)))
	obj.SetGeneration(1)
	switch object.KindOf(id) {
	case object.KindClaim:
		_ = unstructured.SetNestedField(obj.Object, "volume", "spec", "volumeName") // a claim's spec is a map
	case object.KindJob:
		obj.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Complete", "status": "True"}}}
	}
	if live := s.objects[id]; live != nil {
		obj.SetUID(live.GetUID())
		obj.SetResourceVersion(live.GetResourceVersion())
		obj.SetGeneration(live.GetGeneration() + 1)
	}
	if !dryRun {
		obj.SetResourceVersion(strconv.Itoa(s.version))
		s.objects[id] = obj.DeepCopy()
	}
	return obj
}

func (c *Cluster) write(ctx context.Context, w Write, do func() error) error {
	if err := cmp.Or(context.Cause(ctx), cluster.CheckGuard(ctx)); err != nil {
		return err
	}
	if c.Intercept == nil {
		return do()
	}
	return c.Intercept(ctx, w, do)
}

func (c *Cluster) store(ctx context.Context, w Write, obj *object.Object, dryRun bool) (result *object.Object, err error) {
	if dryRun {
		return c.contents.put(obj, true), context.Cause(ctx)
	}
	err = c.write(ctx, w, func() error {
		result = c.contents.put(obj, false)
		return nil
	})
	return result, err
}

// Apply implements [cluster.Patcher].
func (c *Cluster) Apply(ctx context.Context, _ object.Resource, obj *object.Object, options cluster.WriteOptions) (*object.Object, error) {
	return c.store(ctx, Write{Verb: Apply, Object: obj}, obj, options.DryRun)
}

// Create implements [cluster.Patcher].
func (c *Cluster) Create(ctx context.Context, resource object.Resource, obj *object.Object, options cluster.WriteOptions) (*object.Object, error) {
	return c.Apply(ctx, resource, obj, options)
}

// Orphan implements [cluster.Writer]. No deletion cascades here.
func (c *Cluster) Orphan(ctx context.Context, resource object.Resource, live *object.Object) error {
	return c.Delete(ctx, resource, live)
}

// Patch implements [cluster.Patcher].
func (c *Cluster) Patch(ctx context.Context, target object.Target, patchType types.PatchType, patch []byte, options cluster.WriteOptions) (*object.Object, error) {
	live := c.contents.get(target.ID())
	if live == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: target.Resource.Plural}, target.Name)
	}
	call := protocol.Patch{Patch: patch}
	for name, known := range object.PatchTypes {
		if known == patchType {
			call.Type = name
		}
	}
	after, err := object.PatchLocally(live, call)
	if err != nil {
		return nil, err
	}
	return c.store(ctx, Write{Verb: Patch, Object: live}, after, options.DryRun)
}

// Delete implements [cluster.Writer].
func (c *Cluster) Delete(ctx context.Context, _ object.Resource, live *object.Object) error {
	return c.write(ctx, Write{Verb: Delete, Object: live}, func() error {
		if now := c.contents.get(object.IDOf(live)); now != nil && now.GetUID() == live.GetUID() {
			c.Remove(object.IDOf(live))
		}
		return nil
	})
}

// Exec implements [cluster.Workloads].
func (c *Cluster) Exec(ctx context.Context, pod *corev1.Pod, call protocol.Exec) (protocol.Output, error) {
	if c.Fails != nil && c.Fails(call.Command) {
		return protocol.Output{Code: 1, Stderr: "it fails"}, context.Cause(ctx)
	}
	obj := &object.Object{}
	obj.SetAnnotations(pod.Annotations)
	return protocol.Output{Text: "result"}, c.write(ctx, Write{Verb: Exec, Object: obj, Command: call.Command}, func() error { return nil })
}

// Stream implements [cluster.Workloads]. A command's data is one text for the whole cluster.
func (c *Cluster) Stream(ctx context.Context, pod *corev1.Pod, call protocol.Exec, data cluster.Streams) (protocol.Output, error) {
	output, err := c.Exec(ctx, pod, call)
	switch {
	case err != nil || output.Code != 0:
	case data.Out != nil:
		_, err = data.Out.Write(c.Data)
	default:
		c.Data, err = io.ReadAll(data.In)
	}
	return output, err
}
