package caddy

import (
	"fmt"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestMetricsAreServedApartAndOnlyToAProvider(t *testing.T) {
	t.Chdir(newest)
	for name, test := range map[string]struct {
		values      sdktest.Values
		hasProvider bool
		// port is 0 if none is served.
		port int32
	}{
		"no provider":         {},
		"a provider":          {hasProvider: true, port: 9180},
		"the site's port":     {values: sdktest.Values{"port": 9180}, hasProvider: true, port: 9181},
		"a Caddyfile of mine": {values: sdktest.Values{"caddyfile": ":8080 {\n}"}, hasProvider: true},
	} {
		in := sdktest.New(t, sdk.Package[Config]{Install: install})
		if test.hasProvider {
			in.Dependencies["metrics"] = sdktest.Values{"scraper": kube.MetricsScraper{Namespace: "monitoring"}}
		}
		if err := in.Install(test.values); err != nil {
			t.Fatal(err)
		}
		caddyfile, served := sdktest.Get[k8s.ConfigMap](in, "app-caddyfile").Data["Caddyfile"], test.port != 0
		if strings.Contains(caddyfile, "metrics") != served || in.Requested("metrics", new(kube.MetricsRequest)) != served {
			t.Errorf("%s: got\n%s", name, caddyfile)
		}
		isApart := strings.Contains(caddyfile, fmt.Sprintf(":%d {\n\tmetrics /metrics\n}", test.port)) && strings.Contains(caddyfile, "admin off")
		if served && !isApart {
			t.Errorf("%s: got\n%s", name, caddyfile)
		}
		if ports := sdktest.Get[k8s.Service](in, "app").Spec.Ports; len(ports) != 1 || ports[0].TargetPort != "http" {
			t.Errorf("%s: the site's Service has the ports %v", name, ports)
		}
	}
}
