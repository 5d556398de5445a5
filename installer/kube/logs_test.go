package kube

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"kpkg.dev/kpkg/installer/object"
)

// jobRuntime is how long the Job of streamJob runs.
const jobRuntime = 5 * time.Second

// streamJob serves a Job whose log is early while it runs, and whole once it has ended. A stream that is opened
// while it runs goes no further than early, and then ends in good order or hangs. It returns the lines that come of it.
func streamJob(t *testing.T, early, whole string, endsEarly bool, meanwhile func(*fakeServer)) (string, error) {
	server, client := connect(t)
	began := time.Now()
	server.HandleFunc("/api/v1/namespaces/shop/pods", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("watch") {
			<-r.Context().Done()
			return
		}
		phase := "running"
		if time.Since(began) >= jobRuntime {
			phase = "terminated"
		}
		_, _ = fmt.Fprintf(w, `{"items": [{"metadata": {"name": "web"}, "status": {"containerStatuses": [{"name": "main", "containerID": "1", "state": {%q: {}}}]}}]}`, phase)
	})
	server.HandleFunc(podPath+"/log", func(w http.ResponseWriter, r *http.Request) {
		if time.Since(began) >= jobRuntime {
			_, _ = io.WriteString(w, whole)
			return
		}
		_, _ = io.WriteString(w, early)
		w.(http.Flusher).Flush()
		if !endsEarly {
			<-r.Context().Done()
		}
	})
	job := &object.Object{Object: map[string]any{
		"metadata": map[string]any{"namespace": "shop"},
		"spec":     map[string]any{"selector": map[string]any{"matchLabels": map[string]any{"job": "web"}}},
	}}
	var lines []string
	stop := client.StreamLogs(t.Context(), job, func(line string) { lines = append(lines, line) })
	time.Sleep(time.Second)
	meanwhile(server)
	time.Sleep(jobRuntime)
	err := stop()
	return strings.Join(lines, ","), err
}

func TestJobLogIsWholeAfterAnOutage(t *testing.T) {
	eachOutage(t, func(t *testing.T, kind outage) {
		got, err := streamJob(t, "same\nsame\nha", "same\nsame\nhalf\nsame\nlast", false, func(s *fakeServer) { s.goDown(kind, outageLength) })
		if want := "same,same,half,same,last"; got != want || err != nil {
			t.Errorf("the log is %q, %v; want %q", got, err, want)
		}
	})
}

func TestJobLogIsWholeAfterAStreamThatEndedEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got, err := streamJob(t, "one\ntw", "one\ntwo\n", true, func(*fakeServer) {})
		if got != "one,two" || err != nil {
			t.Errorf("the log is %q, %v", got, err)
		}
	})
}

func TestRotatedJobLogIsAnErrorOnlyIfItsStreamBroke(t *testing.T) {
	for _, broke := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			got, err := streamJob(t, "one\ntwo\n", "two\nmore of it\n", !broke, (*fakeServer).dropConnections)
			if got != "one,two" || (err != nil) != broke {
				t.Errorf("broke = %v: the log is %q, %v", broke, got, err)
			}
		})
	}
}
