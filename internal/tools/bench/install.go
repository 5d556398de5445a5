package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// install is the work of installing apps. kpkg takes them all in one command,
// and Helm and kubectl take one after the other.
type install struct {
	apps []app
	// uses is how many rows install them, each in a fresh namespace. A further row repeats the last install, unchanged.
	uses int
	// wait is for the Deployments to be ready.
	wait bool
	// only, if set, lists the tools that take part.
	only []tool

	// again is set for the run that repeats an install.
	again bool
}

func (w install) stage(ctx context.Context, b *bench) (staged, error) {
	objects, err := b.publish(ctx, w.apps...)
	if err != nil {
		return staged{}, err
	}
	takingPart := tools
	if w.only != nil {
		takingPart = w.only
	}
	return staged{tools: takingPart, prepare: func(ctx context.Context, t *trial) (task, error) {
		namespaces, err := b.newNamespaces(ctx, w.uses)
		return task{
			timed: func(row int) error {
				this := w
				this.again = row >= w.uses
				return this.run(ctx, t, namespaces[min(row, w.uses-1)], objects)
			},
			finish: func() error {
				return each(namespaces, func(namespace string) error {
					return errors.Join(w.check(ctx, b.api, namespace, objects), b.clear(ctx, namespace, objects))
				})
			},
		}, err
	}}, nil
}

func (w install) run(ctx context.Context, t *trial, namespace string, objects []object) error {
	if t.tool == floor {
		return t.bare(func(a *api) error { return w.bare(ctx, a, namespace, objects) })
	}
	for _, args := range w.commands(t) {
		if _, err := t.command(ctx, append(args, "--namespace", namespace)...); err != nil {
			return err
		}
	}
	return nil
}

func (w install) commands(t *trial) (commands [][]string) {
	if t.tool == kpkg {
		args := []string{"install", "-y", fmt.Sprint("--no-wait=", !w.wait)}
		for _, a := range w.apps {
			args = append(args, t.packages()+"/"+a.name+"@"+appVersion)
			if a.maps > 0 {
				args = append(args, "--set", fmt.Sprint("maps=", a.maps))
			}
		}
		return [][]string{args}
	}
	for _, a := range w.apps {
		if t.tool == kubectl {
			commands = append(commands, []string{"apply", "--server-side", "-f", t.manifest(a)})
			if w.wait {
				commands = append(commands, []string{"rollout", "status", "deployment/" + a.name})
			}
			continue
		}
		args := []string{"install", a.name, t.charts() + "/" + a.name, "--version", appVersion, "--plain-http"}
		if w.again {
			args[0] = "upgrade"
		}
		if w.wait {
			args = append(args, "--wait")
		}
		commands = append(commands, args)
	}
	return commands
}

func collections(namespace string, objects []object) []string {
	var all []string
	for _, o := range objects {
		all = append(all, o.collection(namespace))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func deployments(objects []object) []object {
	return slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return o.GetKind() != "Deployment" })
}

// bare applies each object or, where nothing has changed, lists each kind.
func (w install) bare(ctx context.Context, a *api, namespace string, objects []object) error {
	if w.again {
		return each(collections(namespace, objects), func(path string) error { return a.do(ctx, http.MethodGet, path, nil, nil, nil) })
	}
	if err := each(objects, func(o object) error { return a.apply(ctx, o.path(namespace), o.json) }); err != nil || !w.wait {
		return err
	}
	return each(deployments(objects), func(o object) error {
		watch := o.collection(namespace) + "?watch=true&fieldSelector=metadata.name=" + o.GetName()
		return a.do(ctx, http.MethodGet, watch, nil, nil, func(events *json.Decoder) error {
			var event struct{ Object appsv1.Deployment }
			for event.Object.Status.ReadyReplicas == 0 {
				if err := events.Decode(&event); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// check wants every object to be in the cluster with every field that was asked for.
func (w install) check(ctx context.Context, a *api, namespace string, objects []object) error {
	live, err := a.listKinds(ctx, namespace, objects)
	if err != nil {
		return err
	}
	return w.compare(objects, live)
}

// listKinds returns all that a namespace has of the objects' kinds.
func (a *api) listKinds(ctx context.Context, namespace string, objects []object) (live []unstructured.Unstructured, err error) {
	for _, path := range collections(namespace, objects) {
		var list unstructured.UnstructuredList
		if err := a.get(ctx, path, &list); err != nil {
			return nil, err
		}
		live = append(live, list.Items...)
	}
	return live, nil
}

func idOf(o unstructured.Unstructured) string { return o.GetKind() + "/" + o.GetName() }

func byID(objects []unstructured.Unstructured) map[string]unstructured.Unstructured {
	found := map[string]unstructured.Unstructured{}
	for _, o := range objects {
		found[idOf(o)] = o
	}
	return found
}

func (w install) compare(objects []object, live []unstructured.Unstructured) error {
	found := byID(live)
	for _, o := range objects {
		id := idOf(o.Unstructured)
		got, there := found[id]
		ready, _, _ := unstructured.NestedInt64(got.Object, "status", "readyReplicas")
		switch {
		case !there:
			return errors.New("it didn't make " + id)
		case !equality.Semantic.DeepDerivative(o.Object, got.Object):
			return fmt.Errorf("its %s is not the one that the others make:\n got %v\nwant %v", id, got.Object, o.Object)
		case w.wait && o.GetKind() == "Deployment" && ready == 0:
			return fmt.Errorf("it ended before %s was ready", id)
		}
	}
	return nil
}

// clear deletes a run's objects and records. The namespace stays until the end,
// as its controller would delete it in the midst of the next run.
func (b *bench) clear(ctx context.Context, namespace string, objects []object) error {
	paths := func(objects []object) (paths []string) {
		for _, o := range objects {
			paths = append(paths, o.path(namespace))
		}
		return paths
	}
	// The pods go first: one that has lost its ConfigMap is slow to end.
	if err := b.api.deleteAll(ctx, paths(deployments(objects))); err != nil {
		return err
	}
	if err := b.api.endPods(ctx, namespace); err != nil {
		return err
	}
	return b.api.deleteAll(ctx, append(paths(objects), secrets(namespace)))
}

func secrets(namespace string) string { return "/api/v1/namespaces/" + namespace + "/secrets" }
