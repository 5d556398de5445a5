package render

import (
	"context"
	"errors"
	"path"

	"github.com/Masterminds/semver/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

var errNoCluster = errors.New("a rendering has no cluster to ask")

// emptyCluster is a [cluster.Reader] that serves every kind, and has no object.
type emptyCluster struct{}

func (emptyCluster) Resource(_ context.Context, apiVersion, kind string) (object.Resource, error) {
	return object.GuessResource(apiVersion, kind)
}

func (c emptyCluster) ResourceOf(ctx context.Context, id object.ID) (object.Resource, error) {
	return c.Resource(ctx, path.Join(id.Group, "v1"), id.Kind)
}

func (emptyCluster) APIs(context.Context) ([]string, error)               { return nil, errNoCluster }
func (emptyCluster) Deletable(context.Context) ([]object.Resource, error) { return nil, errNoCluster }
func (emptyCluster) Version(context.Context) (*semver.Version, error)     { return nil, errNoCluster }
func (emptyCluster) Capabilities(context.Context) (rendering.Capabilities, error) {
	return rendering.Capabilities{}, errNoCluster
}

func (emptyCluster) IsGKE(context.Context) (bool, error) { return false, nil }

func (emptyCluster) Get(context.Context, object.Resource, string, string) (*object.Object, error) {
	return nil, nil
}

func (emptyCluster) List(context.Context, cluster.Query) ([]*object.Object, error) { return nil, nil }

func (emptyCluster) ListMetadata(context.Context, cluster.Query) ([]metav1.PartialObjectMetadata, error) {
	return nil, nil
}

func (emptyCluster) Lookup(context.Context, []object.Target, string) (map[object.ID]cluster.Found, error) {
	return map[object.ID]cluster.Found{}, nil
}

func (emptyCluster) PodsOf(context.Context, *object.Object) ([]corev1.Pod, error) { return nil, nil }

// noSecrets is a [secret.Store] that holds none, and can't be written to.
type noSecrets struct{}

func (noSecrets) LoadGenerated(context.Context, state.Key) (*state.Generated, error) {
	return &state.Generated{Values: map[string]string{}}, nil
}

func (noSecrets) SaveGenerated(context.Context, *state.Generated) error { return errNoCluster }
func (noSecrets) DeleteGenerated(context.Context, state.Key) error      { return errNoCluster }
