package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	ociregistry "github.com/google/go-containerregistry/pkg/registry"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/crypto/bcrypt"
)

const (
	registryUser     = "me"
	registryPassword = "pass: w\u00f6rd"
	// proxiedHost is in no DNS, so only a proxy can reach it.
	proxiedHost = "registry.example.test"
)

var quiet = log.New(io.Discard, "", 0)

// startRegistry sets a variable to the address of a registry that lasts as long as the script.
func (s *suite) startRegistry(ts *testscript.TestScript, args []string) {
	var server *httptest.Server
	switch kind := args[1]; kind {
	case "referrers":
		server = httptest.NewServer(ociregistry.New(ociregistry.Logger(quiet), ociregistry.WithReferrersSupport(true)))
	case "basic", "token":
		server = s.distribution(ts, kind)
	default:
		ts.Fatalf("no registry of the kind %q", kind)
	}
	ts.Defer(server.Close)
	ts.Setenv(args[0], server.Listener.Addr().String())
}

// distribution runs the Distribution registry behind TLS, with its CA in KIND.crt.
func (s *suite) distribution(ts *testscript.TestScript, kind string) *httptest.Server {
	program, err := s.cluster.Distribution()
	ts.Check(err)
	// A socket's path must be short.
	dir, err := os.MkdirTemp("", "registry")
	ts.Check(err)
	ts.Defer(func() { _ = os.RemoveAll(dir) })
	socket, caFile := filepath.Join(dir, "socket"), ts.MkAbs(kind+".crt")
	issuer, err := newIssuer()
	ts.Check(err)
	ts.Check(os.WriteFile(caFile, issuer.pem(), 0o644))

	front := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "distribution"})
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }
	front.Transport, front.ErrorLog = &http.Transport{DialContext: dial}, quiet
	routes := http.NewServeMux()
	routes.Handle("/v2/", front)
	routes.Handle("/token", issuer)
	server := httptest.NewUnstartedServer(routes)
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{issuer.certificate()}}, quiet
	server.StartTLS()

	auth := fmt.Sprintf("token: {realm: %q, service: test, issuer: test, rootcertbundle: %q}", server.URL+"/token", caFile)
	if kind == "basic" {
		hash, err := bcrypt.GenerateFromPassword([]byte(registryPassword), bcrypt.MinCost)
		ts.Check(err)
		ts.Check(os.WriteFile(filepath.Join(dir, "htpasswd"), fmt.Appendf(nil, "%s:%s\n", registryUser, hash), 0o600))
		auth = fmt.Sprintf("htpasswd: {realm: test, path: %q}", filepath.Join(dir, "htpasswd"))
	}
	config := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {net: unix, addr: %q, relativeurls: true}\nauth: {%s}\n", dir, socket, auth)
	ts.Check(os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600))
	process := exec.Command(program, "serve", filepath.Join(dir, "config.yaml"))
	process.Env = []string{} // it takes every REGISTRY_* for a setting
	ts.Check(process.Start())
	ts.Defer(func() { _, _ = process.Process.Kill(), process.Wait() })
	ts.Check(retry(patience, func() error {
		_, err := os.Stat(socket)
		return err
	}))
	return server
}

// startProxy sets a variable to the address of a proxy that takes proxiedHost to a loopback address, and refuses all else.
func startProxy(ts *testscript.TestScript, args []string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != proxiedHost+":443" {
			http.Error(w, "not allowed", http.StatusForbidden)
			return
		}
		far, err := net.Dial("tcp", args[1])
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer func() { _ = far.Close() }()
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer func() { _ = near.Close() }()
		go func() { _, _ = io.Copy(near, io.MultiReader(strings.NewReader("HTTP/1.1 200 OK\r\n\r\n"), far)) }()
		_, _ = io.Copy(far, near)
	}))
	ts.Defer(server.Close)
	ts.Setenv(args[0], server.Listener.Addr().String())
}

// condition knows [own-cluster]: the cluster is the user's, with no stand-in images and none of the tools.
func condition(name string) (bool, error) {
	if name != "own-cluster" {
		return false, fmt.Errorf("unknown condition %q", name)
	}
	return os.Getenv("KPKG_TEST_KUBECONFIG") != "", nil
}
