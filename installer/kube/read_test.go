package kube

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/kube/retry"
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

func TestALookupOfNewObjectsListsOnlyTheirNames(t *testing.T) {
	for _, forbidden := range []bool{false, true} {
		server, client := connect(t)
		var lists, gets atomic.Int32
		server.HandleFunc("/api/v1/namespaces/shop/secrets", func(w http.ResponseWriter, r *http.Request) {
			lists.Add(1)
			if forbidden || !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadataList") {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			_, _ = fmt.Fprint(w, `{"items": [{"metadata": {"name": "3"}}, {"metadata": {"name": "other"}}]}`)
		})
		server.HandleFunc("/api/v1/namespaces/shop/secrets/{name}", func(w http.ResponseWriter, r *http.Request) {
			gets.Add(1)
			if r.PathValue("name") != "3" {
				w.WriteHeader(http.StatusNotFound)
				return
			}
			_, _ = fmt.Fprint(w, `{"metadata": {"name": "3"}}`)
		})
		var targets []object.Target
		for i := range listThreshold {
			targets = append(targets, object.Target{Resource: object.Secrets, Namespace: "shop", Name: fmt.Sprint(i)})
		}
		found, err := client.Lookup(t.Context(), targets, "")
		must(t, err)
		wantGets := map[bool]int32{false: 1, true: listThreshold}[forbidden]
		if found[targets[3].ID()].Object == nil || found[targets[4].ID()].Object != nil || lists.Load() != 1 || gets.Load() != wantGets {
			t.Errorf("if listing is forbidden: %t, found %v with %d lists and %d gets", forbidden, found, lists.Load(), gets.Load())
		}
	}
}

func TestOnlyAnImpatientReadGivesUpAndOnlyOnAnAggregatedAPI(t *testing.T) {
	const aggregated, local = `{"spec": {"service": {"namespace": "kube-system", "name": "metrics-server"}}}`, `{"spec": {}}`
	nodes := object.Resource{Group: "metrics.k8s.io", Version: "v1beta1", Kind: "NodeMetrics", Plural: "nodes"}
	for name, test := range map[string]struct {
		apiService         string
		impatient, givesUp bool
	}{
		"aggregated":        {aggregated, true, true},
		"patient":           {aggregated, false, false},
		"a custom resource": {local, true, false},
		"no APIService":     {"", true, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, client := connect(t)
				if test.apiService != "" {
					server.reply("/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io", test.apiService)
				}
				var back atomic.Pointer[time.Time]
				server.HandleFunc("/apis/metrics.k8s.io/v1beta1/", func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set(retry.AuditHeader, "1")
					if time.Now().Before(*back.Load()) {
						w.WriteHeader(http.StatusServiceUnavailable)
						return
					}
					_, _ = fmt.Fprint(w, `{"metadata": {"name": "a"}}`)
				})
				ctx := t.Context()
				if test.impatient {
					ctx = cluster.WithImpatience(ctx)
				}
				back.Store(new(time.Now().Add(outageLength)))
				_, getErr := client.Get(ctx, nodes, "", "a")
				back.Store(new(time.Now().Add(outageLength)))
				_, listErr := client.List(ctx, cluster.Query{Resource: nodes})
				for _, err := range []error{getErr, listErr} {
					if (err != nil) != test.givesUp || apierrors.IsServiceUnavailable(err) != test.givesUp {
						t.Errorf("the error is %v", err)
					}
				}
			})
		})
	}
}
