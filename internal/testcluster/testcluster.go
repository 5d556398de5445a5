// Package testcluster finds the cluster and the registry that tests may use.
// The script beside it starts them. It is part of kpkg and not for import.
package testcluster

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
)

// Cluster is a disposable cluster, never the user's current context.
type Cluster struct {
	// Kubeconfig and Kubectl are absolute paths.
	Kubeconfig, Kubectl string
	// Registry is the host:port of an OCI registry on loopback, for packages. Pods may not reach it.
	Registry string
}

// Find returns the cluster of KPKG_TEST_KUBECONFIG, or else the one that `make
// cluster` started. With neither, t is skipped, or fails if CI is set.
func Find(t testing.TB) Cluster {
	t.Helper()
	if kubeconfig := os.Getenv("KPKG_TEST_KUBECONFIG"); kubeconfig != "" {
		return usersOwn(t, kubeconfig)
	}
	c, err := Started()
	if err != nil {
		giveUp := t.Skipf
		if os.Getenv("CI") != "" {
			giveUp = t.Fatalf
		}
		giveUp("no test cluster is running (%v); run `make cluster`, or set KPKG_TEST_KUBECONFIG", err)
	}
	return c
}

// Started returns the cluster that `make cluster` started.
func Started() (Cluster, error) {
	run := filepath.Join(cmp.Or(os.Getenv("KPKG_CLUSTER_DIR"), "/var/tmp/kpkg-cluster"), "run")
	address, err := os.ReadFile(filepath.Join(run, "registry-address"))
	if err != nil {
		return Cluster{}, err
	}
	c := Cluster{
		Kubeconfig: filepath.Join(run, "kubeconfig"),
		Kubectl:    filepath.Join(run, "bin", "kubectl"),
		Registry:   strings.TrimSpace(string(address)),
	}
	// The files outlast a reboot.
	conn, err := net.Dial("tcp", c.Registry)
	if err != nil {
		return Cluster{}, fmt.Errorf("its registry is down: %w", err)
	}
	return c, conn.Close()
}

// usersOwn pairs the user's cluster with a registry that lives in this process as long as t.
func usersOwn(t testing.TB, kubeconfig string) Cluster {
	t.Helper()
	if _, err := os.Stat(kubeconfig); err != nil || !filepath.IsAbs(kubeconfig) {
		t.Fatalf("KPKG_TEST_KUBECONFIG must be the absolute path of a kubeconfig file, and %q is not", kubeconfig)
	}
	kubectl, err := exec.LookPath("kubectl")
	if err != nil {
		t.Fatalf("tests on your own cluster need kubectl: %v", err)
	}
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	return Cluster{Kubeconfig: kubeconfig, Kubectl: kubectl, Registry: server.Listener.Addr().String()}
}
