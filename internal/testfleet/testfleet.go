// Package testfleet fills a real cluster with many instances, cheaply: it writes their records and objects
// itself, and starts no pod. It is for tests and benchmarks.
package testfleet

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

const (
	// Prefix starts the name of each instance.
	Prefix = "copy-"
	// Image is that of every pod.
	Image = "example.test/fleet/web:1.0"
)

// The Deployment is paused and has no replicas, and the Service has no selector, so that controllers have little to do.
// The pod names a scheduler that doesn't exist.
const (
	podSpec = `{"schedulerName":"none","containers":[{"name":"web","image":"` + Image + `","ports":[{"name":"http","containerPort":8080}],
		"envFrom":[{"configMapRef":{"name":%[1]q}}],"readinessProbe":{"httpGet":{"path":"/","port":"http"}},
		"resources":{"requests":{"cpu":"10m","memory":"32Mi"}},"securityContext":{"runAsNonRoot":true,"readOnlyRootFilesystem":true}}]}`
	deployment = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":%[1]q,"namespace":%[2]q},"spec":{"replicas":0,"paused":true,
		"selector":{"matchLabels":{"app":%[1]q}},"template":{"metadata":{"labels":{"app":%[1]q}},"spec":` + podSpec + `}}}`
	service   = `{"apiVersion":"v1","kind":"Service","metadata":{"name":%[1]q,"namespace":%[2]q},"spec":{"clusterIP":"None","ports":[{"port":80}]}}`
	configMap = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%[1]q,"namespace":%[2]q},"data":{"GREETING":"hello"}}`
	pod       = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":%[1]q,"namespace":%[2]q,
		"ownerReferences":[{"apiVersion":"apps/v1","kind":"Deployment","name":%[1]q,"uid":%[3]q}]},"spec":` + podSpec + `}`
)

// Fleet is instances that each have a Deployment, a Service, a ConfigMap, and a pod that is never scheduled. All count as healthy.
type Fleet struct {
	cluster    *kube.Cluster
	namespaces []string
	size       int
}

// New returns an empty fleet. Its namespaces must exist, with their default service accounts.
func New(config *rest.Config, namespaces []string) (*Fleet, error) {
	connection, err := kube.Connect(config)
	return &Fleet{cluster: connection, namespaces: namespaces}, err
}

// Collections returns the API paths of all that a fleet has in a namespace. Deleting them empties it faster than deleting the namespace does.
func Collections(namespace string) (paths []string) {
	for _, resource := range []object.Resource{object.Secrets, object.Pods, object.Deployments, object.Services, object.ConfigMaps} {
		paths = append(paths, resource.Path(namespace, ""))
	}
	return paths
}

// Grow adds instances until there are that many.
func (f *Fleet) Grow(ctx context.Context, size int) error {
	var keys []state.Key
	for ; f.size < size; f.size++ {
		keys = append(keys, state.Key{Namespace: f.namespaces[f.size%len(f.namespaces)], Name: fmt.Sprint(Prefix, f.size)})
	}
	return parallel.Each(ctx, keys, func(_ int, key state.Key) error { return f.install(ctx, key) })
}

func (f *Fleet) install(ctx context.Context, key state.Key) error {
	scope := object.Scope{Key: key, Namespace: key.Namespace}
	var output state.Output
	for resource, template := range map[object.Resource]string{object.Deployments: deployment, object.Services: service, object.ConfigMaps: configMap} {
		encoded := fmt.Appendf(nil, template, key.Name, key.Namespace)
		manifest, err := object.Decode(encoded)
		if err != nil {
			return err
		}
		live, err := f.cluster.Apply(ctx, resource, scope.Mark(object.Item{Manifest: manifest, Encoded: encoded}), cluster.WriteOptions{Manager: scope.Manager()})
		if err == nil && resource == object.Deployments {
			err = f.actAsController(ctx, live)
		}
		if err != nil {
			return err
		}
		output.Objects = append(output.Objects, encoded)
	}
	return f.record(ctx, key, output)
}

// actAsController gives a Deployment its pod and its status. The real controller is throttled, and would take minutes.
func (f *Fleet) actAsController(ctx context.Context, owner *object.Object) error {
	obj, err := object.Decode(fmt.Appendf(nil, pod, owner.GetName(), owner.GetNamespace(), owner.GetUID()))
	if err != nil {
		return err
	}
	if _, err := f.cluster.Create(ctx, object.Pods, obj, cluster.WriteOptions{Manager: "testfleet"}); err != nil {
		return err
	}
	target := object.Target{Resource: object.Deployments, Namespace: owner.GetNamespace(), Name: owner.GetName()}
	_, err = f.cluster.Patch(ctx, target, types.MergePatchType, []byte(`{"status":{"observedGeneration":1}}`), cluster.WriteOptions{Manager: "testfleet", Subresource: "status"})
	return err
}

func (f *Fleet) record(ctx context.Context, key state.Key, output state.Output) (err error) {
	manifest := pkgformat.Manifest{Name: "web", Version: "1.0.0", Release: 1, Scope: pkgformat.ScopeNamespace, Runtime: pkgformat.RuntimeWASM}
	record := state.NewRecord(key)
	revision := state.Revision{Number: 1, Release: state.Release{Package: manifest.Name, Version: manifest.Version, Release: manifest.Release}}
	revision.Input, err = record.AddInput(state.Input{Metadata: pkgformat.Metadata{Manifest: manifest}, Values: json.RawMessage("{}")})
	if err != nil {
		return err
	}
	revision.Output, err = record.AddOutput(output)
	if err != nil {
		return err
	}
	record.Installed, record.Reason, record.Revisions, record.LastRevision = true, state.ReasonUser, []state.Revision{revision}, 1
	return state.NewStore(f.cluster.Records()).Save(ctx, record)
}
