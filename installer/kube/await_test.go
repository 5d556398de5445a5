package kube

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

func TestJobThatIsGoneBeforeTheWaitIsJudgedByItsLastState(t *testing.T) {
	deleted := func(condition string) string {
		return `{"type":"DELETED","object":{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":"seed","namespace":"shop"},` +
			`"status":{"conditions":[{"type":"` + condition + `","status":"True","message":"as it says"}]}}}`
	}
	for history, want := range map[string]string{
		deleted("Complete"):  "",
		deleted("Failed"):    "Job/seed: failed: as it says",
		deleted("Suspended"): "Job/seed: was deleted before it was done",
		`{"type":"ERROR","object":{"kind":"Status","code":410}}`: "no longer tells how it ended",
	} {
		synctest.Test(t, func(t *testing.T) {
			s, c := connect(t)
			s.HandleFunc("/apis/batch/v1/namespaces/shop/jobs", func(w http.ResponseWriter, r *http.Request) {
				switch r.URL.Query().Get("resourceVersion") {
				case "":
					_, _ = fmt.Fprint(w, `{"metadata":{"resourceVersion":"9"},"items":[]}`)
				case "7":
					_, _ = fmt.Fprint(w, history)
				}
			})
			wait := cluster.Wait{Target: object.Target{Resource: object.Jobs, Namespace: "shop", Name: "seed"}, JobVersion: "7"}
			err := c.Await(t.Context(), []cluster.Wait{wait}, "", func(cluster.Problem) {})
			if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got the error %v, want %q", err, want)
			}
		})
	}
}

func TestANewCustomResourceGetsTimeForItsFirstStatus(t *testing.T) {
	for name, c := range map[string]struct {
		subresource   string
		timeout, want time.Duration
	}{
		"with no status to come": {"", time.Minute, 0},
		"with no controller":     {`,{"name":"widgets/status"}`, time.Minute, firstStatusTime},
		"with a short timeout":   {`,{"name":"widgets/status"}`, 5500 * time.Millisecond, 4 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, client := connect(t)
			s.reply("/apis/example.test/v1", `{"resources":[{"name":"widgets"}`+c.subresource+`]}`)
			s.reply("/apis/example.test/v1/namespaces/shop/widgets", `{"items":[{"metadata":{"name":"w","generation":1}}]}`)
			widgets := object.Resource{Group: "example.test", Version: "v1", Kind: "Widget", Plural: "widgets", Namespaced: true}
			ctx, cancel := cluster.WithTimeout(t.Context(), c.timeout)
			defer cancel()
			began, warnings := time.Now(), 0
			err := client.Await(ctx, []cluster.Wait{{Target: object.Target{Resource: widgets, Namespace: "shop", Name: "w"}, Fresh: true}}, "", func(cluster.Problem) { warnings++ })
			if took := time.Since(began); err != nil || took != c.want || (warnings > 0) != (c.want > 0) {
				t.Errorf("%s: got %v after %s, with %d warnings", name, err, took, warnings)
			}
		})
	}
}

func TestAPodOnItsWayOutIsNotBlamed(t *testing.T) {
	for revision, blamed := range map[string]bool{"1": false, "2": true} {
		synctest.Test(t, func(t *testing.T) {
			s, c := connect(t)
			s.reply("/api/v1/namespaces/shop/pods", `{"items":[{"metadata":{"name":"web-a-1","namespace":"shop","ownerReferences":[{"kind":"ReplicaSet","name":"web-a","controller":true}]},
				"status":{"containerStatuses":[{"name":"web","lastState":{"terminated":{"exitCode":7}}}]}}]}`)
			s.reply("/apis/apps/v1/namespaces/shop/replicasets/web-a", `{"apiVersion":"apps/v1","kind":"ReplicaSet","metadata":{"name":"web-a","annotations":{"deployment.kubernetes.io/revision":"`+revision+`"}}}`)
			web, err := object.Decode([]byte(`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web","namespace":"shop","generation":2,
				"annotations":{"deployment.kubernetes.io/revision":"2"}},"spec":{"selector":{"matchLabels":{"app":"web"}}},"status":{"observedGeneration":2}}`))
			must(t, err)
			if problem := c.Diagnose(t.Context(), web); (problem != nil) != blamed {
				t.Errorf("for a pod of revision %s of 2, the problem is %v", revision, problem)
			}
		})
	}
}
