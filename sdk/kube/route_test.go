package kube

import (
	"fmt"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

// exposed returns an instance, and a function that installs it with a host and says what came of that.
func exposed(t *testing.T) (*sdktest.Instance, func(sdk.Facts, sdktest.Values) string) {
	var route *Route
	in := sdktest.New(t, sdk.Package[Exposure]{Install: func(c *sdk.Context, e Exposure) (err error) {
		if route, err = NewDeployment(c.Name, "image").Port("http", 8080).ServiceOn(80).Expose(c, e); err != nil {
			return err
		}
		return c.Apply(route)
	}})
	return in, func(facts sdk.Facts, more sdktest.Values) string {
		values := sdktest.Values{"host": "a.b.test"}
		for name, value := range more {
			values[name] = value
		}
		in.Facts = facts
		if err := in.Install(values); err != nil {
			return "error: " + err.Error()
		}
		through := "nothing"
		if route.HTTPRoute != nil {
			parent := route.HTTPRoute.Spec.ParentRefs[0]
			through = "gateway " + *parent.Namespace + "/" + parent.Name
		} else if route.Ingress != nil {
			if through = "ingress"; route.Ingress.Spec.IngressClassName != nil {
				through += " " + *route.Ingress.Spec.IngressClassName
			}
		}
		return fmt.Sprint(through, " ", route.URL, " ", in.Last.Warnings)
	}
}

func cluster(classes protocol.Classes, gateways ...protocol.Gateway) sdk.Facts {
	return sdk.Facts{APIs: []string{gatewayAPI}, IngressClasses: classes, Gateways: protocol.Gateways{Known: classes.Known, Items: gateways}}
}

func classes(defaultName string, names ...string) protocol.Classes {
	return protocol.Classes{Known: true, Default: defaultName, Names: names}
}

func gateway(namespace, hostname, scheme string, port int32) protocol.Gateway {
	return protocol.Gateway{Namespace: namespace, Name: "g", Listeners: []protocol.Listener{{Protocol: scheme, Port: port, Hostname: hostname}}}
}

var (
	noClass, unseen = classes(""), protocol.Classes{}
	plain, secure   = gateway("plain", "", "HTTP", 80), gateway("secure", "*.test", "HTTPS", 8443)
)

func TestExposeFitsTheCluster(t *testing.T) {
	for _, test := range []struct {
		facts  sdk.Facts
		values sdktest.Values
		want   string
	}{
		{sdk.Facts{}, nil, "ingress http://a.b.test/ []"},
		{sdk.Facts{}, sdktest.Values{"gateway": "g"}, "gateway test/g https://a.b.test/ [the listeners of the Gateway test/g can't be seen"},
		{sdk.Facts{IngressClasses: noClass, BuiltInIngressController: "GKE"}, nil, "ingress http://a.b.test/ []"},
		{sdk.Facts{IngressClasses: noClass}, nil, "ingress http://a.b.test/ [the cluster has no IngressClass"},
		{cluster(noClass, plain), sdktest.Values{"gateway": "plain/g:70000"}, "error: gateway ends in :70000, which is no port"},
		{cluster(noClass, plain), sdktest.Values{"host": ""}, "nothing  []"},
		{cluster(classes("y", "x", "y"), plain), sdktest.Values{"tlsSecret": "t"}, "ingress y https://a.b.test/ []"},
		{cluster(classes("", "x"), plain), nil, "ingress x "},
		{cluster(classes("", "x", "y")), nil, "ingress http://a.b.test/ [no IngressClass is the default"},
		{cluster(classes("", "x", "y"), plain), nil, "gateway plain/g http://a.b.test/ []"},
		{cluster(noClass, secure, gateway("other", "*.a.b.test", "HTTP", 80)), nil, "gateway secure/g https://a.b.test:8443/ []"},
		{cluster(noClass, gateway("one", "x.b.test", "HTTP", 80)), sdktest.Values{"host": "*.b.test"}, "gateway one/g "},
		{cluster(noClass, plain, gateway("test", "a.b.test", "HTTP", 80)), nil, "gateway test/g "},
		{cluster(noClass, plain, secure), nil, "error: several Gateways could serve a.b.test: set gateway to plain/g or secure/g"},
		{cluster(noClass, plain, secure), sdktest.Values{"gateway": "secure/g"}, "gateway secure/g https://a.b.test:8443/ []"},
		{cluster(noClass, plain), sdktest.Values{"gateway": "g"}, "gateway test/g https://a.b.test/ [there is no Gateway test/g"},
		{cluster(unseen), nil, "ingress http://a.b.test/ [you may not list"},
		{cluster(noClass, plain), sdktest.Values{"tlsSecret": "t"}, "error: tlsSecret is set, but the Gateway plain/g"},
		{cluster(noClass, secure), sdktest.Values{"tlsSecret": "t"}, "gateway secure/g https://a.b.test:8443/ [tlsSecret is not used"},
		{sdk.Facts{}, sdktest.Values{"gateway": "g", "ingressClass": "x"}, "error: ingressClass and gateway"},
		{sdk.Facts{}, sdktest.Values{"host": "", "gateway": "g"}, "error: gateway is set, but without host"},
		{sdk.Facts{}, sdktest.Values{"host": "", "ingressClass": "x"}, "error: ingressClass is set, but without host"},
		{sdk.Facts{}, sdktest.Values{"host": "", "tlsSecret": "t"}, "error: tlsSecret is set, but without host"},
	} {
		_, install := exposed(t)
		if got := install(test.facts, test.values); !strings.HasPrefix(got, test.want) {
			t.Errorf("%v on %+v\n got %s\nwant %s", test.values, test.facts, got, test.want)
		}
	}
}

func TestUpgradesKeepAHostWhereItIsServed(t *testing.T) {
	in, install := exposed(t)
	expect := func(want string, facts sdk.Facts, values sdktest.Values) {
		t.Helper()
		if got := install(facts, values); !strings.HasPrefix(got, want+" http") {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	expect("ingress", cluster(noClass), nil)
	expect("gateway plain/g", cluster(noClass, plain), nil) // nothing served the Ingress
	expect("gateway plain/g", cluster(classes("x", "x"), plain, secure), nil)
	expect("gateway plain/g", cluster(unseen), nil)
	expect("ingress x", cluster(classes("x", "x")), nil) // the Gateway is gone
	expect("ingress x", cluster(classes("y", "x", "y")), nil)
	expect("ingress x", cluster(unseen), nil)
	expect("ingress z", cluster(unseen), sdktest.Values{"ingressClass": "z"})
	expect("ingress y", cluster(classes("y", "y", "z")), nil) // what the user named goes with the setting

	served := &k8s.Ingress{Metadata: k8s.ObjectMeta{Name: in.Name}}
	served.Status.LoadBalancer.Ingress = []k8s.IngressLoadBalancerIngress{{IP: "192.0.2.1"}}
	in.Seed(served)
	expect("ingress", cluster(noClass, plain), nil)
}

// A program that reads the cluster can't be rendered without one.
func TestFirstInstallNeedsOnlyFacts(t *testing.T) {
	in, install := exposed(t)
	install(cluster(noClass, plain), nil)
	for _, effect := range in.Last.Effects {
		if effect.Get != nil || effect.List != nil {
			t.Errorf("it read %v %v", effect.Get, effect.List)
		}
	}
}

func TestAWorkloadHasOneRoute(t *testing.T) {
	in := sdktest.New(t, sdk.Package[struct{}]{Install: func(c *sdk.Context, _ struct{}) error {
		app := NewDeployment(c.Name, "image")
		if _, err := app.Port("web", 80).Service().Expose(c, Exposure{Host: "a.test"}); err != nil {
			t.Error(err)
		}
		_, err := app.Port("admin", 81).Service().Expose(c, Exposure{Host: "b.test"})
		return err
	}})
	if err := in.Install(nil); err == nil || !strings.Contains(err.Error(), "exposed twice") {
		t.Errorf("got %v", err)
	}
}
