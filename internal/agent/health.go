package agent

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// serveHealth answers /healthz for as long as the agent runs, and /readyz while it is watching.
func (a *agent) serveHealth(ctx context.Context) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		a.mu.Lock()
		starting := a.unchecked != nil
		a.mu.Unlock()
		switch {
		case starting:
			http.Error(w, "still checking the instances", http.StatusServiceUnavailable)
		case a.watches.failing():
			http.Error(w, "a watch is failing", http.StatusServiceUnavailable)
		default:
			_, _ = io.WriteString(w, "ok\n")
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(a.Health); !errors.Is(err, http.ErrServerClosed) {
		a.Log("the health endpoint has stopped: " + err.Error())
	}
}
