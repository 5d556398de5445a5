package kube_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func newSite(t *testing.T) *sdktest.Instance {
	t.Helper()
	in := sdktest.New(t, sdk.Package[kube.Exposure]{Install: func(c *sdk.Context, exposure kube.Exposure) error {
		app := kube.NewDeployment(c.Name, "site:1")
		route, err := app.Port("http", 8080).Service().Expose(c, exposure)
		if err != nil {
			return err
		}
		c.Note(route.URL)
		return c.Apply(app, route)
	}})
	in.Manifest = &sdktest.Manifest{} // it declares nothing
	return in
}

func TestTLSAutoAsksForTheIngressesCertificate(t *testing.T) {
	in := newSite(t)
	in.Dependencies = map[string]sdktest.Values{"ingress": {"class": "edge"}}
	if err := in.Install(sdktest.Values{"host": "a.example", "extraHosts": []string{"b.example"}, "tls": "auto", "tlsIssuer": "corp"}); err != nil {
		t.Fatal(err)
	}
	var asked []sdk.Certificate
	for _, effect := range in.Last.Effects {
		if effect.Certificate != nil {
			asked = append(asked, *effect.Certificate)
		}
	}
	hosts := []string{"a.example", "b.example"}
	if want := []sdk.Certificate{{Name: "app-tls", Hosts: hosts, Issuer: "corp", Ingress: "app", IngressClass: "edge"}}; !reflect.DeepEqual(asked, want) {
		t.Errorf("it asked for %+v", asked)
	}
	if served := sdktest.Get[k8s.Ingress](in, "app").Spec.TLS; !reflect.DeepEqual(served, []k8s.IngressTLS{{Hosts: hosts, SecretName: "app-tls"}}) {
		t.Errorf("the Ingress serves %+v", served)
	}
	if url := in.Last.Notes[0]; url != "https://a.example/" {
		t.Errorf("the URL is %s", url)
	}
}

func TestTLSSettingsThatClash(t *testing.T) {
	for want, values := range map[string]sdktest.Values{
		"set host too":         {"tls": "auto"},
		"set tls=auto too":     {"host": "a.example", "tlsIssuer": "corp"},
		"can't both be set":    {"host": "a.example", "tls": "auto", "tlsSecret": "mine"},
		"a second certificate": {"host": "a.example", "tls": "auto", "routeAnnotations": map[string]string{"cert-manager.io/issuer": "x"}},
	} {
		if err := newSite(t).Install(values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v", values, err)
		}
	}
}

func TestTheGatewayOfOneOfTwoControllersIsNoGuess(t *testing.T) {
	in := newSite(t)
	in.Facts.APIs = append(in.Facts.APIs, "gateway.networking.k8s.io/v1")
	in.Facts.IngressClasses.Names = []string{"internal", "public"}
	in.Facts.IngressControllers = []protocol.IngressController{{Class: "internal", Name: "traefik"}, {Class: "public", Name: "traefik"}}
	in.Facts.Gateways = protocol.Gateways{Known: true, Items: []protocol.Gateway{{Namespace: "public", Name: "public", Listeners: []protocol.Listener{{Name: "http", Protocol: "HTTP", Port: 80}}}}}
	if err := in.Install(sdktest.Values{"host": "a.example"}); err != nil {
		t.Fatal(err)
	}
	if slices.Contains(in.Objects(), "HTTPRoute/app") || !strings.Contains(strings.Join(in.Last.Warnings, ""), "set ingressClass") {
		t.Errorf("it made %v, and warned %q", in.Objects(), in.Last.Warnings)
	}
}

func TestAMistypedClassIsNoticed(t *testing.T) {
	const want = "there is no IngressClass intrenal"
	in := newSite(t)
	in.Facts.IngressClasses.Names = []string{"internal"}
	if err := in.Install(sdktest.Values{"host": "a.example", "ingressClass": "intrenal", "tls": "auto"}); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("with a certificate: %v", err)
	}
	if err := in.Install(sdktest.Values{"host": "a.example", "ingressClass": "intrenal"}); err != nil || !strings.Contains(strings.Join(in.Last.Warnings, ""), want) {
		t.Errorf("without: %v, and the warnings %q", err, in.Last.Warnings)
	}
}
