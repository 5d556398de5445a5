// Package effects runs programs, and is the only host that they have. It checks each effect against
// the package's permissions and the instance's scope, and hands it to a [Backend]. It imports no Kubernetes client.
package effects

import (
	"context"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/permit"
)

// Program is a package's code: WASM, native, or a Go func in a test.
type Program interface {
	// Run runs one entry point to its end. The program's own failure is in Done.Error.
	// An error from the host ends the program at once, and is returned as it is.
	Run(ctx context.Context, start protocol.Start, host Host) (protocol.Done, error)
}

// Host is what a running program talks to.
type Host interface {
	Answer(ctx context.Context, request protocol.Request) (protocol.Reply, error)
	// Log takes a line of the program's stderr.
	Log(line string)
	// Redact hides secrets. Call it before shortening any text from the program.
	Redact(text string) string
	// TranscriptKey says whether the transcript of an earlier run may stand in for the program.
	// With a key, that may be one that an earlier command has saved under it.
	TranscriptKey() (key string, allowed bool)
}

// Code is a program, with what its package may do.
type Code struct {
	Program Program
	permit.Rights
	// Images maps default images to their mirrors.
	Images map[string]string
	Charts rendering.Engine
}

// Loader finds the code of a release. Its error wraps [ErrNoPackage] if the package can't be found.
type Loader interface {
	Load(ctx context.Context, rel *instance.Release) (Code, error)
}

// Backend carries out the effects that have passed the host's checks: on paper for a plan, in the cluster for a run, or with no cluster at all.
type Backend interface {
	Reader
	Writer
	Actor
	Listener
}

// Reader shows the cluster as the backend's own writes have left it.
type Reader interface {
	Get(ctx context.Context, target object.Target) (*object.Object, error)
	List(ctx context.Context, query cluster.Query) ([]*object.Object, error)
	Lookup(ctx context.Context, targets []object.Target) (map[object.ID]cluster.Found, error)
	Facts(ctx context.Context) (protocol.Facts, error)
	Capabilities(ctx context.Context) (rendering.Capabilities, error)
	// Offline reports whether there is no cluster, so that the objects are only rendered.
	Offline() bool
	// BeforeAccess is told that the program is about to use an existing object. An error ends the program.
	BeforeAccess(access Access) error
	// Denied returns the error for a read of the program's that the server has forbidden.
	Denied(cause error) error
}

// Access is a program's use of an object that it names, or of a kind that it lists.
type Access struct {
	// Target has no name for a list.
	Target object.Target
	// Labels is a list's selector, if it has one.
	Labels string
	// What completes "the program needs to".
	What string
	// Reveals says that the program gets to see the object, and so may act on what it finds.
	Reveals bool
	// Patches says that the program patches the object, which fails if there is none.
	Patches bool
}

// Writer changes objects.
type Writer interface {
	Apply(ctx context.Context, items []object.Item) error
	// Patch changes an object, if vet accepts the result.
	Patch(ctx context.Context, live object.Live, patch protocol.Patch, vet func(after *object.Object) error) error
	// Delete deletes objects and, if wait is set, waits until they are gone.
	Delete(ctx context.Context, objects []object.Live, wait bool) error
	// MustOwn ends the pass with refusal, now or later, unless the instance has the object or applies it in this pass.
	MustOwn(ctx context.Context, id object.ID, refusal error) error
	// CallOut is told of a write that the user must have seen in the plan.
	CallOut(ctx context.Context, warning string) error
	// Milestone is told that the program is about to run a step, or to pass its point of no return. An error ends the program.
	Milestone(what string) error
	// StoreSecret is told that a generated secret has a value which isn't stored yet. Recovered is false for a new one.
	StoreSecret(ctx context.Context, name string, recovered bool) error
}

// Actor does what only a real run can.
type Actor interface {
	Await(ctx context.Context, waits []cluster.Wait) error
	RunJob(ctx context.Context, job object.Item) (protocol.Reply, error)
	Exec(ctx context.Context, target *object.Object, call protocol.Exec) (protocol.Reply, error)
	Stream(ctx context.Context, target *object.Object, call protocol.Exec, data cluster.Streams) (protocol.Reply, error)
	HTTP(ctx context.Context, namespace string, call protocol.HTTP) (protocol.Reply, error)
	// Unforeseen is told that the program needs a result which it wasn't given. It returns the error that ends the program.
	Unforeseen(what string) error
	// DependsOn is told that the program has been given a value which may be another in the real run.
	DependsOn(what string)
}

// Listener is told what the user should hear.
type Listener interface {
	// Work is something that a plan lists, and that makes a run a change even if no object differs.
	Work(text string)
	// LookedUp names something that a chart has read from the cluster.
	LookedUp(what string)
	Progress(text string)
	Warn(text string)
	Log(line string)
}
