package kube

import (
	"fmt"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func podIDs(pod k8s.PodSpec) string {
	text := func(id *int64) string {
		if id == nil {
			return "-"
		}
		return fmt.Sprint(*id)
	}
	s := pod.SecurityContext
	return text(s.RunAsUser) + " " + text(s.RunAsGroup) + " " + text(s.FSGroup)
}

func TestPodsTakeAssignedIDs(t *testing.T) {
	openShift, inRange := []string{"security.openshift.io/v1"}, protocol.NamespaceSCC{UID: 5000, FSGroup: 7000}
	for name, test := range map[string]struct {
		facts     sdk.Facts
		namespace string
		user      int64
		want      string
	}{
		"elsewhere":           {sdk.Facts{}, "shop", 999, "999 999 999"},
		"OpenShift":           {sdk.Facts{APIs: openShift, SCC: inRange}, "shop", 999, "- - -"},
		"an unseen namespace": {sdk.Facts{APIs: openShift}, "shop", 999, "- - -"},
		"only a range":        {sdk.Facts{SCC: inRange}, "shop", 999, "5000 - 7000"},
		"root":                {sdk.Facts{APIs: openShift}, "shop", 0, "0 0 0"},
		"exempt by name":      {sdk.Facts{APIs: openShift, SCC: inRange}, "default", 999, "999 999 999"},
		"exempt by run level": {sdk.Facts{APIs: openShift, SCC: protocol.NamespaceSCC{UID: 5000, Exempt: true}}, "shop", 999, "999 999 999"},
	} {
		t.Run(name, func(t *testing.T) {
			in := sdktest.New(t, sdk.Package[struct{}]{Install: func(c *sdk.Context, _ struct{}) error {
				app := NewDeployment(c.Name, "image").RunAs(test.user, test.user)
				if err := c.Step("migrate", app.Job("migrate")); err != nil {
					return err
				}
				return c.Apply(app, []sdk.Group{app.Worker("mail", "send")})
			}})
			var pods []k8s.PodSpec
			in.Facts, in.Namespace = test.facts, test.namespace
			in.Job = func(job k8s.Job) sdktest.Output {
				pods = append(pods, job.Spec.Template.Spec)
				return sdktest.Output{}
			}
			if err := in.Install(nil); err != nil || len(pods) != 1 {
				t.Fatalf("ran %d Jobs: %v", len(pods), err)
			}
			for _, name := range []string{"app", "app-mail"} {
				pods = append(pods, sdktest.Get[k8s.Deployment](in, name).Spec.Template.Spec)
			}
			for _, pod := range pods {
				if got := podIDs(pod); got != test.want {
					t.Errorf("got %s, want %s", got, test.want)
				}
			}
			asked := 0
			for _, effect := range in.Last.Effects {
				if effect.Facts != nil {
					asked++
				}
			}
			if asked != 1 {
				t.Errorf("it asked for the facts %d times", asked)
			}
		})
	}
}

func TestOnlyJobsUnderIstioAwaitItsProxy(t *testing.T) {
	for api, awaits := range map[string]bool{"networking.istio.io/v1": true, "v1": false} {
		in := sdktest.New(t, sdk.Package[struct{}]{Install: func(c *sdk.Context, _ struct{}) error {
			app := NewDeployment(c.Name, "image")
			return c.Apply(app, app.CronJob("clean", "@daily", "clean"))
		}})
		in.Facts.APIs = []string{api}
		if err := in.Install(nil); err != nil {
			t.Fatal(err)
		}
		job := sdktest.Get[k8s.CronJob](in, "app-clean").Spec.JobTemplate.Spec.Template.Metadata.Annotations[istioConfigAnnotation]
		server := sdktest.Get[k8s.Deployment](in, "app").Spec.Template.Metadata.Annotations[istioConfigAnnotation]
		if (job != "") != awaits || server != "" {
			t.Errorf("with %s, the Job has %q and the server %q", api, job, server)
		}
	}
}
