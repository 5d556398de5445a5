package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

// newInstance also returns the values that its chart was last given.
func newInstance(t *testing.T) (*sdktest.Instance, *string) {
	t.Helper()
	in, values := sdktest.New(t, program()), new(string)
	in.Chart = func(given json.RawMessage) []any {
		*values = string(given)
		return nil
	}
	return in, values
}

func acmeOf(in *sdktest.Instance) *acmeSpec {
	var issuer resource[issuerSpec]
	if slices.Contains(in.Objects(), "ClusterIssuer/"+acmeIssuer) {
		in.Get(sdk.Ref{APIVersion: apiVersion, Kind: "ClusterIssuer", Name: acmeIssuer}, &issuer)
	}
	return issuer.Spec.ACME
}

func TestChartValues(t *testing.T) {
	type values = sdktest.Values
	const gatewayConfig = `"gatewayAPI":{"enabled":true}`
	for name, test := range map[string]struct {
		chart         values
		gatewayAPI    bool
		has, lacks    string
		gatewaySolver bool
	}{
		"the defaults":           {has: `"crds":{"enabled":true}`, lacks: "config"},
		"the older name":         {chart: values{"installCRDs": true}, has: `"installCRDs":true`, lacks: `"crds"`},
		"the user's win":         {chart: values{"crds": values{"enabled": false}}, has: `"crds":{"enabled":false}`, lacks: "config"},
		"with the Gateway API":   {gatewayAPI: true, has: gatewayConfig, lacks: "extraArgs", gatewaySolver: true},
		"beside other config":    {gatewayAPI: true, chart: values{"config": values{"kubernetesAPIQPS": 9}}, has: gatewayConfig + `,"kind":"ControllerConfiguration","kubernetesAPIQPS":9`, lacks: "extraArgs", gatewaySolver: true},
		"turned off by the user": {gatewayAPI: true, chart: values{"config": values{"enableGatewayAPI": false}}, has: "enableGatewayAPI", lacks: gatewayConfig},
		"turned on by a flag":    {chart: values{"extraArgs": []string{"--enable-gateway-api"}}, has: "extraArgs", lacks: "config", gatewaySolver: true},
	} {
		in, given := newInstance(t)
		if test.gatewayAPI {
			in.Facts.APIs = append(in.Facts.APIs, "gateway.networking.k8s.io/v1")
		}
		if err := in.Install(values{"chart": test.chart}); err != nil {
			t.Fatal(name, err)
		}
		if !strings.Contains(*given, test.has) || strings.Contains(*given, test.lacks) || (len(acmeOf(in).Solvers) == 2) != test.gatewaySolver {
			t.Errorf("%s: the values are %s, and the solvers %+v", name, *given, acmeOf(in).Solvers)
		}
	}
}

func TestTheACMEIssuerIsMadeOnlyWhereThereIsNone(t *testing.T) {
	theirs := newResource("ClusterIssuer", "theirs", issuerSpec{ACME: &acmeSpec{}})
	exported := func(in *sdktest.Instance, values sdktest.Values) (name string) {
		t.Helper()
		if err := in.Install(values); err != nil {
			t.Fatal(err)
		}
		var exports struct {
			Issuer string `json:"issuer"`
		}
		in.Exported(&exports)
		name = exports.Issuer
		if (acmeOf(in) != nil) != (name != "") {
			t.Errorf("it exports %q, and has the issuer %+v", name, acmeOf(in))
		}
		return name
	}
	first, _ := newInstance(t)
	exported(first, nil)
	first.SeedForeign(theirs)
	if exported(first, nil) != acmeIssuer {
		t.Error("an upgrade dropped the issuer, as the cluster had gained another")
	}
	later, _ := newInstance(t)
	later.SeedForeign(theirs)
	if exported(later, nil) != "" {
		t.Error("it made a second ACME issuer")
	}
	if exported(later, sdktest.Values{"acme": sdktest.Values{"email": "ann@example.com"}}) != acmeIssuer {
		t.Error("it made no issuer, though the user has set one up")
	}
}

func TestEachChangeIssuesAfresh(t *testing.T) {
	name := func(version string, cfg config) string {
		objects, err := selfTest(&sdk.Context{Name: "certs", Version: version}, cfg)
		if err != nil {
			t.Fatal(err)
		}
		return objects[2].(*resource[certificateSpec]).Spec.CommonName
	}
	first := name("1.0.0", config{})
	if first != name("1.0.0", config{}) || first == name("1.0.1", config{}) || first == name("1.0.0", config{Chart: sdk.ChartValues{"replicaCount": []byte("2")}}) {
		t.Error("the name doesn't follow just the version and the settings")
	}
}

func TestCheck(t *testing.T) {
	now := time.Now()
	ready := func(status string) []k8s.Condition {
		return []k8s.Condition{{Type: "Issuing"}, {Type: "Ready", Status: status}}
	}
	for want, status := range map[string]certificateStatus{
		"":                    {now.Add(-time.Minute), ready("True")},
		"should have renewed": {now.Add(-time.Hour), ready("True")},
		"hasn't issued":       {now, ready("False")},
		"hasn't looked":       {},
	} {
		if got := status.fault(now); (got == "") != (want == "") || !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
