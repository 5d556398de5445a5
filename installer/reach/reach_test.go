package reach

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
)

type route func(context.Context) (protocol.Output, error)

func answers(code int, after time.Duration) route {
	return func(ctx context.Context) (protocol.Output, error) {
		select {
		case <-ctx.Done():
			return protocol.Output{}, context.Cause(ctx)
		case <-time.After(after):
			return protocol.Output{Code: code}, nil
		}
	}
}

func fails(failure cluster.NoRouteError) route {
	return func(context.Context) (protocol.Output, error) { return protocol.Output{}, &failure }
}

type routes struct {
	proxy, forward     route
	proxied, forwarded atomic.Int32
}

func (r *routes) HTTP(ctx context.Context, _ string, _ protocol.HTTP) (protocol.Output, error) {
	r.proxied.Add(1)
	return r.proxy(ctx)
}

func (r *routes) Forward(ctx context.Context, _ *corev1.Pod, _ int32, _ protocol.HTTP) (protocol.Output, error) {
	r.forwarded.Add(1)
	return r.forward(ctx)
}

func newRouter(client Client, probed bool, warn func(string)) *Router {
	container := corev1.Container{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}}
	if probed {
		container.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromString("http")}}}
	}
	endpoint := Endpoint{Pod: &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}, Port: 8080}
	return &Router{Client: client, Warn: warn, Find: func(context.Context, string, protocol.HTTP) (Endpoint, error) { return endpoint, nil }}
}

func TestSend(t *testing.T) {
	const noRoute, timedOut = -1, -2
	var (
		ok, hangs = answers(200, 0), answers(200, time.Hour)
		blocked   = fails(cluster.NoRouteError{})
		reset     = fails(cluster.NoRouteError{MayHaveArrived: true})
		refused   = fails(cluster.NoRouteError{Symptom: cluster.Refused})
		unused    route
	)
	for name, c := range map[string]struct {
		method         string
		proxy, forward route
		probed, warns  bool
		want           int
	}{
		"the proxy works":                   {proxy: ok, forward: unused, want: 200},
		"the app's own 503":                 {proxy: answers(503, 0), forward: unused, want: 503},
		"the app's own 502":                 {proxy: answers(502, 0), forward: blocked, want: 502},
		"a 502 from the way there":          {proxy: answers(502, 0), forward: ok, want: 200},
		"the proxy is blocked":              {proxy: blocked, forward: ok, want: 200},
		"blocked, and the app is sick":      {proxy: blocked, forward: answers(503, 0), want: 503},
		"the proxy hangs":                   {proxy: hangs, forward: ok, want: 200},
		"a slow app, and only the proxy":    {proxy: answers(200, 20*time.Second), forward: blocked, want: 200},
		"the app hangs":                     {proxy: hangs, forward: hangs, want: timedOut},
		"both are blocked":                  {proxy: reset, forward: blocked, want: noRoute},
		"a hang, and no port-forward":       {proxy: hangs, forward: blocked, want: noRoute},
		"nothing listens":                   {proxy: refused, forward: refused, want: 503},
		"nothing listens behind a firewall": {proxy: hangs, forward: refused, want: 503},
		"nothing listens, by the proxy":     {proxy: refused, forward: blocked, want: 503},
		"a firewall rejects an open port":   {proxy: refused, forward: blocked, probed: true, want: noRoute},
		"not on localhost, and blocked":     {proxy: blocked, forward: refused, probed: true, want: noRoute},
		"perhaps only on localhost":         {proxy: refused, forward: ok, warns: true, want: 200},
		"no endpoints":                      {proxy: fails(cluster.NoRouteError{Symptom: cluster.NoEndpoints}), forward: blocked, want: 503},
		"a POST is forwarded":               {method: "POST", proxy: unused, forward: ok, want: 200},
		"a POST with no port-forward":       {method: "POST", proxy: ok, forward: blocked, want: 200},
		"a POST that may have arrived":      {method: "POST", proxy: unused, forward: reset, want: noRoute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				warned := false
				router := newRouter(&routes{proxy: c.proxy, forward: c.forward}, c.probed, func(string) { warned = true })
				ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
				defer cancel()
				output, err := router.Send(ctx, "shop", protocol.HTTP{Method: c.method})
				got := output.Code
				if _, ok := errors.AsType[*cluster.NoRouteError](err); ok {
					got = noRoute
				} else if errors.Is(err, context.DeadlineExceeded) {
					got = timedOut
				}
				if got != c.want || warned != c.warns {
					t.Errorf("got %d (%v, warned: %t), want %d", got, err, warned, c.want)
				}
			})
		})
	}
}

func TestADeadlineInARetryKeepsWhatWasSeen(t *testing.T) {
	for name, c := range map[string]struct {
		timeout  time.Duration
		wantCode int
		wantErr  error
	}{
		"between two requests":  {timeout: retryInterval / 2, wantCode: http.StatusServiceUnavailable},
		"early in the second":   {timeout: retryInterval + hedgeDelay/2, wantCode: http.StatusServiceUnavailable},
		"after the second hung": {timeout: 30 * time.Second, wantErr: context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := &routes{proxy: fails(cluster.NoRouteError{})}
				client.forward = func(ctx context.Context) (protocol.Output, error) {
					if client.forwarded.Load() == 1 {
						return fails(cluster.NoRouteError{Symptom: cluster.Refused})(ctx)
					}
					return answers(200, time.Hour)(ctx)
				}
				ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
				defer cancel()
				output, err := newRouter(client, false, nil).Send(ctx, "shop", protocol.HTTP{})
				if output.Code != c.wantCode || !errors.Is(err, c.wantErr) {
					t.Errorf("got %d, %v; want %d, %v", output.Code, err, c.wantCode, c.wantErr)
				}
			})
		})
	}
}

func TestABlockedProxyIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := &routes{proxy: answers(200, time.Hour), forward: answers(200, 0)}
		router, began := newRouter(client, false, nil), time.Now()
		for range 3 {
			if output, err := router.Send(t.Context(), "shop", protocol.HTTP{}); err != nil || output.Code != http.StatusOK {
				t.Fatalf("got %d, %v", output.Code, err)
			}
		}
		if took := time.Since(began); took != hedgeDelay || client.proxied.Load() != 1 || client.forwarded.Load() != 3 {
			t.Errorf("that took %s, with %d requests to the proxy", took, client.proxied.Load())
		}
	})
}

func TestTargetPort(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{}, {Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}}}}}
	service := corev1.ServiceSpec{Ports: []corev1.ServicePort{
		{Name: "web", Port: 80, TargetPort: intstr.FromString("http")},
		{Name: "admin", Port: 81, TargetPort: intstr.FromInt32(9000)},
		{Name: "same", Port: 82},
		{Name: "typo", Port: 83, TargetPort: intstr.FromString("htp")},
	}}
	for port, want := range map[string]int32{"web": 8080, "80": 8080, "admin": 9000, "same": 82, "typo": 0, "other": 0} {
		if got := TargetPort(service, port, pod); got != want {
			t.Errorf("the port %s leads to %d, not %d", port, got, want)
		}
	}
}
