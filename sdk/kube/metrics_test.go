package kube_test

import (
	"reflect"
	"slices"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
	"kpkg.dev/kpkg/sdk/sdktest"
)

var appDown = kube.Rule{Alert: "Down", Expr: `up{job="$job"} == 0`}

// withMetrics has a declared and an undeclared port, a worker that is copied after an offer, and a policy that is made after it.
func withMetrics(t *testing.T, offer bool) (in *sdktest.Instance, offered *bool) {
	offered = new(bool)
	return sdktest.New(t, sdk.Package[struct{}]{Install: func(c *sdk.Context, _ struct{}) (err error) {
		app := kube.NewDeployment(c.Name, "image")
		web := app.Port("http", 8080)
		if offer {
			*offered, err = kube.OfferMetrics(c, app.Metrics(8080), app.Metrics(9000).Path("/stats"), appDown)
		}
		if err != nil {
			return err
		}
		app.NetworkPolicy()
		return c.Apply(app, app.Worker("mailer", "mail"), web.Service())
	}}), offered
}

func TestAnOfferWithNoProviderChangesNothing(t *testing.T) {
	plain, _ := withMetrics(t, false)
	offering, offered := withMetrics(t, true)
	for _, in := range []*sdktest.Instance{plain, offering} {
		if err := in.Install(nil); err != nil {
			t.Fatal(err)
		}
	}
	same := reflect.DeepEqual(sdktest.Get[k8s.Deployment](plain, "app"), sdktest.Get[k8s.Deployment](offering, "app"))
	if *offered || !same || !reflect.DeepEqual(plain.Objects(), offering.Objects()) {
		t.Errorf("offered: %v; the same Deployment: %v; objects: %v", *offered, same, offering.Objects())
	}
}

func TestAnOfferIsRegisteredAndReachable(t *testing.T) {
	in, offered := withMetrics(t, true)
	scraper := kube.MetricsScraper{Namespace: "monitoring", Labels: map[string]string{"app": "prometheus"}}
	in.Dependencies["metrics"] = sdktest.Values{"scraper": scraper}
	if err := in.Install(nil); err != nil || !*offered {
		t.Fatalf("offered: %v, %v", *offered, err)
	}
	var request kube.MetricsRequest
	in.Requested("metrics", &request)
	want := kube.MetricsRequest{
		Targets: []kube.MetricsTarget{{Service: "app-metrics", Port: "http-8080", Path: "/metrics"}, {Service: "app-metrics", Port: "http-9000", Path: "/stats"}},
		Rules:   []kube.Rule{appDown},
	}
	if !reflect.DeepEqual(request, want) {
		t.Errorf("requested %+v", request)
	}

	app, service := sdktest.Get[k8s.Deployment](in, "app"), sdktest.Get[k8s.Service](in, "app-metrics").Spec
	wantPorts := []k8s.ServicePort{{Name: "http-8080", Port: 8080, TargetPort: "8080", Protocol: "TCP"}, {Name: "http-9000", Port: 9000, TargetPort: "9000", Protocol: "TCP"}}
	if service.ClusterIP != "None" || !service.PublishNotReadyAddresses || !slices.Equal(service.Ports, wantPorts) || !reflect.DeepEqual(service.Selector, app.Spec.Selector.MatchLabels) {
		t.Errorf("the Service for metrics is %+v", service)
	}
	if ports := app.Spec.Template.Spec.Containers[0].Ports; len(ports) != 2 || ports[1].ContainerPort != 9000 {
		t.Errorf("the container has the ports %+v", ports)
	}
	if ports := sdktest.Get[k8s.Service](in, "app").Spec.Ports; len(ports) != 1 {
		t.Errorf("the app's Service has the ports %+v", ports)
	}

	rules := sdktest.Get[k8s.NetworkPolicy](in, "app").Spec.Ingress
	if len(rules) != 1 || len(rules[0].From) != 1 || len(rules[0].Ports) != 2 {
		t.Fatalf("the policy has the rules %+v", rules)
	}
	peer := rules[0].From[0]
	if peer.NamespaceSelector.MatchLabels["kubernetes.io/metadata.name"] != "monitoring" || !reflect.DeepEqual(peer.PodSelector.MatchLabels, scraper.Labels) {
		t.Errorf("the policy admits %+v and %+v", peer.NamespaceSelector, peer.PodSelector)
	}
}
