package kube

import (
	"maps"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

// standard shows a pod's standard labels.
func standard(pod k8s.PodTemplateSpec) string {
	var values []string
	for _, key := range []string{"name", "instance", "component", "part-of", "managed-by", "version"} {
		value, isSet := pod.Metadata.Labels[standardPrefix+key]
		if !isSet {
			value = "-"
		}
		values = append(values, value)
	}
	return strings.Join(values, " ")
}

func TestStandardLabels(t *testing.T) {
	var ran k8s.PodTemplateSpec
	in := sdktest.New(t, sdk.Package[struct{}]{Install: func(c *sdk.Context, _ struct{}) error {
		c.Package = "shop"
		app := NewDeployment(c.Name, "example.com:5000/shop:1.2@sha256:00")
		service := app.Port("http", 80).Service()
		own := NewStatefulSet(Name(c.Name, "db"), "db")
		own.Object.Spec.Template.Metadata.Labels[standardPrefix+"name"] = "mine"
		asked := NewJob("asked", "tool:3")
		asked.LabelPods(c)
		if err := c.Step("migrate", app.Job("migrate")); err != nil {
			return err
		}
		return c.Apply(app, service, own, asked, app.Worker("mail", "send"), app.CronJob("clean", "@daily", "clean"), NewJob("seed", "tool:3"))
	}})
	in.Job = func(job k8s.Job) sdktest.Output {
		ran = job.Spec.Template
		return sdktest.Output{}
	}
	if err := in.Install(nil); err != nil {
		t.Fatal(err)
	}
	app := sdktest.Get[k8s.Deployment](in, "app")
	for want, pod := range map[string]k8s.PodTemplateSpec{
		"shop app server shop kpkg 1.2":      app.Spec.Template,
		"shop-mail app mail shop kpkg 1.2":   sdktest.Get[k8s.Deployment](in, "app-mail").Spec.Template,
		"shop-clean app clean shop kpkg 1.2": sdktest.Get[k8s.CronJob](in, "app-clean").Spec.JobTemplate.Spec.Template,
		"shop-job app job shop kpkg 1.2":     ran,
		"mine app db shop kpkg -":            sdktest.Get[k8s.StatefulSet](in, "app-db").Spec.Template,
		"shop-job app job shop kpkg 3":       sdktest.Get[k8s.Job](in, "asked").Spec.Template,
		"- - - - - -":                        sdktest.Get[k8s.Job](in, "seed").Spec.Template,
	} {
		if got := standard(pod); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	selector := map[string]string{"workload.kpkg.dev/kind": "deployment", "workload.kpkg.dev/name": "app"}
	for _, got := range []map[string]string{app.Spec.Selector.MatchLabels, sdktest.Get[k8s.Service](in, "app").Spec.Selector} {
		if !maps.Equal(got, selector) {
			t.Errorf("a selector is %v", got)
		}
	}
	if len(app.Metadata.Labels) > 0 {
		t.Errorf("the Deployment has the labels %v, and Argo CD takes one with an instance label for its own", app.Metadata.Labels)
	}
}

func TestTheVersionLabelFollowsTheImage(t *testing.T) {
	app := NewDeployment("app", "")
	for _, c := range [][2]string{
		{"a:1.0_b-c", "1.0_b-c"}, {"a:2", "2"}, {"host:5000/a", "-"}, {"a:3", "3"}, {"a@sha256:00", "-"},
		{"a:1+build", "-"}, {"a:_1", "-"}, {"a:" + strings.Repeat("1", 64), "-"},
	} {
		app.Container().Image = c[0]
		app.LabelPods(&sdk.Context{Name: "app", Package: "shop", Version: "9.9.9+build"})
		if got := standard(app.Object.Spec.Template); got != "shop app server shop kpkg "+c[1] {
			t.Errorf("%s: got %s", c[0], got)
		}
	}
}
