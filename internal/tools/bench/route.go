package main

import (
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"kpkg.dev/kpkg/internal/faultproxy"
)

// A route is a way to the API server: straight, or through a proxy that notes each request.
type route struct {
	kubeconfig string
	// api is for the floor.
	api   *api
	proxy *faultproxy.Proxy

	mu       sync.Mutex
	began    time.Time
	requests []*request
}

// request holds a method and a URL. Its times include any added latency.
type request struct {
	*http.Request
	sent, took time.Duration
}

func (r request) isWrite() bool    { return faultproxy.IsWrite(r.Request) }
func (r request) isLease() bool    { return strings.Contains(r.URL.Path, "/leases") }
func (r request) isNextPage() bool { return r.URL.Query().Get("continue") != "" }

func count(requests []request, match func(request) bool) (n int) {
	for _, r := range requests {
		if match(r) {
			n++
		}
	}
	return n
}

func (b *bench) direct() *route { return &route{kubeconfig: b.cluster.Kubeconfig, api: b.api} }

func (b *bench) proxied(latency time.Duration) (*route, error) {
	r := &route{kubeconfig: filepath.Join(b.dir, "proxy.kubeconfig")}
	var err error
	r.proxy, err = faultproxy.Start(b.api.config, faultproxy.Options{
		Latency: latency,
		Intercept: func(w http.ResponseWriter, req *http.Request, server http.Handler) {
			defer r.note(req, time.Now().Add(-latency))()
			server.ServeHTTP(w, req)
		},
	})
	if err != nil {
		return nil, err
	}
	err = r.proxy.WriteKubeconfig(r.kubeconfig, "")
	if err == nil {
		r.api, err = newAPI(r.kubeconfig)
	}
	if err != nil {
		r.proxy.Close()
		return nil, err
	}
	return r, nil
}

func (r *route) note(req *http.Request, arrived time.Time) (answered func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	noted := &request{Request: &http.Request{Method: req.Method, URL: req.URL}, sent: arrived.Sub(r.began)}
	r.requests = append(r.requests, noted)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		noted.took = time.Since(arrived)
	}
}

// restart returns the requests since its last call. One that is still open has taken until now.
func (r *route) restart() []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests := make([]request, len(r.requests))
	for i, noted := range r.requests {
		if requests[i] = *noted; noted.took == 0 {
			requests[i].took = time.Since(r.began) - noted.sent
		}
	}
	r.began, r.requests = time.Now(), nil
	return requests
}
