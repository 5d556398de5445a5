package kube

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

func TestOnlyAQuotasConflictIsRetried(t *testing.T) {
	quota := object.Target{Resource: object.Resource{Version: "v1", Plural: "resourcequotas", Namespaced: true}, Namespace: "shop", Name: "all"}
	for name, c := range map[string]struct {
		target    object.Target
		subject   string
		conflicts int32
		want      string
	}{
		"a passing one":              {webPod, "resourcequotas", 5, ""},
		"in a namespace named proxy": {object.Target{Resource: object.Pods, Namespace: "proxy", Name: "proxy"}, "resourcequotas", 5, ""},
		"OpenShift's":                {webPod, "clusterresourcequotas.quota.openshift.io", 5, ""},
		"one that lasts":             {webPod, "resourcequotas", 1000, "kept the quota all busy"},
		"the object's own":           {webPod, "pods", 1, "cannot be fulfilled"},
		"that of the quota written":  {quota, "resourcequotas", 1, "cannot be fulfilled"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, client := connect(t)
				var arrived atomic.Int32
				server.HandleFunc(c.target.Path(), func(w http.ResponseWriter, _ *http.Request) {
					if arrived.Add(1) > c.conflicts {
						_, _ = io.WriteString(w, podJSON)
						return
					}
					w.WriteHeader(http.StatusConflict)
					_, _ = fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Conflict", "code": 409,
						"message": "Operation cannot be fulfilled on %s \"all\": the object has been modified"}`, c.subject)
				})
				// A JSON patch is the write that is least safe to repeat.
				_, err := client.Patch(t.Context(), c.target, types.JSONPatchType, []byte("[]"), cluster.WriteOptions{})
				asWanted := (err == nil) == (c.want == "") && strings.Contains(fmt.Sprint(err), c.want)
				if !asWanted || apierrors.IsConflict(err) != (c.conflicts == 1) {
					t.Errorf("after %d attempts the write gives %v", arrived.Load(), err)
				}
			})
		})
	}
}
