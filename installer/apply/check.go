package apply

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// checkBackend ends a check that can't reach the app with a [cluster.UncheckedError].
// The program never hears of that, so it can't make a verdict of it.
type checkBackend struct{ *Backend }

// Exec implements [effects.Actor].
func (b checkBackend) Exec(ctx context.Context, target *object.Object, call protocol.Exec) (protocol.Reply, error) {
	reply, err := b.Backend.Exec(ctx, target, call)
	return reply, b.unchecked(ctx, object.IDOf(target), err)
}

// HTTP implements [effects.Actor].
func (b checkBackend) HTTP(ctx context.Context, namespace string, call protocol.HTTP) (protocol.Reply, error) {
	reply, err := b.Backend.HTTP(ctx, namespace, call)
	return reply, b.unchecked(ctx, object.Services.ID(namespace, call.Service), err)
}

// RunJob implements [effects.Actor]. A log that can't be read must not pass for an empty one.
func (b checkBackend) RunJob(ctx context.Context, job object.Item) (protocol.Reply, error) {
	reply, err := b.Backend.RunJob(ctx, job)
	if err != nil || reply.Output.Text != "" {
		return reply, b.unchecked(ctx, job.ID(), err)
	}
	err = b.probeLog(ctx, job.Target)
	_, noRoute := errors.AsType[*cluster.NoRouteError](err)
	if noRoute || apierrors.IsForbidden(err) {
		err = &cluster.UncheckedError{Target: job.ID(), Reason: "it has succeeded, but its log can't be read: " + err.Error()}
	}
	return reply, err
}

func (b checkBackend) probeLog(ctx context.Context, job object.Target) error {
	live, err := b.Get(ctx, job)
	if err != nil || live == nil {
		return err
	}
	pods, err := b.config.Client.PodsOf(ctx, live)
	if err != nil || len(pods) == 0 {
		return err
	}
	return b.config.Client.ProbeKubelet(ctx, &pods[0])
}

func (b checkBackend) unchecked(ctx context.Context, target object.ID, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if noRoute, ok := errors.AsType[*cluster.NoRouteError](err); ok {
		return &cluster.UncheckedError{Target: target, Reason: b.config.Report.Redactor.Clean(noRoute.Reason)}
	}
	return err
}
