package kube

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// discoveryPatience is short, because a dead aggregated API answers 503 for good.
const discoveryPatience = 4 * time.Second

type groupVersionKind = schema.GroupVersionKind

// ErrNotServed says that the cluster has no such kind.
var ErrNotServed = errors.New("the cluster doesn't serve")

// Resource says where the objects of a kind are served.
type Resource struct {
	Group, Version, Kind, Plural string
	Namespaced                   bool
}

// The resources that every supported cluster has, and that need no discovery.
var (
	Namespaces     = Resource{"", "v1", "Namespace", "namespaces", false}
	Secrets        = Resource{"", "v1", "Secret", "secrets", true}
	ConfigMaps     = Resource{"", "v1", "ConfigMap", "configmaps", true}
	Services       = Resource{"", "v1", "Service", "services", true}
	Claims         = Resource{"", "v1", "PersistentVolumeClaim", "persistentvolumeclaims", true}
	Volumes        = Resource{"", "v1", "PersistentVolume", "persistentvolumes", false}
	Pods           = Resource{"", "v1", "Pod", "pods", true}
	Events         = Resource{"", "v1", "Event", "events", true}
	Deployments    = Resource{"apps", "v1", "Deployment", "deployments", true}
	StatefulSets   = Resource{"apps", "v1", "StatefulSet", "statefulsets", true}
	Jobs           = Resource{"batch", "v1", "Job", "jobs", true}
	Autoscalers    = Resource{"autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true}
	Leases         = Resource{"coordination.k8s.io", "v1", "Lease", "leases", true}
	Ingresses      = Resource{"networking.k8s.io", "v1", "Ingress", "ingresses", true}
	IngressClasses = Resource{"networking.k8s.io", "v1", "IngressClass", "ingressclasses", false}
	StorageClasses = Resource{"storage.k8s.io", "v1", "StorageClass", "storageclasses", false}
	CRDs           = Resource{"apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", false}

	builtIn = []Resource{
		Namespaces, Secrets, ConfigMaps, Services, Claims, Volumes, Pods, Events, Deployments, StatefulSets, Jobs,
		Autoscalers, Leases, Ingresses, IngressClasses, StorageClasses, CRDs,
	}
)

// The resources that are served only where the Gateway API, or a snapshot controller, is installed.
var (
	Gateways         = Resource{"gateway.networking.k8s.io", "v1", "Gateway", "gateways", true}
	GatewayClasses   = Resource{"gateway.networking.k8s.io", "v1", "GatewayClass", "gatewayclasses", false}
	HTTPRoutes       = Resource{"gateway.networking.k8s.io", "v1", "HTTPRoute", "httproutes", true}
	GRPCRoutes       = Resource{"gateway.networking.k8s.io", "v1", "GRPCRoute", "grpcroutes", true}
	Snapshots        = Resource{"snapshot.storage.k8s.io", "v1", "VolumeSnapshot", "volumesnapshots", true}
	SnapshotContents = Resource{"snapshot.storage.k8s.io", "v1", "VolumeSnapshotContent", "volumesnapshotcontents", false}
)

// APIVersion returns the resource's group and version as objects write them.
func (r Resource) APIVersion() string { return r.gvk().GroupVersion().String() }

func (r Resource) gvk() groupVersionKind {
	return groupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
}

// ID returns the identity of one of the resource's objects.
func (r Resource) ID(namespace, name string) ID {
	if !r.Namespaced {
		namespace = ""
	}
	return ID{Group: r.Group, Kind: r.Kind, Namespace: namespace, Name: name}
}

func apiPath(group, version string) string {
	if group == "" {
		return path.Join("/api", version)
	}
	return path.Join("/apis", group, version)
}

func (r Resource) path(namespace, name string) string {
	if !r.Namespaced || namespace == "" {
		return path.Join(apiPath(r.Group, r.Version), r.Plural, name)
	}
	return path.Join(apiPath(r.Group, r.Version), "namespaces", namespace, r.Plural, name)
}

// discovered is one discovery document: a group version's resources, a group's versions, or all groups.
type discovered struct {
	mu       sync.Mutex
	document *discoveryDocument
}

type discoveryDocument struct {
	Resources []metav1.APIResource              `json:"resources"`
	Versions  []metav1.GroupVersionForDiscovery `json:"versions"`
	Groups    []metav1.APIGroup                 `json:"groups"`
}

// discover reads only the document that is asked for, so a dead API elsewhere does no harm.
func (c *Cluster) discover(ctx context.Context, path string, fresh bool) (*discoveryDocument, error) {
	c.mu.Lock()
	entry := c.discovery[path]
	if entry == nil {
		entry = &discovered{}
		c.discovery[path] = entry
	}
	c.mu.Unlock()
	entry.mu.Lock()
	defer entry.mu.Unlock()
	if entry.document == nil || fresh {
		document, err := fetch[discoveryDocument](withPatience(ctx, discoveryPatience), c.client.Get().AbsPath(path))
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("the API at %s doesn't answer: %w", path, err)
		}
		entry.document = &document
	}
	return entry.document, nil
}

