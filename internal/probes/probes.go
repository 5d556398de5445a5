// Package probes answers the kubelet's probes and Prometheus's scrapes, for the commands that run until they are stopped. It is not for import.
package probes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// Subject is what is probed.
type Subject interface {
	// NotReady says why it isn't ready, or nothing.
	NotReady() string
	Metrics(*Metrics)
}

// Listen opens the address of --health-address.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("can't serve the health endpoint: %w\nChoose another --health-address, as in :8080", err)
	}
	return listener, nil
}

// Serve answers /healthz, /readyz and /metrics until ctx ends. It tells log if it stops before that.
func Serve(ctx context.Context, listener net.Listener, subject Subject, log func(text string)) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if reason := subject.NotReady(); reason != "" {
			http.Error(w, reason, http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = io.WriteString(w, Exposition(subject.Metrics))
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		log("the health endpoint has stopped: " + err.Error())
	}
}
