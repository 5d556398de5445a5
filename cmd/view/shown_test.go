package view

import (
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/state"
)

func TestACausePrintsOnce(t *testing.T) {
	var shown Shown
	var printed []string
	now := time.Now()
	report := event.Reporter{Redactor: &secret.Redactor{}, Sink: func(e event.Event) {
		if e, isNews := shown.Note(e, now); isNews {
			printed = append(printed, e.Text)
		}
	}}
	problem := func(id state.ObjectID, pod, gist, rest string, log ...string) cluster.Problem {
		return cluster.Problem{Object: id, Reason: "pod " + pod + ": " + gist + rest, Gist: gist, Log: log}
	}
	web, job := object.Deployments.ID("test", "web"), object.Jobs.ID("test", "migrate")
	report.Problem("shop", problem(web, "web-1", "can't pull the image a:1", ": ErrImagePull"))
	report.Problem("shop", problem(web, "web-2", "can't pull the image a:1", ": ImagePullBackOff"))
	report.Problem("shop", problem(web, "web-1", "exited with code 1", ""))
	report.Problem("shop", problem(web, "web-1", "exited with code 1", "", "10:00:01 bad config"))
	report.Problem("shop", problem(web, "web-1", "exited with code 1", "", "10:00:09 bad config"))
	report.Log("shop", "no such column")
	report.Problem("shop", problem(job, "migrate-1", "exited with code 3", ""))
	all := strings.Join(printed, "\n")
	for _, cause := range []string{"can't pull", "code 1", "bad config", "no such column", "code 3"} {
		if strings.Count(all, cause) != 1 {
			t.Errorf("%q isn't there once:\n%s", cause, all)
		}
	}

	for text, want := range map[string]string{
		"timed out for Deployment/web: pod web-3: can't pull the image a:1: Back-off\nIt was undone": "timed out for Deployment/web, for the reason above\nIt was undone",
		"Deployment/web: pod web-1: exited with code 1\n  | 10:01:00 bad config\n  | and worse":      "Deployment/web, for the reason above\n  | and worse",
		"Job/migrate: failed: limit; pod migrate-2: exited with code 3\n  | no such column":          "Job/migrate: failed: limit, for the reason above",
		"the hook Job/migrate failed: limit; pod migrate-2: exited with code 3":                      "the hook Job/migrate failed: limit, for the reason above",
		"the hook Job/migrate failed: pod migrate-2: exited with code 3":                             "the hook Job/migrate failed, for the reason above",
		// What has not been shown stays.
		"Deployment/web: pod web-1: exited with code 137":      "",
		"Deployment/web: pod web-1: can't pull the image a:12": "",
		"Deployment/web-2: pod web-1: exited with code 1":      "",
	} {
		if want == "" {
			want = text
		}
		if got := shown.Abridge(text, now); got != want {
			t.Errorf("%q is abridged to %q", text, got)
		}
	}

	now, printed = now.Add(2*causeMemory), nil
	report.Problem("shop", problem(job, "migrate-1", "exited with code 3", ""))
	if len(printed) != 1 {
		t.Errorf("a cause that comes again much later prints as %q", printed)
	}
}
