package operate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/reach"
	"kpkg.dev/kpkg/internal/pause"
)

const (
	// Loopback is the only address on which a forwarded port is offered.
	Loopback = "127.0.0.1"
	// replacementTime is how long a connection waits for a ready pod.
	replacementTime = time.Minute
	retryInterval   = 500 * time.Millisecond
)

// ListenNear listens on the loopback address: on the port of a Service's number if that is free, and else on any.
// A privileged number is raised by 8000, so that 80 gives 8080.
func ListenNear(port int32) (net.Listener, error) {
	if port < 1024 {
		port += 8000
	}
	listener, err := Listen(uint16(port))
	if err != nil {
		return Listen(0)
	}
	return listener, nil
}

// Listen listens on the loopback address. Port 0 stands for any that is free.
func Listen(port uint16) (net.Listener, error) {
	return net.Listen("tcp4", net.JoinHostPort(Loopback, strconv.Itoa(int(port))))
}

// Forwarder carries connections to the instance's pods behind a Service.
type Forwarder struct {
	app  *App
	port Port
	// pod, if set, names the pods to use, which then need only be running.
	pod string

	mu sync.Mutex
	// current is kept for as long as it serves, since an app may hold a session in memory.
	current string
}

// NewForwarder checks that the user may forward the port, and warns if no pod serves it now. pod is as in [Choice].
func (a *App) NewForwarder(ctx context.Context, port Port, pod string) (*Forwarder, error) {
	permission := object.Permission{Verb: "create", Resource: object.Pods.Plural, Subresource: "portforward", Namespace: port.Service.Namespace}
	missing, err := a.Client.MissingPermissions(ctx, []object.Permission{permission})
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("you may not forward ports in namespace %s\nAsk for the permission to create %s there", permission.Namespace, permission.Object())
	}
	if pod != "" {
		pods, err := a.Pods(ctx)
		if err != nil {
			return nil, err
		}
		if _, err := a.choose(ctx, pods, Choice{Pod: pod}); err != nil {
			return nil, err
		}
	}
	f := &Forwarder{app: a, port: port, pod: pod}
	_, err = f.endpoint(ctx)
	if noRoute, ok := errors.AsType[*cluster.NoRouteError](err); ok {
		a.Report.Warn(a.Name(), noRoute.Reason+": connections will wait for one")
		err = nil
	}
	return f, err
}

// Serve forwards the listener's connections until ctx ends, and closes it. Each finds its own pod, so a pod's replacement costs only those that were open.
func (f *Forwarder) Serve(ctx context.Context, listener net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		local, err := listener.Accept()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		go func() {
			defer func() { _ = local.Close() }()
			if err := f.carry(ctx, local); err != nil && ctx.Err() == nil {
				f.app.Report.Warn(f.app.Name(), fmt.Sprintf("a connection to %s has failed: %v", f.port, err))
			}
		}()
	}
}

func (f *Forwarder) carry(ctx context.Context, local net.Conn) error {
	for stopwatch := pause.StartStopwatch(ctx); ; {
		endpoint, err := f.endpoint(ctx)
		if err == nil {
			err = f.app.Client.Tunnel(ctx, endpoint.Pod, endpoint.Port, local)
		}
		_, noRoute := errors.AsType[*cluster.NoRouteError](err)
		if !noRoute || stopwatch.Elapsed() > replacementTime {
			return err
		}
		if err := pause.Sleep(ctx, retryInterval); err != nil {
			return err
		}
	}
}

// endpoint reads the Service anew, as an upgrade may change where it leads. A port-forward reaches
// what listens only on localhost, so it goes to none but the instance's pods, whatever the selector matches.
func (f *Forwarder) endpoint(ctx context.Context) (reach.Endpoint, error) {
	var none reach.Endpoint
	namespace, name := f.port.Service.Namespace, f.port.Service.Name
	noPod := &cluster.NoRouteError{Reason: "no ready pod serves Service/" + name}
	if f.pod != "" {
		noPod.Reason = "no running pod of " + f.pod + " serves Service/" + name
	}
	service, err := f.app.Client.Get(ctx, object.Services, namespace, name)
	if err != nil {
		return none, err
	}
	if service == nil {
		return none, noPod
	}
	spec := object.Field[corev1.ServiceSpec](service, "spec")
	pods, err := f.app.listPods(ctx, cluster.Query{Resource: object.Pods, Namespace: namespace, Labels: labels.Set(spec.Selector).String()})
	if err != nil {
		return none, err
	}
	// TCP and UDP may share a number.
	spec.Ports = slices.DeleteFunc(spec.Ports, func(p corev1.ServicePort) bool { return p.Protocol != f.port.Protocol })
	targetPort := func(pod Pod) int32 { return reach.TargetPort(spec, strconv.Itoa(int(f.port.Port)), pod.Pod) }
	pods = slices.DeleteFunc(pods, func(pod Pod) bool { return !f.serves(pod, spec) || targetPort(pod) == 0 })
	if len(pods) == 0 || len(spec.Selector) == 0 {
		return none, noPod
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	pod := pods[max(0, slices.IndexFunc(pods, func(pod Pod) bool { return pod.Name == f.current }))]
	if f.current != "" && f.current != pod.Name {
		f.app.Report.Progress(f.app.Instance.Key, "now forwarding to Pod/"+pod.Name)
	}
	f.current = pod.Name
	return reach.Endpoint{Pod: pod.Pod, Port: targetPort(pod)}, nil
}

func (f *Forwarder) serves(pod Pod, service corev1.ServiceSpec) bool {
	if pod.DeletionTimestamp != nil || !pod.isMeant(f.pod) {
		return false
	}
	if f.pod != "" || service.PublishNotReadyAddresses {
		return pod.Status.Phase == corev1.PodRunning
	}
	return object.PodReady(pod.Pod)
}
