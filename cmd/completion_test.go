package cmd

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
)

func TestCompletionGivesUpOnASilentCluster(t *testing.T) {
	var asked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		asked.Store(true)
		<-request.Context().Done()
	}))
	defer server.Close()
	t.Setenv("KPKG_HOME", t.TempDir())
	kubeconfig := filepath.Join(t.TempDir(), "config")
	config := `{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "` + server.URL + `"}}]}`
	if err := os.WriteFile(kubeconfig, []byte("---\n"+config), 0o600); err != nil {
		t.Fatal(err)
	}
	code, stdout, stderr := runMain("kubectl_complete-kpkg", "status", "--kubeconfig", kubeconfig, "")
	if code != 0 || stdout != ":4\n" || stderr != "" || !asked.Load() {
		t.Errorf("exit code %d, stdout %q, stderr %q, cluster asked: %t", code, stdout, stderr, asked.Load())
	}
}
