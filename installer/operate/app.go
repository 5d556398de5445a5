// Package operate reaches an instance's running app for a user: it finds its pods and Services, reads their logs,
// chooses where a command runs, forwards a port and restarts the workloads. It is not for import.
package operate

import (
	"context"
	"io"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/internal/parallel"
)

// Client is a cluster whose pods a user can talk to.
type Client interface {
	cluster.Client
	// Follow calls update with all matching objects, by name, at first and after each change.
	Follow(ctx context.Context, query cluster.Query, update func(map[string]*object.Object)) error
	// OpenLog returns a log whose lines each start with their time and a space.
	OpenLog(ctx context.Context, pod *corev1.Pod, query cluster.LogQuery) (io.ReadCloser, error)
	// Tunnel joins a connection to a pod's port. After a [cluster.NoRouteError] the connection is still unused.
	Tunnel(ctx context.Context, pod *corev1.Pod, port int32, local net.Conn) error
}

// Operator serves one command.
type Operator struct {
	Store  *instance.Store
	Client Client
	Report event.Reporter
}

// App is an instance that is installed, wholly or in part, with what it has in the cluster.
type App struct {
	Operator
	Instance instance.Instance
	// namespaces are those in which it may have something. An empty name stands for all.
	namespaces []string
	lineage    *lineage
}

// Find reads an instance. It waits for no lock, since a stuck change is when its pods are of most interest.
func (o Operator) Find(ctx context.Context, place installed.Place, name string) (*App, error) {
	summary, err := installed.Locate(ctx, o.Store, place, name)
	if err != nil {
		return nil, err
	}
	inst, err := o.Store.Read(ctx, summary.Key())
	if err != nil {
		return nil, o.Store.Redactor.Error(err)
	}
	if !inst.Present() {
		return nil, installed.NotInstalledError(inst.Key)
	}
	return o.open(ctx, inst)
}

// open finds the live objects from which all else descends. The record only says where to look:
// an object counts if it is within the instance's reach, and bears its mark.
func (o Operator) open(ctx context.Context, inst instance.Instance) (*App, error) {
	app := &App{Operator: o, Instance: inst, namespaces: []string{inst.Namespace}, lineage: newLineage(o.Client, inst.Scope)}
	var ids []object.ID
	for _, id := range inst.RecordedIDs() {
		switch {
		case inst.MayBeCopy(id):
		case id.Namespace == inst.Namespace && !object.IsCustom(id.Group):
			// Its mark is seen when it is met. At home only a custom resource needs a look, as the user may be unable to read it.
			app.lineage.atHome.Insert(id)
		default:
			ids = append(ids, id)
		}
	}
	targets := cluster.LocateReachable(ctx, o.Client, inst.Scope, ids)
	found, err := o.Client.Lookup(ctx, targets, inst.Selector())
	if err != nil {
		return nil, err
	}
	ownsEverywhere := false
	for _, target := range targets {
		result := found[target.ID()]
		switch {
		case result.Forbidden && target.Namespace == inst.Namespace:
			app.lineage.unreadable.Insert(target.ID())
		case result.Object == nil || !inst.Owns(result.Object):
		case target.Resource.Namespaced:
			app.lineage.roots.Insert(result.Object.GetUID())
			app.namespaces = collect.Union(app.namespaces, []string{target.Namespace})
		case object.IsOperated(target.ID()):
			app.lineage.roots.Insert(result.Object.GetUID())
			ownsEverywhere = true
		}
	}
	if !ownsEverywhere {
		return app, nil
	}
	// The operator of a cluster-wide resource may make its pods in any namespace.
	missing, err := o.Client.MissingPermissions(ctx, object.Pods.Permissions("", "list"))
	if len(missing) == 0 {
		app.namespaces = []string{metav1.NamespaceAll}
	}
	return app, err
}

// Name returns the instance's name.
func (a *App) Name() string { return a.Instance.Key.Name }

// Command returns a command line for the instance, for advice. It ends with rest.
func (a *App) Command(verb string, rest ...string) string {
	return strings.Join(append([]string{"kpkg", verb, a.Name() + a.Instance.Key.NamespaceFlag()}, rest...), " ")
}

// Objects returns the live objects of a namespaced kind that are the instance's, or that a controller has made for one
// of those. The best named come first: see [App.Prominence].
func (a *App) Objects(ctx context.Context, resource object.Resource) ([]*object.Object, error) {
	var targets []object.Target
	for _, namespace := range a.namespaces {
		listed, err := a.Client.ListMetadata(ctx, cluster.Query{Resource: resource, Namespace: namespace})
		if apierrors.IsForbidden(err) && namespace == metav1.NamespaceAll {
			listed, err = a.Client.ListMetadata(ctx, cluster.Query{Resource: resource, Namespace: a.Instance.Namespace})
		}
		if err != nil {
			return nil, err
		}
		for _, item := range listed {
			target := object.Target{Resource: resource, Namespace: item.Namespace, Name: item.Name}
			_, own, err := a.lineage.trace(ctx, target.ID(), &item, namespace)
			if err != nil {
				return nil, err
			}
			if own && item.DeletionTimestamp == nil && !object.IsKpkgState(target.ID()) {
				targets = append(targets, target)
			}
		}
	}
	slices.SortFunc(targets, func(x, y object.Target) int { return a.compareNames(x.ID(), y.ID()) })
	objects := make([]*object.Object, len(targets))
	err := parallel.Each(ctx, targets, func(i int, target object.Target) (err error) {
		objects[i], err = a.Client.Get(ctx, resource, target.Namespace, target.Name)
		return err
	})
	return slices.DeleteFunc(objects, func(obj *object.Object) bool { return obj == nil }), err
}
