package kube

import (
	"context"
	"maps"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/kube/retry"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/kubejson"
	"kpkg.dev/kpkg/internal/pause"
)

// watchDuration is how long one watch lasts, before the objects are listed again.
const watchDuration = 30 * time.Second

// Follow calls update with all matching objects, by name, at first and after
// each change, until ctx ends or a list fails. A dropped watch starts afresh.
func (c *Cluster) Follow(ctx context.Context, q cluster.Query, update func(map[string]*object.Object)) error {
	for {
		listed, version, err := c.listObjects(ctx, q)
		if err != nil {
			return err
		}
		objects := make(map[string]*object.Object, len(listed))
		for _, obj := range listed {
			objects[obj.GetName()] = obj
		}
		update(maps.Clone(objects))
		c.watch(ctx, q, version, func(change watch.EventType, obj *object.Object) {
			objects[obj.GetName()] = obj
			if change == watch.Deleted {
				delete(objects, obj.GetName())
			}
			update(maps.Clone(objects))
		})
		if err := pause.Sleep(ctx, 300*time.Millisecond); err != nil {
			return err
		}
	}
}

// byName returns the field selector for one object.
func byName(name string) string { return fields.OneTermEqualSelector("metadata.name", name).String() }

// lastState returns the state in which an object was deleted, some time after it had a resource version.
// It returns nil if the server's history doesn't go back that far.
func (c *Cluster) lastState(ctx context.Context, target object.Target, version string) (last *object.Object) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	query := cluster.Query{Resource: target.Resource, Namespace: target.Namespace, Fields: byName(target.Name)}
	// A stream may just have been dropped.
	for attempt := 0; attempt < 3 && ctx.Err() == nil; attempt++ {
		c.watch(ctx, query, version, func(change watch.EventType, obj *object.Object) {
			if change == watch.Deleted && last == nil {
				last = obj
				cancel()
			}
		})
	}
	return last
}

// watch returns when the stream ends, for whatever reason: the next list shows any lasting fault.
func (c *Cluster) watch(ctx context.Context, q cluster.Query, version string, changed func(watch.EventType, *object.Object)) {
	// The server ends the watch in time, unless the stream has died without a sign.
	ctx, cancel := context.WithTimeout(retry.Streamed(ctx), watchDuration+5*time.Second)
	defer cancel()
	seconds := strconv.Itoa(int(watchDuration / time.Second))
	stream, err := c.query(q).Param("watch", "true").Param("resourceVersion", version).Param("timeoutSeconds", seconds).Stream(ctx)
	if err != nil {
		return
	}
	defer func() { _ = stream.Close() }()
	for events := kubejson.NewStream(stream); ; {
		event, err := events.Next()
		change, _ := event["type"].(string)
		fields, isObject := event["object"].(map[string]any)
		if err != nil || watch.EventType(change) == watch.Error || !isObject {
			return
		}
		changed(watch.EventType(change), &object.Object{Object: fields})
	}
}
