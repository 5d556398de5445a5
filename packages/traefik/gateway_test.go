package main

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func seedDefinition(in *sdktest.Instance, plural, version string) {
	in.Seed(json.RawMessage(fmt.Sprintf(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "%s.%s"},
		"spec": {"versions": [{"name": %q, "served": true}]}}`, plural, gatewayGroup, version)))
}

func TestNothingOfGatewayAPIUnlessAsked(t *testing.T) {
	in := newInstance(t)
	seedDefinition(in, "tlsroutes", "v1")
	seedDefinition(in, "backendtlspolicies", "v1")
	must(t, in.Install(nil))
	all := fmt.Sprint(in.Objects(), commandOf(in), sdktest.Get[k8s.ClusterRole](in, in.Name).Rules)
	if strings.Contains(strings.ToLower(all), "gateway") || !slices.Contains(commandOf(in), "--entryPoints.web.address=:8000") {
		t.Errorf("got %s", all)
	}
}

func TestGatewayNeedsTheKindsThatTraefikWatches(t *testing.T) {
	in := newInstance(t)
	seedDefinition(in, "tlsroutes", "v1alpha2")
	seedDefinition(in, "backendtlspolicies", "v1")
	err := in.Install(sdktest.Values{"gateway": true})
	if err == nil || !strings.Contains(err.Error(), "doesn't serve tlsroutes") {
		t.Fatalf("got %v", err)
	}

	seedDefinition(in, "tlsroutes", "v1")
	must(t, in.Install(sdktest.Values{"gateway": true}))
	var shared gateway
	in.Get(sdk.Ref{APIVersion: gatewayAPIVersion, Kind: "Gateway", Name: in.Name}, &shared)
	ports := sdktest.Get[k8s.Service](in, in.Name).Spec.Ports
	for i, entryPoint := range []string{"web", "websecure"} {
		port := shared.Spec.Listeners[i].Port
		if port != ports[i].Port || !slices.Contains(commandOf(in), fmt.Sprintf("--entryPoints.%s.address=:%d", entryPoint, port)) {
			t.Errorf("the listener's port %d isn't that of both the Service and %s", port, entryPoint)
		}
	}
}

func TestThePlaceholderStandsForNoRealHost(t *testing.T) {
	pair, err := tls.X509KeyPair([]byte(placeholderCertificate), []byte(placeholderKey))
	must(t, err)
	if leaf := pair.Leaf; leaf.IsCA || !slices.Equal(leaf.DNSNames, []string{"placeholder.invalid"}) || leaf.Subject.CommonName != "placeholder.invalid" {
		t.Errorf("it is for %s and %v; a CA: %v", leaf.Subject, leaf.DNSNames, leaf.IsCA)
	}
}
