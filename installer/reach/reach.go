// Package reach gets a program's request to its app, through the API server's Service proxy or else
// a port-forward, and chooses the container for its commands. It is not for import.
//
// Many clusters keep the API server from pods, and a mesh may refuse it. A port-forward goes by way of the kubelet.
package reach

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/internal/pause"
)

const (
	// hedgeDelay is how long the first route may be silent before the second is tried beside it.
	// The API server itself waits 30 s for a pod that a firewall hides.
	hedgeDelay = 2 * time.Second
	// endpointRetryBudget is how long a Service may lack a listener after its pods are ready.
	endpointRetryBudget = 15 * time.Second
	retryInterval       = 500 * time.Millisecond
)

// Client is the two routes to an app. See [cluster.Workloads].
type Client interface {
	HTTP(ctx context.Context, namespace string, call protocol.HTTP) (protocol.Output, error)
	Forward(ctx context.Context, pod *corev1.Pod, port int32, call protocol.HTTP) (protocol.Output, error)
}

// Endpoint is one pod's port behind a Service.
type Endpoint struct {
	Pod  *corev1.Pod
	Port int32
}

// Router sends one instance's requests. It is safe for concurrent use.
type Router struct {
	Client Client
	// Find returns a ready endpoint that the instance owns. If there is none, its error is a [cluster.NoRouteError].
	Find func(ctx context.Context, namespace string, call protocol.HTTP) (Endpoint, error)
	Warn func(text string)

	// proxyBlocked spares later requests the wait for a proxy that has failed.
	proxyBlocked atomic.Bool
}

// result is the outcome of one route.
type result struct {
	tried  bool
	output protocol.Output
	err    error
	// probed says that the kubelet has found the port open at the pod's address.
	probed bool
}

// noRoute is nil if the route led to the app, or the run has to end.
func (r result) noRoute() *cluster.NoRouteError {
	failure, _ := errors.AsType[*cluster.NoRouteError](r.err)
	return failure
}

func (r result) isFinal() bool { return r.tried && r.noRoute() == nil }

func (r result) shows(symptom cluster.Symptom) bool {
	return r.noRoute() != nil && r.noRoute().Symptom == symptom
}

// Send returns the app's answer. A Service at which nothing listens answers 503, as it does through a proxy that works.
// If nothing can be learnt of the app, the error is a [cluster.NoRouteError].
func (r *Router) Send(ctx context.Context, namespace string, call protocol.HTTP) (protocol.Output, error) {
	var lastProxy, lastForward result
	for stopwatch := pause.StartStopwatch(ctx); ; {
		round := pause.StartStopwatch(ctx)
		proxy, forward := r.tryRoutes(ctx, namespace, call)
		// A round that the deadline cuts short at once shows nothing new. One that has lasted shows an app that hangs.
		if ctx.Err() != nil && lastForward.tried && forward.err != nil && !proxy.isFinal() && round.Elapsed() < hedgeDelay {
			return conclude(lastProxy, lastForward)
		}
		if forward.isFinal() {
			r.noteForwarded(call, proxy, forward)
			return forward.output, forward.err
		}
		if proxy.isFinal() {
			return proxy.output, proxy.err
		}
		if ctx.Err() != nil && lastForward.tried {
			return conclude(lastProxy, lastForward) // this round was cut short
		}
		lastProxy, lastForward = proxy, forward
		mayBeStarting := proxy.shows(cluster.Refused) || proxy.shows(cluster.NoEndpoints) || forward.shows(cluster.Refused) || forward.shows(cluster.NoEndpoints)
		if !mayBeStarting || stopwatch.Elapsed() > endpointRetryBudget || !mayRepeat(call, proxy) || !mayRepeat(call, forward) {
			return conclude(proxy, forward)
		}
		select {
		case <-ctx.Done():
			return conclude(proxy, forward)
		case <-time.After(retryInterval):
		}
	}
}

func mayRepeat(call protocol.HTTP, r result) bool {
	return cluster.IsRepeatable(call) || !r.tried || !r.noRoute().MayHaveArrived
}

