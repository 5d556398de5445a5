// Package cluster is the Kubernetes API as the installer sees it: interfaces that package kube
// implements, and the questions that take several reads to answer. It imports no client.
package cluster

import (
	"context"
	"io"
	"net"

	"github.com/Masterminds/semver/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

// Query selects objects of one kind. An empty Namespace means all.
type Query struct {
	Resource       object.Resource
	Namespace      string
	Labels, Fields string
	// Bulk asks for large pages, for a list that is expected to have thousands of objects.
	Bulk bool
}

// Found is the result of looking for one object.
type Found struct {
	// Object is nil if there is none, or if it may not be read.
	Object    *object.Object
	Forbidden bool
}

// WriteOptions modifies a patch.
type WriteOptions struct {
	Manager string
	// Force takes fields from other managers.
	Force  bool
	DryRun bool
	// Subresource, such as "status", is for [Patcher.Patch] only.
	Subresource string
}

// Reader reads from a cluster. An object that doesn't exist is nil, and no error.
type Reader interface {
	// Resource finds a kind at one API version, and ResourceOf at the one that the server prefers.
	// Their error wraps [ErrNotServed] if there is none.
	Resource(ctx context.Context, apiVersion, kind string) (object.Resource, error)
	ResourceOf(ctx context.Context, id object.ID) (object.Resource, error)
	// APIs lists the served group versions.
	APIs(ctx context.Context) ([]string, error)
	// Capabilities returns what a chart is told of the cluster.
	Capabilities(ctx context.Context) (rendering.Capabilities, error)
	// Deletable returns every resource that holds objects.
	Deletable(ctx context.Context) ([]object.Resource, error)
	Version(ctx context.Context) (*semver.Version, error)
	IsGKE(ctx context.Context) (bool, error)

	Get(ctx context.Context, resource object.Resource, namespace, name string) (*object.Object, error)
	List(ctx context.Context, query Query) ([]*object.Object, error)
	ListMetadata(ctx context.Context, query Query) ([]metav1.PartialObjectMetadata, error)
	// Lookup reads many objects in few requests. It is fastest if they match the label selector or, with no selector, if they don't exist.
	Lookup(ctx context.Context, targets []object.Target, labels string) (map[object.ID]Found, error)
	// PodsOf returns a workload's pods, or the Pod itself, newest first.
	PodsOf(ctx context.Context, workload *object.Object) ([]corev1.Pod, error)
}

// Patcher creates and changes objects, and returns the result.
type Patcher interface {
	Apply(ctx context.Context, resource object.Resource, obj *object.Object, options WriteOptions) (*object.Object, error)
	Patch(ctx context.Context, target object.Target, patchType types.PatchType, patch []byte, options WriteOptions) (*object.Object, error)
	// Create is for what an apply can't carry.
	Create(ctx context.Context, resource object.Resource, obj *object.Object, options WriteOptions) (*object.Object, error)
}

// Writer changes a cluster.
type Writer interface {
	Patcher
	// Delete deletes the object that was read as live. One that has since taken its name is left alone.
	Delete(ctx context.Context, resource object.Resource, live *object.Object) error
	// Orphan is Delete that leaves what the object owns.
	Orphan(ctx context.Context, resource object.Resource, live *object.Object) error
	CreateNamespace(ctx context.Context, name string) error
}

// KeptStderrBytes is how much of the end of its stderr a command with [Streams] gives back.
const KeptStderrBytes = 64 << 10

// Streams is the data of a command. Either may be nil.
type Streams struct {
	// In follows the call's own Stdin.
	In io.Reader
	// Out takes all of stdout.
	Out io.Writer
}

// Workloads waits for objects, and talks to their pods.
type Workloads interface {
	Await(ctx context.Context, waits []Wait, labels string, report func(Problem)) error
	// Diagnose returns nil if it finds no reason that an object is not ready.
	Diagnose(ctx context.Context, obj *object.Object) *Problem
	StreamLogs(ctx context.Context, job *object.Object, line func(string)) (stop func() error)
	// Exec runs a command in a pod. An exit code other than zero is no error.
	// It and the methods below return a [NoRouteError] if they can't reach the pod.
	Exec(ctx context.Context, pod *corev1.Pod, call protocol.Exec) (protocol.Output, error)
	// Stream is Exec with data on stdin or stdout. It fails unless the command was seen to end, and so needs sh in the container.
	Stream(ctx context.Context, pod *corev1.Pod, call protocol.Exec, data Streams) (protocol.Output, error)
	// HTTP sends a request through the API server's Service proxy. The call must name a port.
	HTTP(ctx context.Context, namespace string, call protocol.HTTP) (protocol.Output, error)
	// Forward sends a request to a pod's port, by way of its kubelet.
	Forward(ctx context.Context, pod *corev1.Pod, port int32, call protocol.HTTP) (protocol.Output, error)
	// Dial connects to a pod's port in the same way.
	Dial(ctx context.Context, pod *corev1.Pod, port int32) (net.Conn, error)
	// ProbeKubelet asks for a byte of a pod's log, to see whether its kubelet answers.
	ProbeKubelet(ctx context.Context, pod *corev1.Pod) error
}

// Authorizer says who the user is, and what RBAC allows them.
type Authorizer interface {
	User(ctx context.Context) string
	MissingPermissions(ctx context.Context, permissions []object.Permission) ([]object.Permission, error)
	// PrefetchPermissions starts the request that the next MissingPermissions will need for a namespace.
	PrefetchPermissions(ctx context.Context, namespace string)
}

// Client is a whole connection to a cluster.
type Client interface {
	Reader
	Writer
	Workloads
	Authorizer
	// ResourceNamed finds a resource as kubectl's users name it.
	ResourceNamed(ctx context.Context, name string) (object.Resource, error)
	// StorageVersionHash stands for the version in which the server now stores a resource's objects. It is empty if that isn't served.
	StorageVersionHash(ctx context.Context, resource object.Resource) (string, error)
}

// DryRunner is a [Patcher] that can send nothing but dry runs.
type DryRunner struct{ patcher Patcher }

// DryRun limits a patcher to dry runs.
func DryRun(patcher Patcher) DryRunner { return DryRunner{patcher} }

// Apply implements [Patcher].
func (d DryRunner) Apply(ctx context.Context, resource object.Resource, obj *object.Object, options WriteOptions) (*object.Object, error) {
	options.DryRun = true
	return d.patcher.Apply(ctx, resource, obj, options)
}

// Patch implements [Patcher].
func (d DryRunner) Patch(ctx context.Context, target object.Target, patchType types.PatchType, patch []byte, options WriteOptions) (*object.Object, error) {
	options.DryRun = true
	return d.patcher.Patch(ctx, target, patchType, patch, options)
}

// Create implements [Patcher].
func (d DryRunner) Create(ctx context.Context, resource object.Resource, obj *object.Object, options WriteOptions) (*object.Object, error) {
	options.DryRun = true
	return d.patcher.Create(ctx, resource, obj, options)
}
