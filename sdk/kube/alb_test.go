package kube

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func servedBy(controller string, parameters protocol.ALBParameters) sdk.Facts {
	return sdk.Facts{IngressClasses: classes("edge", "edge"), IngressControllers: []protocol.IngressController{{Class: "edge", Name: controller, ALB: parameters}}}
}

var awsController = servedBy("ingress.k8s.aws/alb", protocol.ALBParameters{})

// albAnnotations lists those of the instance's Ingress, without their prefix.
func albAnnotations(in *sdktest.Instance) string {
	annotations := sdktest.Get[k8s.Ingress](in, in.Name).Metadata.Annotations
	var found []string
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if name, ok := strings.CutPrefix(key, albPrefix); ok {
			found = append(found, name+"="+annotations[key])
		}
	}
	return strings.Join(found, " ")
}

func TestALBDefaults(t *testing.T) {
	const always, public = "success-codes=200-499 target-type=ip", "scheme=internet-facing "
	const both, onlyHTTPS = `listen-ports=[{"HTTP":80},{"HTTPS":443}] `, `listen-ports=[{"HTTPS":443}] `
	given := func(name, value string) sdktest.Values {
		return sdktest.Values{"routeAnnotations": sdktest.Values{albPrefix + name: value}}
	}
	for name, test := range map[string]struct {
		facts         sdk.Facts
		values        sdktest.Values
		want, outcome string
	}{
		"plain":              {awsController, nil, public + always, "http://a.b.test/ []"},
		"Auto Mode":          {servedBy("eks.amazonaws.com/alb", protocol.ALBParameters{}), sdktest.Values{"ingressClass": "edge"}, public + always, "http://"},
		"another controller": {servedBy("k8s.io/ingress-nginx", protocol.ALBParameters{}), nil, "", "http://"},
		"unseen classes":     {sdk.Facts{APIs: []string{"elbv2.k8s.aws/v1beta1"}}, nil, public + always, "http://"},
		"no cluster":         {sdk.Facts{}, sdktest.Values{"ingressClass": "alb"}, public + always, "http://"},
		"the user's scheme":  {awsController, given("scheme", "internal"), "scheme=internal " + always, "http://"},
		"tlsSecret":          {awsController, sdktest.Values{"tlsSecret": "t"}, both + public + "ssl-redirect=443 " + always, "https://a.b.test/ [AWS's load balancer doesn't read tlsSecret"},
		"a certificate":      {awsController, given("certificate-arn", "arn"), "certificate-arn=arn " + both + public + "ssl-redirect=443 " + always, "https://a.b.test/ []"},
		"the user's ports": {awsController, given("listen-ports", `[{"HTTP":80},{"HTTPS":8443}]`),
			`listen-ports=[{"HTTP":80},{"HTTPS":8443}] ` + public + "ssl-redirect=8443 " + always, "https://a.b.test:8443/"},
		"the user's group":   {awsController, given("group.name", "g"), "group.name=g " + always, "http://"},
		"the class's group":  {servedBy("ingress.k8s.aws/alb", protocol.ALBParameters{Group: "g", HasCertificate: true}), nil, onlyHTTPS + always, "https://"},
		"the class's scheme": {servedBy("ingress.k8s.aws/alb", protocol.ALBParameters{Scheme: "internal"}), nil, always, "http://"},
	} {
		in, install := exposed(t)
		if outcome := install(test.facts, test.values); !strings.Contains(outcome, " "+test.outcome) {
			t.Errorf("%s: got %s, want %s", name, outcome, test.outcome)
		} else if got := albAnnotations(in); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
	_, install := exposed(t)
	if got := install(awsController, given("listen-ports", "443")); !strings.Contains(got, "listen-ports names no port") {
		t.Errorf("bad ports gave %s", got)
	}
}

func TestAnUpgradeDoesNotPublishAnInternalLoadBalancer(t *testing.T) {
	for address, wantsScheme := range map[string]bool{"internal.elb.test": false, "": true} {
		in, install := exposed(t)
		install(awsController, nil)
		earlier := &k8s.Ingress{Metadata: k8s.ObjectMeta{Name: in.Name}, Spec: k8s.IngressSpec{IngressClassName: new("edge")}}
		if address != "" {
			earlier.Status.LoadBalancer.Ingress = []k8s.IngressLoadBalancerIngress{{Hostname: address}}
		}
		in.Seed(earlier)
		install(awsController, nil)
		if got := albAnnotations(in); strings.Contains(got, "scheme") != wantsScheme {
			t.Errorf("with the address %q, it has %s", address, got)
		}
	}
}

func TestASchemeThatOthersHaveSetStays(t *testing.T) {
	in, install := exposed(t)
	install(awsController, nil)
	in.Seed(&k8s.Ingress{Metadata: k8s.ObjectMeta{Name: in.Name, Annotations: map[string]string{albPrefix + "scheme": "internal"}}})
	install(awsController, nil)
	if got := albAnnotations(in); !strings.Contains(got, "scheme=internal") {
		t.Errorf("it has %s", got)
	}
}

func TestALBChecksTheReadinessPathOfAnyIngress(t *testing.T) {
	in := sdktest.New(t, sdk.Package[struct{}]{Install: func(c *sdk.Context, _ struct{}) error {
		app := NewDeployment(c.Name, "image")
		web := app.Port("http", 8080)
		ingress := web.Service().Ingress("a.test")
		return c.Apply(app.Ready(web.HTTPProbe("/up")), ingress)
	}})
	in.Facts = awsController
	if err := in.Install(nil); err != nil {
		t.Fatal(err)
	}
	if got := albAnnotations(in); got != "healthcheck-path=/up scheme=internet-facing success-codes=200-399 target-type=ip" {
		t.Errorf("got %s", got)
	}
}
