package agent

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// serveHealth answers /healthz for as long as the agent runs, /readyz while it is watching, and /metrics.
func (a *agent) serveHealth(ctx context.Context) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch now := a.gauges(); {
		case now.starting:
			http.Error(w, "still checking the instances", http.StatusServiceUnavailable)
		case now.watchFailing:
			http.Error(w, "a watch is failing", http.StatusServiceUnavailable)
		default:
			_, _ = io.WriteString(w, "ok\n")
		}
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", metricsContentType)
		_, _ = io.WriteString(w, exposition(&a.counters, a.gauges()))
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(a.Health); !errors.Is(err, http.ErrServerClosed) {
		a.Log("the health endpoint has stopped: " + err.Error())
	}
}
