package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/client-go/tools/clientcmd"

	"kpkg.dev/kpkg/internal/faultproxy"
)

// apiServer returns the API server's host and port, or "" if the kubeconfig can't be read.
func (s *suite) apiServer() string {
	config, err := clientcmd.BuildConfigFromFlags("", s.cluster.Kubeconfig)
	if err != nil {
		return ""
	}
	return strings.TrimPrefix(config.Host, "https://")
}

// managed writes a kubeconfig that leads to the cluster through a proxy with some quirks. Its URL has a path, as Rancher's do.
func managed(ts *testscript.TestScript, args []string) {
	var quirks []faultproxy.Interceptor
	for _, name := range args[1:] {
		quirk := faultproxy.Quirk(name)
		if quirk == nil {
			ts.Fatalf("there is no quirk %q", name)
		}
		quirks = append(quirks, quirk)
	}
	config, err := clientcmd.BuildConfigFromFlags("", ts.Getenv("KUBECONFIG"))
	ts.Check(err)
	proxy, err := faultproxy.Start(config, faultproxy.Options{Intercept: faultproxy.Chain(quirks...), PathPrefix: "/k8s/clusters/c-test"})
	ts.Check(err)
	ts.Defer(proxy.Close)
	ts.Check(proxy.WriteKubeconfig(ts.MkAbs(args[0]), ts.Getenv("NS")))
}

// serveOIDC starts an issuer that takes the refresh token "first" for the ID token in a file, and the refresh token "second".
func serveOIDC(ts *testscript.TestScript, args []string) {
	idToken := strings.TrimSpace(ts.ReadFile(args[1]))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := map[string]string{"token_endpoint": "http://" + r.Host + "/token"}
		if r.URL.Path == "/token" {
			if r.FormValue("refresh_token") != "first" {
				http.Error(w, "invalid_grant", http.StatusBadRequest)
				return
			}
			reply = map[string]string{"access_token": "unused", "id_token": idToken, "refresh_token": "second"}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(reply) // the client reports a failure
	}))
	ts.Defer(server.Close)
	ts.Setenv(args[0], server.URL)
}