// Resource finds a kind at one API version.
func (c *Cluster) Resource(ctx context.Context, apiVersion, kind string) (Resource, error) {
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	if gvk.Version == "" || CheckPathSegments(gvk.Group, gvk.Version) != nil {
		return Resource{}, fmt.Errorf("%q is not a valid apiVersion", apiVersion)
	}
	if i := slices.IndexFunc(builtIn, func(r Resource) bool { return r.gvk() == gvk }); i >= 0 {
		return builtIn[i], nil
	}
	c.mu.Lock()
	resource, ok := c.taught[gvk]
	c.mu.Unlock()
	if ok {
		return resource, nil
	}
	// A miss is looked up again: an operator may have added the kind since.
	for _, fresh := range []bool{false, true} {
		document, err := c.discover(ctx, apiPath(gvk.Group, gvk.Version), fresh)
		if err != nil {
			return Resource{}, err
		}
		for _, served := range document.Resources {
			if served.Kind == kind && !strings.Contains(served.Name, "/") {
				return Resource{gvk.Group, gvk.Version, kind, served.Name, served.Namespaced}, nil
			}
		}
	}
	return Resource{}, fmt.Errorf("%w %s at %s", ErrNotServed, kind, apiVersion)
}

// ResourceOf finds an object's kind at whichever version the server prefers.
func (c *Cluster) ResourceOf(ctx context.Context, id ID) (Resource, error) {
	if i := slices.IndexFunc(builtIn, func(r Resource) bool { return r.Group == id.Group && r.Kind == id.Kind }); i >= 0 {
		return builtIn[i], nil
	}
	if id.Group == "" {
		return c.Resource(ctx, "v1", id.Kind)
	}
	if err := CheckPathSegments(id.Group); err != nil {
		return Resource{}, err
	}
	for _, fresh := range []bool{false, true} {
		group, err := c.discover(ctx, apiPath(id.Group, ""), fresh)
		if err != nil {
			return Resource{}, err
		}
		for _, version := range group.Versions {
			if resource, err := c.Resource(ctx, version.GroupVersion, id.Kind); !errors.Is(err, ErrNotServed) {
				return resource, err
			}
		}
	}
	return Resource{}, fmt.Errorf("%w %s", ErrNotServed, KindOf(id))
}

// APIs lists the group versions that are served, or about to be.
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
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range c.taught {
		apis = append(apis, resource.APIVersion())
	}
	slices.Sort(apis)
	return slices.Compact(apis), nil
}

// ResourceNamed finds a resource as kubectl's users name it: by kind, plural or short name, with an optional ".group".
func (c *Cluster) ResourceNamed(ctx context.Context, name string) (Resource, error) {
	word, group, qualified := strings.Cut(strings.ToLower(name), ".")
	apis, err := c.APIs(ctx)
	if err != nil {
		return Resource{}, err
	}
	// Kubernetes' own groups come first, the core group before all.
	slices.SortStableFunc(apis, func(a, b string) int {
		return strings.Count(a, ".") + strings.Count(a, "/") - strings.Count(b, ".") - strings.Count(b, "/")
	})
	for _, api := range apis {
		version, err := schema.ParseGroupVersion(api)
		if err != nil || qualified && version.Group != group {
			continue
		}
		document, err := c.discover(withPatience(ctx, 0), apiPath(version.Group, version.Version), false)
		if err != nil {
			continue // a dead API must not hide the others
		}
		for _, served := range document.Resources {
			if !strings.Contains(served.Name, "/") && slices.Contains(append([]string{served.Name, strings.ToLower(served.Kind)}, served.ShortNames...), word) {
				return Resource{version.Group, version.Version, served.Kind, served.Name, served.Namespaced}, nil
			}
		}
	}
	return Resource{}, fmt.Errorf("%w %q; see `kubectl api-resources`", ErrNotServed, name)
}

// Teach makes the kinds of a CRD known before the server serves them, and returns them.
func (c *Cluster) Teach(crd *Object) []Resource {
	spec := Field[CRDSpec](crd, "spec")
	c.mu.Lock()
	defer c.mu.Unlock()
	var resources []Resource
	for _, version := range spec.Versions {
		resource := Resource{spec.Group, version.Name, spec.Names.Kind, spec.Names.Plural, spec.Scope != "Cluster"}
		// A CRD's group has a dot, so no CRD can stand in for a built-in kind of apps or batch.
		if version.Served && strings.Contains(spec.Group, ".") && CheckPathSegments(spec.Group, version.Name, spec.Names.Plural) == nil {
			c.taught[resource.gvk()] = resource
			resources = append(resources, resource)
		}
	}
	return resources
}

// CRDSpec is the part of a CustomResourceDefinition's spec that kpkg reads.
type CRDSpec struct {
	Group string `json:"group"`
	Scope string `json:"scope"`
	Names struct {
		Kind   string `json:"kind"`
		Plural string `json:"plural"`
	} `json:"names"`
	Versions []struct {
		Name   string `json:"name"`
		Served bool   `json:"served"`
		Schema struct {
			OpenAPIV3Schema CRDSchema `json:"openAPIV3Schema"`
		} `json:"schema"`
	} `json:"versions"`
}

// CRDSchema is the structure of a custom resource or of one of its fields.
type CRDSchema struct {
	Type            string               `json:"type"`
	Required        []string             `json:"required"`
	Properties      map[string]CRDSchema `json:"properties"`
	Items           *CRDSchema           `json:"items"`
	PreserveUnknown bool                 `json:"x-kubernetes-preserve-unknown-fields"`
	// AdditionalProperties is a schema or a boolean, and Default any JSON value.
	AdditionalProperties any `json:"additionalProperties"`
	Default              any `json:"default"`
}
