package inspect

import (
	"context"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/object"
)

// dryBackend reads the cluster as it is, and does nothing else. Unlike a plan's backend it checks nothing, and needs no right to write.
type dryBackend struct {
	effects.Reader
	// calls describes the effects that a program's output doesn't show.
	calls []string
}

func (b *dryBackend) note(call string) (protocol.Reply, error) {
	b.calls = append(b.calls, call)
	return protocol.Reply{Unknown: true}, nil
}

func (b *dryBackend) Exec(_ context.Context, _ *object.Object, call protocol.Exec) (protocol.Reply, error) {
	return b.note(encode(call))
}

func (b *dryBackend) Stream(_ context.Context, _ *object.Object, call protocol.Exec, _ cluster.Streams) (protocol.Reply, error) {
	return b.note(encode(call))
}

func (b *dryBackend) HTTP(_ context.Context, _ string, call protocol.HTTP) (protocol.Reply, error) {
	return b.note(encode(call))
}

func (b *dryBackend) RunJob(_ context.Context, job object.Item) (protocol.Reply, error) {
	return b.note(string(job.Encoded))
}

func (b *dryBackend) Patch(_ context.Context, live object.Live, patch protocol.Patch, _ func(*object.Object) error) error {
	b.calls = append(b.calls, "patch "+encode(live.ID())+string(patch.Patch))
	return nil
}

func (b *dryBackend) Delete(_ context.Context, objects []object.Live, _ bool) error {
	for _, live := range objects {
		b.calls = append(b.calls, "delete "+encode(live.ID()))
	}
	return nil
}

func (*dryBackend) Unforeseen(string) error { return effects.ErrUnforeseen }

func (*dryBackend) Apply(context.Context, []object.Item) error      { return nil }
func (*dryBackend) MustOwn(context.Context, object.ID, error) error { return nil }
func (*dryBackend) CallOut(context.Context, string) error           { return nil }
func (*dryBackend) Milestone(string) error                          { return nil }
func (*dryBackend) StoreSecret(context.Context, string, bool) error { return nil }
func (*dryBackend) Await(context.Context, []cluster.Wait) error     { return nil }
func (*dryBackend) DependsOn(string)                                {}
func (*dryBackend) Work(string)                                     {}
func (*dryBackend) LookedUp(string)                                 {}
func (*dryBackend) Progress(string)                                 {}
func (*dryBackend) Warn(string)                                     {}
func (*dryBackend) Log(string)                                      {}
