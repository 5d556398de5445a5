package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/kube/retry"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
)

// discoveryRetryBudget is short, because the API server answers 503 for a dead aggregated API for good.
const discoveryRetryBudget = 4 * time.Second

// discoveryQuery asks for the document at a path. Unless it must be fresh, one that was read before will do.
type discoveryQuery struct {
	path  string
	fresh bool
}

// discoveryDocument has a group version's resources, a group's versions, or all groups.
type discoveryDocument struct {
	Resources []metav1.APIResource              `json:"resources"`
	Versions  []metav1.GroupVersionForDiscovery `json:"versions"`
	Groups    []metav1.APIGroup                 `json:"groups"`
}

// discover reads only the document that is asked for, so a dead API elsewhere does no harm.
// Callers that ask at once share a request, as each member of a large transaction does.
func (c *Cluster) discover(ctx context.Context, path string, fresh bool) (*discoveryDocument, error) {
	return c.discovering.Read(ctx, discoveryQuery{path, fresh}, func() (*discoveryDocument, error) {
		c.mu.Lock()
		known := c.discovered[path]
		c.mu.Unlock()
		if known != nil && !fresh {
			return known, nil
		}
		document, err := fetch[discoveryDocument](retry.WithServerErrorBudget(ctx, discoveryRetryBudget), c.client.Get().AbsPath(path))
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("the API at %s doesn't answer: %w", path, err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.discovered[path] = &document
		return &document, nil
	})
}

// Resource finds a kind at one API version.
func (c *Cluster) Resource(ctx context.Context, apiVersion, kind string) (object.Resource, error) {
	gvk, err := object.GVKOf(apiVersion, kind)
	if err != nil {
		return object.Resource{}, err
	}
	if i := slices.IndexFunc(object.BuiltIn, func(r object.Resource) bool { return r.GVK() == gvk }); i >= 0 {
		return object.BuiltIn[i], nil
	}
	// A miss is looked up again: an operator may have added the kind since.
	for _, fresh := range []bool{false, true} {
		document, err := c.discover(ctx, object.APIPath(gvk.Group, gvk.Version), fresh)
		if err != nil {
			return object.Resource{}, err
		}
		for _, served := range document.Resources {
			if served.Kind == kind && !strings.Contains(served.Name, "/") {
				return object.Resource{Group: gvk.Group, Version: gvk.Version, Kind: kind, Plural: served.Name, Namespaced: served.Namespaced}, nil
			}
		}
	}
	return object.Resource{}, fmt.Errorf("%w %s at %s", cluster.ErrNotServed, kind, apiVersion)
}

// ResourceOf finds an object's kind at whichever version the server prefers.
func (c *Cluster) ResourceOf(ctx context.Context, id object.ID) (object.Resource, error) {
	if i := slices.IndexFunc(object.BuiltIn, func(r object.Resource) bool { return r.Group == id.Group && r.Kind == id.Kind }); i >= 0 {
		return object.BuiltIn[i], nil
	}
	if id.Group == "" {
		return c.Resource(ctx, "v1", id.Kind)
	}
	if err := object.CheckPathSegments(id.Group); err != nil {
		return object.Resource{}, err
	}
	for _, fresh := range []bool{false, true} {
		group, err := c.discover(ctx, object.APIPath(id.Group, ""), fresh)
		if err != nil {
			return object.Resource{}, err
		}
		for _, version := range group.Versions {
			if resource, err := c.Resource(ctx, version.GroupVersion, id.Kind); !errors.Is(err, cluster.ErrNotServed) {
				return resource, err
			}
		}
	}
	return object.Resource{}, fmt.Errorf("%w %s", cluster.ErrNotServed, object.KindOf(id))
}

// StorageVersionHash implements [cluster.Client].
func (c *Cluster) StorageVersionHash(ctx context.Context, resource object.Resource) (string, error) {
	document, err := c.discover(ctx, object.APIPath(resource.Group, resource.Version), true)
	if err != nil {
		return "", err
	}
	for _, served := range document.Resources {
		if served.Name == resource.Plural {
			return served.StorageVersionHash, nil
		}
	}
	return "", nil
}

// APIs lists the group versions that are served.
func (c *Cluster) APIs(ctx context.Context) ([]string, error) {
	document, err := c.discover(ctx, "/apis", true)
	if err != nil {
		return nil, err
	}
	apis := []string{"v1"}
	for _, group := range document.Groups {
		for _, version := range group.Versions {
			apis = append(apis, version.GroupVersion)
		}
	}
	slices.Sort(apis)
	return slices.Compact(apis), nil
}

// Capabilities lists the served kinds with the version. An API that doesn't answer has no kinds, as in Helm.
func (c *Cluster) Capabilities(ctx context.Context) (rendering.Capabilities, error) {
	askVersion := sync.OnceValues(func() (string, error) { return c.fullVersion(ctx) })
	go func() { _, _ = askVersion() }()
	apis, err := c.APIs(ctx)
	version, versionErr := askVersion()
	if err := cmp.Or(versionErr, err); err != nil {
		return rendering.Capabilities{}, err
	}
	kinds := make([][]string, len(apis))
	err = parallel.Each(ctx, apis, func(i int, api string) error {
		parsed, err := schema.ParseGroupVersion(api)
		if err != nil {
			return nil // no object can be of such an API
		}
		document, err := c.discover(retry.WithServerErrorBudget(ctx, 0), object.APIPath(parsed.Group, parsed.Version), false)
		if apierrors.IsServiceUnavailable(err) || apierrors.IsForbidden(err) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, served := range document.Resources {
			kinds[i] = append(kinds[i], api+"/"+served.Kind)
		}
		return nil
	})
	return rendering.Capabilities{Version: version, APIs: append(apis, slices.Concat(kinds...)...)}, err
}

// ResourceNamed finds a resource as kubectl's users name it: by kind, plural or short name, with an optional ".group".
func (c *Cluster) ResourceNamed(ctx context.Context, name string) (object.Resource, error) {
	word, group, qualified := strings.Cut(strings.ToLower(name), ".")
	apis, err := c.APIs(ctx)
	if err != nil {
		return object.Resource{}, err
	}
	// Kubernetes' own groups come first, the core group before all.
	slices.SortStableFunc(apis, func(a, b string) int {
		return strings.Count(a, ".") + strings.Count(a, "/") - strings.Count(b, ".") - strings.Count(b, "/")
	})
	for _, api := range apis {
		version, err := schema.ParseGroupVersion(api)
		otherGroup := qualified && version.Group != group
		if err != nil || otherGroup {
			continue
		}
		document, err := c.discover(retry.WithServerErrorBudget(ctx, 0), object.APIPath(version.Group, version.Version), false)
		if cluster.Interrupted(ctx, err) {
			return object.Resource{}, cmp.Or(err, context.Cause(ctx))
		}
		if err != nil {
			continue // a dead API must not hide the others
		}
		for _, served := range document.Resources {
			if !strings.Contains(served.Name, "/") && slices.Contains(append([]string{served.Name, strings.ToLower(served.Kind)}, served.ShortNames...), word) {
				return object.Resource{Group: version.Group, Version: version.Version, Kind: served.Kind, Plural: served.Name, Namespaced: served.Namespaced}, nil
			}
		}
	}
	return object.Resource{}, fmt.Errorf("%w %q; see `kubectl api-resources`", cluster.ErrNotServed, name)
}
