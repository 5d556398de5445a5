package installer

import (
	"context"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// world carries out effects that have passed the policy. The recorder does so
// on paper and the executor in the cluster; all else is the same for both.
type world interface {
	// journal changes the record, durably before it returns.
	journal(ctx context.Context, change func(*state.Record)) error

	get(ctx context.Context, target object.Target) (*object.Object, error)
	list(ctx context.Context, query cluster.Query) ([]*object.Object, error)
	lookup(ctx context.Context, targets []object.Target) (map[object.ID]cluster.Found, error)

	apply(ctx context.Context, items []item) error
	// patch changes an object, if vet accepts the result.
	patch(ctx context.Context, live liveObject, patch protocol.Patch, vet func(after *object.Object) error) error
	// delete removes objects and, if wait is set, waits until they are gone.
	delete(ctx context.Context, objects []liveObject, wait bool) error
	// giveBack returns an adopted object to an earlier state.
	giveBack(ctx context.Context, live liveObject, earlier *object.Object) error
	// retire backs up and deletes the records of a Helm release, which come oldest first.
	retire(ctx context.Context, records []*object.Object) error
	await(ctx context.Context, goals []cluster.Wait) error

	runJob(ctx context.Context, job item) (protocol.Reply, error)
	exec(ctx context.Context, target *object.Object, call protocol.Exec) (protocol.Reply, error)
	http(ctx context.Context, namespace string, call protocol.HTTP) (protocol.Reply, error)

	// observe is told that the program reads the cluster, and so may branch on what it finds.
	observe()
	// saveSecrets stores the vault's new values, and the renewed ones.
	saveSecrets(ctx context.Context, renewed map[string]string) error
	// deleteSecrets deletes the generated secrets whose names start with prefix.
	deleteSecrets(ctx context.Context, prefix string) error
	// mustOwn makes refusal the run's fate unless the instance has the object, or applies it in this run.
	mustOwn(ctx context.Context, id object.ID, refusal error) error
	// unforeseen is told that the program needs a result which only a real run has. It returns the error that ends the run.
	unforeseen(why string) error
	tell(kind news, text string)
}

// news classifies what a run tells its world.
type news int

const (
	// newsWork is work that the plan lists, and that makes a run a change.
	newsWork news = iota
	newsProgress
	newsLog
	newsWarning
)

// liveObject is an object as it was read, and its place.
type liveObject struct {
	object.Target
	object *object.Object
}
