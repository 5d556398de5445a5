//go:build unix

package kube

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/pause"
)

// numberedToken is the status of a plugin whose token is the number of its run.
const numberedToken = `status='"token": "'$(grep -c '' "$0")'"'`

// withPlugin connects through an exec plugin that runs a script, which is to set $status. runs counts its runs.
func withPlugin(t *testing.T, script string, accepts func(*http.Request) bool) (client *Cluster, runs func() int) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !accepts(r) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, podJSON)
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	log := filepath.Join(t.TempDir(), "runs")
	script = `echo >>"$0"; ` + script + `; printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {%s}}' "$status"`
	client, err := Connect(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}, ExecProvider: &api.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: api.NeverExecInteractiveMode, Command: "sh", Args: []string{"-c", script, log},
	}})
	must(t, err)
	return client, func() int {
		lines, _ := os.ReadFile(log) // there is none before the first run
		return len(lines)
	}
}

// getMany sends requests side by side and one after another, and returns the last error.
func getMany(ctx context.Context, client *Cluster) (err error) {
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() { _, _ = client.Get(ctx, object.Pods, "shop", "web") })
	}
	group.Wait()
	for range 3 {
		_, err = client.Get(ctx, object.Pods, "shop", "web")
	}
	return err
}

func anyone(*http.Request) bool { return true }

func TestATokenThatIsRejectedIsRenewedOnce(t *testing.T) {
	var valid atomic.Value
	client, runs := withPlugin(t, numberedToken, func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+valid.Load().(string) })
	for i, token := range []string{"1", "2", "3"} {
		valid.Store(token)
		if err := getMany(t.Context(), client); err != nil || runs() != i+1 {
			t.Fatalf("after %d runs, with token %s valid: %v", runs(), token, err)
		}
	}
	valid.Store("none")
	if err := getMany(t.Context(), client); !apierrors.IsUnauthorized(err) || runs() != 4 {
		t.Errorf("after %d runs, with no token valid: %v", runs(), err)
	}
}

func TestAPluginIsNotRunForEachRequest(t *testing.T) {
	client, runs := withPlugin(t, "exit 1", anyone)
	err := getMany(t.Context(), client)
	if _, failed := errors.AsType[*cluster.LoginError](err); !failed || runs() != 1 {
		t.Errorf("a plugin that fails has run %d times, and gives %v", runs(), err)
	}
	// As on a machine whose clock is ahead. It runs for the token, and for the certificate that it might have.
	client, runs = withPlugin(t, `status='"token": "t", "expirationTimestamp": "2001-01-01T00:00:00Z"'`, anyone)
	if err := getMany(t.Context(), client); err != nil || runs() > 2 {
		t.Errorf("a plugin whose token has expired has run %d times, and gives %v", runs(), err)
	}
}

func TestALoginCountsAgainstNoTimeoutAndCanBeCancelled(t *testing.T) {
	client, _ := withPlugin(t, "sleep 2; "+numberedToken, anyone)
	command := pause.NewContext(t.Context(), nil)
	cancelled, cancel := context.WithTimeout(command, 10*time.Millisecond)
	defer cancel()
	began := time.Now()
	if _, err := client.Get(cancelled, object.Pods, "shop", "web"); err == nil || time.Since(began) >= 2*time.Second {
		t.Errorf("after %s a cancelled request gives %v", time.Since(began), err)
	}
	waiting, stop := cluster.WithTimeout(command, time.Second)
	defer stop()
	_, err := client.Get(waiting, object.Pods, "shop", "web")
	must(t, err)
}

func TestAPluginMayGiveACertificate(t *testing.T) {
	chain, key, err := cert.GenerateSelfSignedCertKey("ann", nil, nil)
	must(t, err)
	status, err := json.Marshal(map[string]string{"clientCertificateData": string(chain), "clientKeyData": string(key)})
	must(t, err)
	client, runs := withPlugin(t, "status='"+strings.Trim(string(status), "{}")+"'", func(r *http.Request) bool { return len(r.TLS.PeerCertificates) > 0 })
	if err := getMany(t.Context(), client); err != nil || runs() != 1 {
		t.Errorf("after %d runs: %v", runs(), err)
	}
}
