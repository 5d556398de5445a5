package sdk

import (
	"encoding/json"
	"errors"
	"fmt"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/internal/codec"
	"kpkg.dev/kpkg/sdk/k8s"
)

// Ref names an object. An empty Namespace means the instance's.
type Ref = k8s.Ref

// Target is a [Ref], a pointer to an object of sdk/k8s, or a helper of sdk/kube.
type Target interface {
	Ref() Ref
}

func wireRef(target Target) *protocol.Ref {
	ref := protocol.Ref(target.Ref())
	return &ref
}

// Get reads an object into the value that into points to.
// The error may be [ErrNotFound], [ErrForbidden], or [ErrFailed] if an aggregated API is down.
func (c *Context) Get(target Target, into any) error {
	ref := wireRef(target)
	reply, err := c.call(protocol.Request{Get: ref})
	if err != nil {
		return err
	}
	if err := codec.Unmarshal(reply.Object, into); err != nil {
		return fmt.Errorf("read %s %s: %w", ref.Kind, ref.Name, err)
	}
	return nil
}

// Query selects objects of one kind. An empty Namespace means the instance's.
type Query = protocol.List

// AllNamespaces, as the Namespace of a [Query], is for cluster-scoped packages.
const AllNamespaces = protocol.AllNamespaces

// List reads objects into the slice that into points to. Its errors are those of [Context.Get].
func (c *Context) List(query Query, into any) error {
	reply, err := c.call(protocol.Request{List: &query})
	if err != nil {
		return err
	}
	array, err := codec.Marshal(reply.Objects)
	if err == nil {
		err = codec.Unmarshal(array, into)
	}
	if err != nil {
		return fmt.Errorf("read the list of %s: %w", query.Kind, err)
	}
	return nil
}

// kindOf is a pointer to an object of sdk/k8s.
type kindOf[T any] interface {
	*T
	TypeMeta() (apiVersion, kind string)
}

// Get reads an object in the instance's namespace: sdk.Get[k8s.Service](c, name).
func Get[T any, P kindOf[T]](c *Context, name string) (*T, error) {
	object := new(T)
	apiVersion, kind := P(object).TypeMeta()
	if err := c.Get(Ref{APIVersion: apiVersion, Kind: kind, Name: name}, object); err != nil {
		return nil, err
	}
	return object, nil
}

// List reads objects in the instance's namespace: sdk.List[k8s.Pod](c, "tier=web").
func List[T any, P kindOf[T]](c *Context, selector string) ([]T, error) {
	var objects []T
	apiVersion, kind := P(new(T)).TypeMeta()
	err := c.List(Query{APIVersion: apiVersion, Kind: kind, Selector: selector}, &objects)
	return objects, err
}

// PatchType says how a patch is read.
type PatchType = protocol.PatchType

// The patch types, named as in `kubectl patch --type`.
const (
	PatchMerge     = protocol.PatchMerge
	PatchStrategic = protocol.PatchStrategic
	PatchJSON      = protocol.PatchJSON
)

// Patch changes part of an object. The patch is JSON in a string or []byte, or marshals to it.
func (c *Context) Patch(target Target, patchType PatchType, patch any) error {
	switch text := patch.(type) {
	case string:
		patch = json.RawMessage(text)
	case []byte:
		patch = json.RawMessage(text)
	}
	ref := wireRef(target)
	data, err := codec.Marshal(patch)
	if err == nil && !json.Valid(data) {
		err = errors.New("the patch is not JSON")
	}
	if err != nil {
		return fmt.Errorf("patch %s %s: %w", ref.Kind, ref.Name, err)
	}
	return c.send(protocol.Request{Patch: &protocol.Patch{Target: *ref, Type: patchType, Patch: data}})
}

// Delete deletes an object.
func (c *Context) Delete(target Target) error {
	return c.send(protocol.Request{Delete: wireRef(target)})
}

// Wait blocks until the targets are ready or, with none, all that this run has applied.
// kpkg does that at the end of a run anyway: call Wait when later code needs it.
func (c *Context) Wait(targets ...Target) error { return c.wait(protocol.Wait{}, targets) }

// WaitFor is like Wait, but waits for a status condition to be True.
func (c *Context) WaitFor(condition string, targets ...Target) error {
	return c.wait(protocol.Wait{Condition: condition}, targets)
}

// WaitGone blocks until the targets are deleted.
func (c *Context) WaitGone(targets ...Target) error {
	if len(targets) == 0 {
		return nil
	}
	return c.wait(protocol.Wait{Gone: true}, targets)
}

func (c *Context) wait(wait protocol.Wait, targets []Target) error {
	for _, target := range targets {
		wait.Targets = append(wait.Targets, *wireRef(target))
	}
	return c.send(protocol.Request{Wait: &wait})
}
