// Package faultproxy stands on loopback in front of an API server, to count, delay
// and break requests in tests and benchmarks. It is not for import.
package faultproxy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// Interceptor decides a request's fate. It calls server to pass the request on. Calls are concurrent.
type Interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

// Options configures a [Proxy]. With none, it only counts.
type Options struct {
	// Latency is added to every request.
	Latency   time.Duration
	Intercept Interceptor
	// PathPrefix follows the host in the proxy's URL. An interceptor sees paths without it.
	PathPrefix string
}

// Proxy acts for whoever has its kubeconfig.
type Proxy struct {
	options Options
	front   *httptest.Server
	back    *httputil.ReverseProxy
	token   string
	serving sync.WaitGroup

	mu       sync.Mutex
	requests []*http.Request
	closed   bool
	outage   Outage
	// blackHoles counts the outages of that kind so far. One swallows every request that is under way.
	blackHoles int
}

// Start serves a proxy for the server, and with the credentials, of config.
func Start(config *rest.Config, options Options) (*Proxy, error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := newTransport(config)
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0) // broken connections are the point
	p := &Proxy{options: options, token: rand.Text(), back: &httputil.ReverseProxy{
		Transport: transport, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Authorization")
		},
	}}
	p.front = httptest.NewUnstartedServer(http.StripPrefix(options.PathPrefix, http.HandlerFunc(p.serve)))
	p.front.EnableHTTP2, p.front.Config.ErrorLog = true, quiet
	p.front.StartTLS()
	return p, nil
}

// upgradingTransport sends exec and port-forward over HTTP/1, as HTTP/2 can't switch protocols.
type upgradingTransport struct{ usual, http1 http.RoundTripper }

func newTransport(config *rest.Config) (http.RoundTripper, error) {
	usual, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	http1, err := rest.TransportFor(config)
	return upgradingTransport{usual, http1}, err
}

func (t upgradingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if isUpgrade(r) {
		return t.http1.RoundTrip(r)
	}
	return t.usual.RoundTrip(r)
}

func isUpgrade(r *http.Request) bool { return r.Header.Get("Upgrade") != "" }

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+p.token {
		Refuse(w, http.StatusUnauthorized, "wrong token")
		return
	}
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		Drop()
	}
	p.requests = append(p.requests, &http.Request{Method: r.Method, URL: r.URL})
	p.serving.Add(1)
	outage, blackHoles := p.outage, p.blackHoles
	p.mu.Unlock()
	defer p.serving.Done()

	if outage != "" {
		outage.answer(w, r)
		return
	}
	reply := &swallowableReply{ResponseWriter: w, proxy: p, blackHoles: blackHoles}
	defer reply.hangIfSwallowed(r.Context())
	w = reply

	if IsWrite(r) && !isUpgrade(r) {
		// A write outlives its client, and Close waits for it: none lands after that.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
		defer cancel()
		r = r.WithContext(ctx)
	}
	time.Sleep(p.options.Latency)
	if p.options.Intercept == nil {
		p.back.ServeHTTP(w, r)
		return
	}
	p.options.Intercept(w, r, p.back)
}

// WriteKubeconfig writes a kubeconfig that leads through the proxy.
func (p *Proxy) WriteKubeconfig(path, namespace string) error {
	const name = "proxy"
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.front.Certificate().Raw})
	return clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{name: {Server: p.front.URL + p.options.PathPrefix, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*api.AuthInfo{name: {Token: p.token}},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}, path)
}

// Requests returns the method and URL of each request so far, in the order of arrival.
func (p *Proxy) Requests() []*http.Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// Count returns how many requests so far match.
func (p *Proxy) Count(match func(*http.Request) bool) int {
	return len(slices.DeleteFunc(p.Requests(), func(r *http.Request) bool { return !match(r) }))
}

// Close stops the proxy, once the writes under way have been answered.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.front.CloseClientConnections()
	p.serving.Wait()
	p.front.Close()
}

// IsWrite reports whether a request can change the cluster. Dry runs and reviews can't.
func IsWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(r.URL.Path, "reviews")
}

// Drop, in an [Interceptor], breaks off the request. It doesn't return.
func Drop() { panic(http.ErrAbortHandler) }

// Swallow passes a request on, and returns the status code of the reply, which the client doesn't get.
func Swallow(r *http.Request, server http.Handler) int {
	reply := httptest.NewRecorder()
	server.ServeHTTP(reply, r)
	return reply.Code
}

// Refuse answers with a failure in the API server's form.
func Refuse(w http.ResponseWriter, code int, format string, args ...any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(metav1.Status{ // the client may be gone
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Message: fmt.Sprintf(format, args...),
	})
}
