package cluster

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/object"
)

type commandKey struct{}

// WithSiblings returns the context for work that runs side by side, and the function that cancels it when one part fails.
// That cancellation stops programs and waits, but not a write that [Shield] protects.
func WithSiblings(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	return context.WithCancelCause(context.WithValue(ctx, commandKey{}, ctx))
}

// Shield returns the context for one write. Once that has begun, only the end of the whole command cancels it.
// A write that a sibling's failure cut off might land or not, and unwinding has to know which.
func Shield(ctx context.Context) (context.Context, func()) {
	command, ok := ctx.Value(commandKey{}).(context.Context)
	if !ok || ctx.Err() != nil {
		return ctx, func() {}
	}
	shielded, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(command, func() { cancel(context.Cause(command)) })
	return shielded, func() {
		stop()
		cancel(nil)
	}
}

// ShieldWrites returns a writer that calls [Shield] for each of its writes.
func ShieldWrites(writer Writer) Writer { return shieldedWriter{writer} }

type shieldedWriter struct{ Writer }

func (w shieldedWriter) Apply(ctx context.Context, resource object.Resource, obj *object.Object, options WriteOptions) (*object.Object, error) {
	ctx, done := Shield(ctx)
	defer done()
	return w.Writer.Apply(ctx, resource, obj, options)
}

func (w shieldedWriter) Patch(ctx context.Context, target object.Target, patchType types.PatchType, patch []byte, options WriteOptions) (*object.Object, error) {
	ctx, done := Shield(ctx)
	defer done()
	return w.Writer.Patch(ctx, target, patchType, patch, options)
}

func (w shieldedWriter) Delete(ctx context.Context, resource object.Resource, live *object.Object) error {
	ctx, done := Shield(ctx)
	defer done()
	return w.Writer.Delete(ctx, resource, live)
}

func (w shieldedWriter) Create(ctx context.Context, resource object.Resource, obj *object.Object, options WriteOptions) (*object.Object, error) {
	ctx, done := Shield(ctx)
	defer done()
	return w.Writer.Create(ctx, resource, obj, options)
}

func (w shieldedWriter) Orphan(ctx context.Context, resource object.Resource, live *object.Object) error {
	ctx, done := Shield(ctx)
	defer done()
	return w.Writer.Orphan(ctx, resource, live)
}
