package kube

import (
	"context"
	"encoding/json"
	"maps"
	"time"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
)

// Follow calls update with all matching objects, by name, at first and after
// each change, until ctx ends or a list fails. A dropped watch starts afresh.
func (c *Cluster) Follow(ctx context.Context, q Query, update func(map[string]*Object)) error {
	for {
		listed, version, err := c.listObjects(ctx, q)
		if err != nil {
			return err
		}
		objects := make(map[string]*Object, len(listed))
		for _, object := range listed {
			objects[object.GetName()] = object
		}
		update(maps.Clone(objects))
		c.watch(ctx, q, version, func(change watch.EventType, object *Object) {
			objects[object.GetName()] = object
			if change == watch.Deleted {
				delete(objects, object.GetName())
			}
			update(maps.Clone(objects))
		})
		if err := sleep(ctx, 300*time.Millisecond); err != nil {
			return err
		}
	}
}

// watch returns when the stream ends, for whatever reason: the next list shows any lasting fault.
func (c *Cluster) watch(ctx context.Context, q Query, version string, changed func(watch.EventType, *Object)) {
	stream, err := c.query(q).Param("watch", "true").Param("resourceVersion", version).Param("timeoutSeconds", "60").Stream(ctx)
	if err != nil {
		return
	}
	defer func() { _ = stream.Close() }()
	for decoder := json.NewDecoder(stream); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		object := &Object{}
		if decoder.Decode(&event) != nil || event.Type == watch.Error || utiljson.Unmarshal(event.Object, &object.Object) != nil {
			return
		}
		changed(event.Type, object)
	}
}
