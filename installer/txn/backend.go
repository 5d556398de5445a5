package txn

import (
	"context"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
)

// Backend is an [effects.Backend] that can also do what a transaction does on its own account.
type Backend interface {
	effects.Backend

	// ForCheck, ForUnwind and ForRestore return backends for the same instance and journal, with other rules.
	// A check's writes are not listed in a plan. Unwinding overwrites and recreates what it must.
	// A restore only takes back this change's own writes, and so needs no approval.
	ForCheck() Backend
	ForUnwind() Backend
	ForRestore() Backend

	// Provisional reports whether what the program has made so far may differ in the real run.
	Provisional() bool
	// ApproveResult is shown all that the program has made, once it has ended.
	ApproveResult(made *object.Inventory) error
	// ApproveDeletion is shown all that pruning is about to delete.
	ApproveDeletion(objects []object.Live) error

	// AwaitHTTPS waits until a route's Certificate is issued and served, or is seen to wait for DNS.
	AwaitHTTPS(ctx context.Context, certificate object.Target) error
	// DeleteRemade deletes once more what a controller has made again since it was deleted.
	DeleteRemade(ctx context.Context, deleted []object.Live) error
	// GiveBack returns an object to an earlier state, with the field managers that it had. What others have set since stays.
	GiveBack(ctx context.Context, live object.Live, earlier *object.Object) error
	// RetireHelmRecords backs up and deletes the records of a Helm release, which come oldest first.
	RetireHelmRecords(ctx context.Context, records []*object.Object) error
	// Annotate sets an annotation of kpkg's own, which no revision has.
	Annotate(ctx context.Context, target object.Target, key, value string) error
	// Provide creates an object that the instance needs and doesn't own, unless it is there.
	Provide(ctx context.Context, wanted object.Live) error
	// Restart has anyone's workload replace its pods, unless it has done so for this mark.
	Restart(ctx context.Context, workload object.Target, mark string) error
	// SaveRenewed stores new values of generated secrets.
	SaveRenewed(ctx context.Context, renewed map[string]string) error
	// DeleteSecrets deletes the generated secrets whose names start with prefix.
	DeleteSecrets(ctx context.Context, prefix string) error
}

// Env is what the passes of one plan, or of one run, have in common.
type Env struct {
	Store    *instance.Store
	Cluster  *cluster.Kinds
	Programs effects.Loader
	Options  Options
}

// Options are the user's choices that shape a transaction.
type Options struct {
	// NoWait doesn't wait until objects are ready, and skips checks.
	NoWait bool
	// NoHooks skips uninstall, unbind, undo and check code, and a chart's hooks for a rollback or a removal.
	NoHooks bool
	// Adopt lets a chart take the place of the Helm release of its name.
	Adopt bool
	// ForceConflicts lets it overwrite a Secret that was changed by hand.
	ForceConflicts bool
	// KeepFailed leaves a failed change pending, and doesn't unwind it.
	KeepFailed bool
	// Disposable says that the caller purges whatever fails, so a failure is not unwound and comes with no advice.
	Disposable bool
	// SkipForbidden passes over unwanted objects that the user may not read.
	SkipForbidden bool
}
