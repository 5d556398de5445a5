package installertest

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"path"
	"slices"

	"github.com/Masterminds/semver/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// Resource implements [cluster.Reader].
func (c *Cluster) Resource(_ context.Context, apiVersion, kind string) (object.Resource, error) {
	return object.GuessResource(apiVersion, kind)
}

// ResourceOf implements [cluster.Reader].
func (c *Cluster) ResourceOf(ctx context.Context, id object.ID) (object.Resource, error) {
	return c.Resource(ctx, path.Join(id.Group, "v1"), id.Kind)
}

// ResourceNamed implements [cluster.Client], for the core group's kinds.
func (c *Cluster) ResourceNamed(ctx context.Context, name string) (object.Resource, error) {
	return c.Resource(ctx, "v1", name)
}

// Get implements [cluster.Reader].
func (c *Cluster) Get(ctx context.Context, resource object.Resource, namespace, name string) (*object.Object, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if resource == object.Namespaces {
		return &object.Object{Object: map[string]any{"apiVersion": "v1", "kind": resource.Kind, "metadata": map[string]any{"name": name}}}, nil
	}
	return c.contents.get(resource.ID(namespace, name)), nil
}

// List implements [cluster.Reader]. There always is a default storage class.
func (c *Cluster) List(ctx context.Context, query cluster.Query) ([]*object.Object, error) {
	selector, err := labels.Parse(query.Labels)
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, err
	}
	var objects []*object.Object
	if query.Resource == object.StorageClasses {
		class := &object.Object{}
		class.SetGroupVersionKind(query.Resource.GVK())
		class.SetName("standard")
		class.SetAnnotations(map[string]string{"storageclass.kubernetes.io/is-default-class": "true"})
		objects = append(objects, class)
	}
	for id, obj := range c.Objects() {
		if id == query.Resource.ID(cmp.Or(query.Namespace, id.Namespace), id.Name) && selector.Matches(labels.Set(obj.GetLabels())) {
			objects = append(objects, obj.DeepCopy())
		}
	}
	slices.SortFunc(objects, func(a, b *object.Object) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return objects, nil
}

// ListMetadata implements [cluster.Reader].
func (c *Cluster) ListMetadata(ctx context.Context, query cluster.Query) ([]metav1.PartialObjectMetadata, error) {
	objects, err := c.List(ctx, query)
	items := make([]metav1.PartialObjectMetadata, len(objects))
	for i, obj := range objects {
		items[i].ObjectMeta = metav1.ObjectMeta{
			Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(),
			Labels: obj.GetLabels(), Annotations: obj.GetAnnotations(), OwnerReferences: obj.GetOwnerReferences(),
		}
	}
	return items, err
}

// Lookup implements [cluster.Reader].
func (c *Cluster) Lookup(ctx context.Context, targets []object.Target, _ string) (map[object.ID]cluster.Found, error) {
	found := map[object.ID]cluster.Found{}
	for _, target := range targets {
		found[target.ID()] = cluster.Found{Object: c.contents.get(target.ID())}
	}
	return found, context.Cause(ctx)
}

// PodsOf implements [cluster.Reader]. Any object has one ready pod, which bears its marks.
func (c *Cluster) PodsOf(ctx context.Context, workload *object.Object) ([]corev1.Pod, error) {
	return []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Namespace: workload.GetNamespace(), Name: workload.GetName(), Annotations: workload.GetAnnotations()},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}}, context.Cause(ctx)
}

// The rest of [cluster.Client] has fixed answers.

func (*Cluster) APIs(context.Context) ([]string, error)               { return []string{"v1"}, nil }
func (*Cluster) Deletable(context.Context) ([]object.Resource, error) { return object.BuiltIn, nil }
func (*Cluster) Version(context.Context) (*semver.Version, error) {
	return semver.New(1, 34, 0, "", ""), nil
}
func (*Cluster) Capabilities(context.Context) (rendering.Capabilities, error) {
	return rendering.Capabilities{Version: "v1.34.0", APIs: []string{"v1"}}, nil
}

func (*Cluster) StorageVersionHash(context.Context, object.Resource) (string, error) { return "", nil }

func (*Cluster) IsGKE(context.Context) (bool, error)                       { return false, nil }
func (*Cluster) CreateNamespace(context.Context, string) error             { return nil }
func (*Cluster) User(context.Context) string                               { return "tester" }
func (*Cluster) PrefetchPermissions(context.Context, string)               {}
func (*Cluster) Diagnose(context.Context, *object.Object) *cluster.Problem { return nil }

func (*Cluster) MissingPermissions(context.Context, []object.Permission) ([]object.Permission, error) {
	return nil, nil
}

func (*Cluster) Await(ctx context.Context, _ []cluster.Wait, _ string, _ func(cluster.Problem)) error {
	return context.Cause(ctx)
}

func (*Cluster) StreamLogs(context.Context, *object.Object, func(string)) func() error {
	return func() error { return nil }
}

func (*Cluster) HTTP(ctx context.Context, _ string, _ protocol.HTTP) (protocol.Output, error) {
	return protocol.Output{Code: http.StatusOK}, context.Cause(ctx)
}

// Forward implements [cluster.Workloads].
func (c *Cluster) Forward(ctx context.Context, pod *corev1.Pod, _ int32, call protocol.HTTP) (protocol.Output, error) {
	return c.HTTP(ctx, pod.Namespace, call)
}

// ProbeKubelet implements [cluster.Workloads].
func (*Cluster) ProbeKubelet(ctx context.Context, _ *corev1.Pod) error { return context.Cause(ctx) }

// Dial implements [cluster.Workloads]. Its pods have no ports to connect to.
func (c *Cluster) Dial(context.Context, *corev1.Pod, int32) (net.Conn, error) {
	return nil, net.ErrClosed
}
