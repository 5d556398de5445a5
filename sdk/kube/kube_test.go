package kube

import (
	"maps"
	"slices"
	"strings"
	"testing"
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