// tryRoutes goes on until one route has a final result, or none is left.
func (r *Router) tryRoutes(ctx context.Context, namespace string, call protocol.HTTP) (proxy, forward result) {
	// Only a port-forward tells for sure that a request has not arrived, so one that can't be repeated goes that way first.
	if !cluster.IsRepeatable(call) || r.proxyBlocked.Load() {
		forward = r.viaForward(ctx, namespace, call)
		if !forward.isFinal() && mayRepeat(call, forward) {
			proxy = r.viaProxy(ctx, namespace, call)
		}
		return proxy, forward
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	proxied, forwarded := make(chan result, 1), make(chan result, 1)
	go func() { proxied <- r.viaProxy(ctx, namespace, call) }()
	// A gateway's status may be the app's own, or that of something on the way.
	proxyAnswered := func() bool { return proxy.isFinal() && !cluster.IsGatewayStatus(proxy.output.Code) }
	hedge, stop := pause.WithTimeoutCause(ctx, hedgeDelay, nil)
	defer stop()
	select {
	case proxy = <-proxied:
	case <-hedge.Done():
	}
	if proxyAnswered() {
		return proxy, forward
	}
	go func() { forwarded <- r.viaForward(ctx, namespace, call) }()
	for !proxy.tried || !forward.tried {
		select {
		case proxy = <-proxied:
		case forward = <-forwarded:
		}
		// A proxy that is still silent won't find a listener that the kubelet doesn't.
		nothingListens := forward.shows(cluster.NoEndpoints) || (forward.shows(cluster.Refused) && !forward.probed)
		if proxyAnswered() || forward.isFinal() || nothingListens {
			break
		}
	}
	return proxy, forward
}

func (r *Router) viaProxy(ctx context.Context, namespace string, call protocol.HTTP) result {
	output, err := r.Client.HTTP(ctx, namespace, call)
	if err != nil && ctx.Err() != nil {
		// An app that hangs and a firewall that drops packets look the same from here.
		err = &cluster.NoRouteError{Reason: "no answer: " + context.Cause(ctx).Error(), MayHaveArrived: true}
	}
	return result{tried: true, output: output, err: err}
}

func (r *Router) viaForward(ctx context.Context, namespace string, call protocol.HTTP) result {
	endpoint, err := r.Find(ctx, namespace, call)
	if err != nil && ctx.Err() != nil {
		err = &cluster.NoRouteError{Reason: context.Cause(ctx).Error()}
	}
	if err != nil {
		return result{tried: true, err: err}
	}
	output, err := r.Client.Forward(ctx, endpoint.Pod, endpoint.Port, call)
	return result{tried: true, output: output, err: err, probed: endpoint.isProbed()}
}

func (r *Router) noteForwarded(call protocol.HTTP, proxy, forward result) {
	if forward.err != nil || !cluster.IsRepeatable(call) || proxy.isFinal() || proxy.shows(cluster.NoEndpoints) {
		return
	}
	if !r.proxyBlocked.Swap(true) && proxy.shows(cluster.Refused) && !forward.probed {
		r.Warn("Service/" + call.Service + " answers a port-forward, and refuses the API server: see that the app doesn't listen only on localhost")
	}
}

// conclude says what two failed routes show of the app.
func conclude(proxy, forward result) (protocol.Output, error) {
	for _, route := range []result{proxy, forward} {
		// A port that passes its readiness probe is open, so whatever refuses is not the app.
		if route.shows(cluster.NoEndpoints) || (route.shows(cluster.Refused) && !forward.probed) {
			return protocol.Output{Code: http.StatusServiceUnavailable, Text: route.noRoute().Reason}, nil
		}
	}
	var reasons []string
	if proxy.tried {
		reasons = append(reasons, fmt.Sprintf("through the Service proxy: %v", proxy.err))
	}
	reasons = append(reasons, fmt.Sprintf("through a port-forward: %v", forward.err))
	return protocol.Output{}, &cluster.NoRouteError{Reason: "it can't be reached\n" + strings.Join(reasons, "\n")}
}
