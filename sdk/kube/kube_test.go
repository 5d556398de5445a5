package kube

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk/k8s"
)

func TestNamesAreValidAndDistinct(t *testing.T) {
	long, seen := strings.Repeat("x", 70), map[string]bool{}
	for _, text := range []string{"a-b", "a.b", "A-b", "..", long + "1", long + "2"} {
		name := Name(text)
		if seen[name] || len(name) > 63 || Name(name) != name {
			t.Errorf("Name(%q) = %q", text, name)
		}
		seen[name] = true
	}
}

func TestChangedDataRollsThePods(t *testing.T) {
	stamp := func(file, password string) string {
		settings, secret := NewConfigMap("c"), NewSecret("s")
		app := NewDeployment("app", "image").Mount("/etc/app", settings).EnvFrom("P", secret.Key("p"))
		settings.Set("f", file)
		secret.Set("p", password)
		objects, err := app.Objects()
		if err != nil || !slices.Equal(objects, []any{settings, secret, app.Object}) {
			t.Fatalf("Objects = %v, %v", objects, err)
		}
		return app.Object.Spec.Template.Metadata.Annotations[configAnnotation]
	}
	if first := stamp("a", "b"); first != stamp("a", "b") || first == stamp("x", "b") || first == stamp("a", "x") {
		t.Error("the template doesn't follow the data")
	}
}

func TestJobCopiesThePodButNotItsTraffic(t *testing.T) {
	db := NewStatefulSet("db", "image").Env("A", "$(B)").MountPerPod("/data", NewClaim("data", "1Gi"))
	port := db.Port("sql", 5432)
	db.Ready(port.TCPProbe())
	job := db.Job("dump").Env("ONLY", "job")
	main := job.Container()
	if main.Env[0].Value != "$$(B)" || main.Ports != nil || main.ReadinessProbe != nil || len(main.VolumeMounts) != 1 {
		t.Errorf("the Job's container is %+v", main)
	}
	if len(db.Container().Env) != 1 || maps.Equal(job.Selector(), port.Service().Object.Spec.Selector) {
		t.Error("the Job isn't apart from its workload")
	}
	if _, err := job.Replicas(2).Objects(); err == nil {
		t.Error("a Job took replicas")
	}
}

func TestIngressFollowsItsPort(t *testing.T) {
	app := NewDeployment("app", "image")
	app.Port("metrics", 9000).Service()
	web := app.Port("http", 8080)
	service := web.ServiceOn(80)
	if objects, _ := web.Service().Ingress("").Objects(); !slices.Equal(objects, []any{service.Object}) {
		t.Errorf("no host gave %v", objects)
	}
	ingress := service.Ingress("a.test").TLS("cert")
	if _, err := ingress.Objects(); err != nil {
		t.Fatal(err)
	}
	spec := ingress.Object.Spec
	if spec.Rules[0].HTTP.Paths[0].Backend.Service.Port.Name != "http" || spec.TLS[0].Hosts[0] != "a.test" || service.Object.Spec.Ports[1].Port != 80 {
		t.Errorf("Ingress %+v, Service %+v", spec, service.Object.Spec)
	}
}

