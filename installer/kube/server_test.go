package kube

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"kpkg.dev/kpkg/installer/kube/retry"
	"kpkg.dev/kpkg/internal/pause"
)

const outageLength = 30 * time.Second

type outage string

const (
	refused     outage = "refused"
	reset       outage = "reset"
	blackHole   outage = "black hole"
	badGateway  outage = "502"
	unavailable outage = "503"
)

// fakeServer is an API server behind a load balancer. It is reached through pipes, so that it runs on synctest's clock.
type fakeServer struct {
	*http.ServeMux
	accepted chan net.Conn
	closed   chan struct{}

	mu        sync.Mutex
	outage    outage
	conns     []net.Conn
	dialDelay time.Duration
}

// connect returns a server, and a connection that has already had an answer from it.
func connect(t *testing.T) (*fakeServer, *Cluster) {
	s := &fakeServer{ServeMux: http.NewServeMux(), accepted: make(chan net.Conn), closed: make(chan struct{})}
	s.reply("/version", `{"gitVersion": "v1.34.0"}`)
	server := &http.Server{Handler: http.HandlerFunc(s.serve), ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(s) }()
	t.Cleanup(func() { _ = server.Close() })
	c, err := Connect(&rest.Config{Host: "http://api.invalid", Dial: s.dial, Proxy: func(*http.Request) (*url.URL, error) { return nil, nil }})
	must(t, err)
	must(t, c.awaitServer(t.Context()))
	return s, c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eachOutage(t *testing.T, test func(*testing.T, outage)) {
	for _, kind := range []outage{refused, reset, blackHole, badGateway, unavailable} {
		t.Run(string(kind), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, kind) }) })
	}
}

func (s *fakeServer) reply(pattern, body string) {
	s.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
}

// goDown begins an outage. All but a black hole break the open connections.
func (s *fakeServer) goDown(kind outage, length time.Duration) {
	s.mu.Lock()
	s.outage = kind
	s.mu.Unlock()
	if kind != blackHole {
		s.dropConnections()
	}
	time.AfterFunc(length, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.outage = ""
	})
}

func (s *fakeServer) dropConnections() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		_ = conn.Close()
	}
	s.conns = nil
}

func (s *fakeServer) serve(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	s.mu.Lock()
	current := s.outage
	s.mu.Unlock()
	switch current {
	case refused, reset:
		panic(http.ErrAbortHandler)
	case blackHole:
		<-r.Context().Done()
	case badGateway:
		http.Error(w, "bad gateway", http.StatusBadGateway)
	case unavailable:
		http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
	default:
		w.Header().Set(retry.AuditHeader, "1")
		w.Header().Set("Content-Type", "application/json")
		s.ServeHTTP(w, r)
	}
}

func (s *fakeServer) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	s.mu.Lock()
	current, delay := s.outage, s.dialDelay
	s.mu.Unlock()
	if current == refused {
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	}
	if err := pause.Sleep(ctx, delay); err != nil {
		return nil, err
	}
	client, server := net.Pipe()
	s.mu.Lock()
	s.conns = append(s.conns, server)
	s.mu.Unlock()
	select {
	case s.accepted <- server:
		return client, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *fakeServer) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *fakeServer) Close() error {
	close(s.closed)
	return nil
}

func (s *fakeServer) Addr() net.Addr { return &net.TCPAddr{} }
