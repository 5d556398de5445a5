package kube

import (
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestAnIngressTakesHostsAndAnnotations(t *testing.T) {
	const allowHTTP = "kubernetes.io/ingress.allow-http"
	in, install := exposed(t)
	outcome := install(cluster(classes("x", "x")), sdktest.Values{
		"extraHosts": []string{"c.test", "a.b.test", "c.test"}, "tlsSecret": "t",
		"routeAnnotations": sdktest.Values{allowHTTP: "true", classAnnotation: "gce-internal"},
	})
	if outcome != "ingress https://a.b.test/ []" {
		t.Fatal(outcome)
	}
	ingress := sdktest.Get[k8s.Ingress](in, in.Name)
	if len(ingress.Spec.Rules) != 2 || !slices.Equal(ingress.Spec.TLS[0].Hosts, []string{"a.b.test", "c.test"}) || ingress.Metadata.Annotations[allowHTTP] != "true" {
		t.Errorf("got %+v", ingress)
	}
}

func TestAnHTTPRouteAttachesToTheListenersOfAllItsHosts(t *testing.T) {
	edge := protocol.Gateway{Namespace: "edge", Name: "g", Listeners: []protocol.Listener{
		{Name: "web", Protocol: "HTTP", Port: 80},
		{Name: "a", Protocol: "HTTPS", Port: 443, Hostname: "a.b.test"},
		{Name: "c", Protocol: "HTTPS", Port: 443, Hostname: "c.test"},
	}}
	in, install := exposed(t)
	values := sdktest.Values{"extraHosts": []string{"c.test"}, "routeAnnotations": sdktest.Values{"example.com/team": "shop"}}
	// The second is an upgrade by a user who can't see the Gateway.
	for _, facts := range []sdk.Facts{cluster(noClass, edge, gateway("other", "a.b.test", "HTTP", 80)), cluster(unseen)} {
		if outcome := install(facts, values); outcome != "gateway edge/g https://a.b.test/ []" {
			t.Fatal(outcome)
		}
		route, redirect := sdktest.Get[k8s.HTTPRoute](in, "app"), sdktest.Get[k8s.HTTPRoute](in, "app-https-redirect")
		var sections []string
		for _, parent := range slices.Concat(route.Spec.ParentRefs, redirect.Spec.ParentRefs) {
			sections = append(sections, *parent.SectionName)
		}
		got := strings.Join(slices.Concat(sections, route.Spec.Hostnames, redirect.Spec.Hostnames), " ")
		if got != "a c web a.b.test c.test a.b.test c.test" || route.Metadata.Annotations["example.com/team"] != "shop" {
			t.Errorf("got %s, with %v", got, route.Metadata.Annotations)
		}
	}
	if got := install(cluster(noClass, edge), sdktest.Values{"extraHosts": []string{"d.test"}}); !strings.Contains(got, "serves a.b.test by HTTPS and d.test by HTTP") {
		t.Errorf("a host with no HTTPS gave %s", got)
	}
}

func TestBadHostsAndAnnotationsAreExplained(t *testing.T) {
	annotation := func(key string) sdktest.Values { return sdktest.Values{key: "v"} }
	for want, values := range map[string]sdktest.Values{
		"extraHosts is set, but without host":        {"host": "", "extraHosts": []string{"c.test"}},
		"routeAnnotations is set, but without host":  {"host": "", "routeAnnotations": annotation("a")},
		`"a b" is not an annotation's key`:           {"routeAnnotations": annotation("a b")},
		`"a/b/c" is not an annotation's key`:         {"routeAnnotations": annotation("a/b/c")},
		`"a.test/" is not an annotation's key`:       {"routeAnnotations": annotation("a.test/")},
		"as the package manages it":                  {"routeAnnotations": annotation(chosenAnnotation)},
		"ingressClass is x, and the annotation":      {"ingressClass": "x", "routeAnnotations": annotation(classAnnotation)},
		"16 hosts at most":                           {"extraHosts": strings.Split("abcdefghijklmnop", "")},
		"has no listener that takes routes for c.io": {"extraHosts": []string{"c.io"}},
	} {
		_, install := exposed(t)
		if got := install(cluster(noClass, secure), values); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