func TestOrRequestsKeepsWhatIsSet(t *testing.T) {
	given := Resources{Limits: Amounts{Memory: "16Mi"}}
	want := Resources{Requests: Amounts{CPU: "10m"}, Limits: given.Limits}
	if got := given.OrRequests("10m", "32Mi"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := want.OrRequests("1", "1Gi"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAutoscalerOwnsTheReplicas(t *testing.T) {
	small := Resources{}.OrRequests("1m", "1Mi")
	app := NewDeployment("app", "image").Resources(small)
	app.Init("once", "image")
	autoscaler := app.Autoscale(2, 5, 70)
	objects, err := app.Replicas(3).Objects()
	if err != nil || app.Object.Spec.Replicas != nil || !slices.Equal(objects, []any{autoscaler, app.Object}) {
		t.Errorf("replicas %v, objects %v, %v", app.Object.Spec.Replicas, objects, err)
	}
	if objects, _ := app.Worker("w", "work").Objects(); len(objects) != 1 {
		t.Errorf("the worker brings %v", objects)
	}
}

func TestMisuseFailsTheApply(t *testing.T) {
	for want, misuse := range map[string]func(*Deployment, *DaemonSet){
		"the container side has none": func(d *Deployment, _ *DaemonSet) { d.Autoscale(1, 2, 70); d.Sidecar("side", "image") },
		"above its most":              func(d *Deployment, _ *DaemonSet) { d.Autoscale(3, 2, 70) },
		"has replicas":                func(_ *Deployment, s *DaemonSet) { s.DisruptionBudget("1") },
		"belongs to agent":            func(d *Deployment, s *DaemonSet) { d.NetworkPolicy().AllowAnyone(s.Port("p", 1)) },
	} {
		app, agent := NewDeployment("app", "image").Resources(Resources{}.OrRequests("1m", "1Mi")), NewDaemonSet("agent", "image")
		misuse(app, agent)
		_, appErr := app.Objects()
		_, agentErr := agent.Objects()
		if err := errors.Join(appErr, agentErr); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNoPeersOpenNothing(t *testing.T) {
	app := NewDeployment("app", "image")
	if rules := app.NetworkPolicy().Allow(app.Port("http", 80)).Object.Spec.Ingress; len(rules) != 0 {
		t.Errorf("rules %+v", rules)
	}
}

func TestSelectorsAreDistinctAndHoldNoVersion(t *testing.T) {
	selectors := func(image string) (all []string) {
		app := NewDeployment("a", image)
		for _, peer := range []Peer{
			app, app.Worker("w", "x"), app.CronJob("w", "@daily", "x"), NewDeployment("b", image),
			NewStatefulSet("a", image), NewDaemonSet("a", image), NewJob("a", image), NewCronJob("a", "@daily", image),
		} {
			all = append(all, fmt.Sprint(peer.Selector()))
		}
		slices.Sort(all)
		return slices.Compact(all)
	}
	if first := selectors("app:1"); len(first) != 8 || !slices.Equal(first, selectors("app:2")) {
		t.Errorf("selectors %v", first)
	}
}

func TestGrantOnNamesTheResource(t *testing.T) {
	for kind, want := range map[string]string{"Ingress": "ingresses", "NetworkPolicy": "networkpolicies", "Gateway": "gateways", "Endpoints": "endpoints"} {
		rule := NewServiceAccount("a").GrantOn(k8s.Ref{APIVersion: "x.test/v1", Kind: kind, Name: "n"}, "get").Role.Rules[0]
		if got := fmt.Sprint(rule.APIGroups, rule.Resources, rule.ResourceNames); got != "[x.test] ["+want+"] [n]" {
			t.Errorf("%s: %s", kind, got)
		}
	}
}

// The script sdk_helpers compiles that fixture, and applies it to a cluster.
func TestDocumentedCodeIsTheFixtures(t *testing.T) {
	read := func(paths ...string) (text string) {
		for _, path := range paths {
			data, err := os.ReadFile("../../" + path)
			if err != nil {
				t.Fatal(err)
			}
			text += strings.ReplaceAll(string(data), "\t", "")
		}
		return text
	}
	source := read("testdata/packages/helpers/main.go", "testdata/packages/helpers/examples.go")
	blocks := strings.Split(read("docs/sdk.md"), "```go\n")[1:]
	for i, block := range blocks {
		code, _, _ := strings.Cut(block, "```")
		if !strings.Contains(source, code) {
			t.Errorf("the fixture lacks:\n%s", code)
		}
		if lines := strings.Count(code, "\n"); i == 0 && lines > 12 {
			t.Errorf("a Deployment, a Service and an Ingress take %d lines", lines)
		}
	}
	if len(blocks) < 2 {
		t.Error("the examples are gone")
	}
}
