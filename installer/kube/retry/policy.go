package retry

import (
	"context"
	"time"
)

type policyKey struct{}

// policy says how the transport treats the requests of a context.
type policy struct {
	// serverErrorBudget is for how long a 5xx from a running API server is retried. It doesn't apply to an outage.
	serverErrorBudget time.Duration
	// atMostOnce marks a request that must not be repeated if it may have arrived.
	atMostOnce bool
	// streamed hands the reply's body over as it comes. The caller deals with one that breaks off.
	streamed bool
	// proxied marks a request to a Service, which may take any time and answer with any status.
	proxied bool
}

func policyOf(ctx context.Context) policy {
	if p, ok := ctx.Value(policyKey{}).(policy); ok {
		return p
	}
	return policy{serverErrorBudget: Budget}
}

func withPolicy(ctx context.Context, change func(*policy)) context.Context {
	p := policyOf(ctx)
	change(&p)
	return context.WithValue(ctx, policyKey{}, p)
}

// WithServerErrorBudget is for requests that the API server passes on to something that may be down for good.
func WithServerErrorBudget(ctx context.Context, budget time.Duration) context.Context {
	return withPolicy(ctx, func(p *policy) { p.serverErrorBudget = min(p.serverErrorBudget, budget) })
}

// Streamed is for a request whose reply is read as it comes.
func Streamed(ctx context.Context) context.Context {
	return withPolicy(ctx, func(p *policy) { p.streamed = true })
}

// AtMostOnce is for a request that must not be repeated if it may have arrived.
func AtMostOnce(ctx context.Context) context.Context {
	return withPolicy(ctx, func(p *policy) { p.atMostOnce = true })
}

// Proxied is for a request that the API server passes on to a Service. The reply is streamed, and a 5xx may be the app's own.
func Proxied(ctx context.Context, repeatable bool) context.Context {
	return context.WithValue(ctx, policyKey{}, policy{proxied: true, streamed: true, atMostOnce: !repeatable})
}
