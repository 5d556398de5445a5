package kube

import (
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"kpkg.dev/kpkg/installer/cluster"
)

func TestTheProxysOwnFailureIsNotTheApps(t *testing.T) {
	unavailable := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusServiceUnavailable)
			_, _ = io.WriteString(w, body)
		}
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		noRoute bool
	}{
		"the app's 503":   {unavailable("starting"), false},
		"the proxy's 503": {unavailable(`{"kind": "Status", "status": "Failure", "message": "error trying to reach service: EOF"}`), true},
		"a reset":         {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, true},
	} {
		for _, method := range []string{"GET", "HEAD", "POST"} {
			t.Run(name+" to "+method, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					server, client := connect(t)
					server.HandleFunc(servicePath, c.handler)
					began := time.Now()
					output, err := callService(t.Context(), client, method)
					_, noRoute := errors.AsType[*cluster.NoRouteError](err)
					answered := output.Code == http.StatusServiceUnavailable
					if noRoute != c.noRoute || answered == c.noRoute || time.Since(began) > time.Second {
						t.Errorf("after %s it gives %d, %v", time.Since(began), output.Code, err)
					}
				})
			})
		}
	}
}
