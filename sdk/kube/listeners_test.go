package kube

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

var (
	anyHTTP       = protocol.Listener{Name: "http", Protocol: "HTTP", Port: 80}
	wildcardHTTPS = protocol.Listener{Name: "wildcard", Protocol: "HTTPS", Port: 443, Hostname: "*.b.test"}
	exactHTTPS    = protocol.Listener{Name: "exact", Protocol: "HTTPS", Port: 8443, Hostname: "a.b.test"}
	otherHTTPS    = protocol.Listener{Name: "other", Protocol: "HTTPS", Port: 443, Hostname: "c.test"}
)

func edge(all ...protocol.Listener) sdk.Facts {
	return cluster(noClass, protocol.Gateway{Namespace: "edge", Name: "g", Listeners: all})
}

// attached returns an instance, and a function that installs it and gives its URL, its route's listeners, and its redirect's.
func attached(t *testing.T) (*sdktest.Instance, func(sdk.Facts, sdktest.Values) string) {
	in, install := exposed(t)
	parents := func(route *k8s.HTTPRoute) (names []string) {
		for _, ref := range route.Spec.ParentRefs {
			switch {
			case ref.SectionName != nil:
				names = append(names, *ref.SectionName)
			case ref.Port != nil:
				names = append(names, fmt.Sprint(":", *ref.Port))
			default:
				names = append(names, "every listener")
			}
		}
		return names
	}
	return in, func(facts sdk.Facts, values sdktest.Values) string {
		outcome := install(facts, values)
		if strings.HasPrefix(outcome, "error") {
			return outcome
		}
		route := sdktest.Get[k8s.HTTPRoute](in, "app")
		text := fmt.Sprint(strings.Fields(outcome)[2], " on ", parents(route))
		if !slices.Contains(in.Objects(), "HTTPRoute/app-https-redirect") {
			return text
		}
		redirect := sdktest.Get[k8s.HTTPRoute](in, "app-https-redirect")
		rule := redirect.Spec.Rules[0]
		filter := rule.Filters[0].RequestRedirect
		if len(rule.BackendRefs) > 0 || *filter.Scheme != "https" || !slices.Equal(redirect.Spec.Hostnames, route.Spec.Hostnames) {
			t.Errorf("the redirect is %+v", redirect.Spec)
		}
		text += fmt.Sprint(", redirect on ", parents(redirect))
		if filter.Port != nil {
			text += fmt.Sprint(" to :", *filter.Port)
		}
		return text
	}
}

func TestAnHTTPSRouteIsNotAttachedToHTTP(t *testing.T) {
	var many []protocol.Listener
	for i := range 33 {
		many = append(many, protocol.Listener{Name: fmt.Sprint("l", i), Protocol: "HTTPS", Port: 443, Hostname: fmt.Sprint("h", i, ".b.test")})
	}
	for _, test := range []struct {
		facts  sdk.Facts
		values sdktest.Values
		want   string
	}{
		{edge(anyHTTP, exactHTTPS, wildcardHTTPS, otherHTTPS), nil, "https://a.b.test/ on [exact wildcard], redirect on [http]"},
		{edge(anyHTTP, exactHTTPS), nil, "https://a.b.test:8443/ on [exact], redirect on [http] to :8443"},
		{edge(wildcardHTTPS), nil, "https://a.b.test/ on [wildcard]"},
		{edge(anyHTTP, otherHTTPS), nil, "http://a.b.test/ on [http]"},
		{edge(many...), sdktest.Values{"host": "*.b.test"}, "https://*.b.test/ on [:443]"},
		{edge(anyHTTP, exactHTTPS, wildcardHTTPS), sdktest.Values{"gateway": "edge/g:443"}, "https://a.b.test/ on [wildcard], redirect on [http]"},
		{edge(anyHTTP, wildcardHTTPS), sdktest.Values{"gateway": "edge/g:80"}, "http://a.b.test/ on [http]"},
		{edge(anyHTTP), sdktest.Values{"gateway": "edge/g:443"}, "https://a.b.test/ on [:443]"},
		{cluster(noClass), sdktest.Values{"gateway": "edge/absent"}, "https://a.b.test/ on [:443]"},
		{cluster(unseen), sdktest.Values{"gateway": "edge/g"}, "https://a.b.test/ on [:443]"},
		{cluster(unseen), sdktest.Values{"gateway": "edge/g:8443"}, "https://a.b.test:8443/ on [:8443]"},
		{cluster(unseen), sdktest.Values{"gateway": "edge/g:80"}, "http://a.b.test/ on [:80]"},
		{cluster(unseen), sdktest.Values{"gateway": "edge/g:9000", "tlsSecret": "t"}, "https://a.b.test:9000/ on [:9000]"},
	} {
		_, install := attached(t)
		if got := install(test.facts, test.values); got != test.want {
			t.Errorf("%v on %+v\n got %s\nwant %s", test.values, test.facts.Gateways, got, test.want)
		}
	}
}

func TestUpgradesKeepToTheListeners(t *testing.T) {
	in, install := attached(t)
	expect := func(want string, facts sdk.Facts, values sdktest.Values) {
		t.Helper()
		got := install(facts, values)
		refusedAsWanted := strings.HasPrefix(want, "error") && strings.HasPrefix(got, want)
		if got != want && !refusedAsWanted {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	const refusal = "error: can't tell which listeners of the Gateway edge/g"
	expect("http://a.b.test/ on [http]", edge(anyHTTP), nil)
	expect("http://a.b.test/ on [http]", cluster(unseen), nil)
	expect(refusal, cluster(unseen), sdktest.Values{"host": "c.test"}) // it may have an HTTPS listener
	expect("https://a.b.test/ on [wildcard], redirect on [http]", edge(anyHTTP, wildcardHTTPS), nil)
	expect("https://a.b.test/ on [wildcard], redirect on [http]", cluster(unseen), nil)
	expect("https://z.b.test/ on [wildcard], redirect on [http]", cluster(unseen), sdktest.Values{"host": "z.b.test", "gateway": "edge/g"})
	expect("https://a.b.test/ on [:443]", cluster(unseen), sdktest.Values{"gateway": "edge/another"})

	onEveryListener := &k8s.HTTPRoute{
		Metadata: k8s.ObjectMeta{Name: in.Name, Annotations: map[string]string{chosenAnnotation: "true"}},
		Spec:     k8s.HTTPRouteSpec{Hostnames: []string{"a.b.test"}, ParentRefs: []k8s.GatewayParentReference{{Namespace: new("edge"), Name: "g"}}},
	}
	in.Seed(onEveryListener)
	expect(refusal, cluster(unseen), nil)
	expect("https://a.b.test/ on [:443]", cluster(unseen), sdktest.Values{"tlsSecret": "t"})
	in.Seed(onEveryListener)
	expect("https://a.b.test/ on [wildcard], redirect on [http]", edge(anyHTTP, wildcardHTTPS), nil)
}
