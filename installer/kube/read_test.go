package kube

import (
	"fmt"
	"net/http"
	"testing"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

func TestAListFollowsItsPages(t *testing.T) {
	server, client := connect(t)
	server.HandleFunc("/api/v1/namespaces/shop/secrets", func(w http.ResponseWriter, r *http.Request) {
		token := r.URL.Query().Get("continue")
		next := map[string]string{"": "b", "b": "c"}[token]
		_, _ = fmt.Fprintf(w, `{"metadata": {"resourceVersion": "7", "continue": %q}, "items": [{"metadata": {"name": "page-%s", "generation": 9007199254740993}}]}`, next, token)
	})
	objects, version, err := client.listObjects(t.Context(), cluster.Query{Resource: object.Secrets, Namespace: "shop"})
	must(t, err)
	if len(objects) != 3 || version != "7" {
		t.Fatalf("got %v at the version %q", objects, version)
	}
	if last := objects[2]; object.IDOf(last).String() != "Secret/page-c" || last.GetGeneration() != 9007199254740993 {
		t.Errorf("the last object is %v", last)
	}
}
