package object

import (
	"fmt"
	"path"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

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
	DaemonSets     = Resource{"apps", "v1", "DaemonSet", "daemonsets", true}
	CronJobs       = Resource{"batch", "v1", "CronJob", "cronjobs", true}
	Jobs           = Resource{"batch", "v1", "Job", "jobs", true}
	Autoscalers    = Resource{"autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true}
	Leases         = Resource{"coordination.k8s.io", "v1", "Lease", "leases", true}
	Ingresses      = Resource{"networking.k8s.io", "v1", "Ingress", "ingresses", true}
	IngressClasses = Resource{"networking.k8s.io", "v1", "IngressClass", "ingressclasses", false}
	StorageClasses = Resource{"storage.k8s.io", "v1", "StorageClass", "storageclasses", false}
	CRDs           = Resource{"apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", false}

	BuiltIn = []Resource{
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
func (r Resource) APIVersion() string { return r.GVK().GroupVersion().String() }

// GVK returns the resource's group, version and kind.
func (r Resource) GVK() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
}

// ID returns the identity of one of the resource's objects.
func (r Resource) ID(namespace, name string) ID {
	if !r.Namespaced {
		namespace = ""
	}
	return ID{Group: r.Group, Kind: r.Kind, Namespace: namespace, Name: name}
}

// APIPath returns the URL path of a group version.
func APIPath(group, version string) string {
	if group == "" {
		return path.Join("/api", version)
	}
	return path.Join("/apis", group, version)
}

// Path returns the URL path of an object, or of the collection if name is empty.
func (r Resource) Path(namespace, name string) string {
	if !r.Namespaced || namespace == "" {
		return path.Join(APIPath(r.Group, r.Version), r.Plural, name)
	}
	return path.Join(APIPath(r.Group, r.Version), "namespaces", namespace, r.Plural, name)
}

// Target is an object's place on the server.
type Target struct {
	Resource        Resource
	Namespace, Name string
}

// ID returns the target's identity.
func (t Target) ID() ID { return t.Resource.ID(t.Namespace, t.Name) }

// Path returns the object's URL path.
func (t Target) Path() string { return t.Resource.Path(t.Namespace, t.Name) }

// GVKOf parses an object's apiVersion and kind. It refuses what would change the meaning of a request's path.
func GVKOf(apiVersion, kind string) (schema.GroupVersionKind, error) {
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	if gvk.Version == "" || CheckPathSegments(gvk.Group, gvk.Version) != nil {
		return gvk, fmt.Errorf("%q is not a valid apiVersion", apiVersion)
	}
	return gvk, nil
}
