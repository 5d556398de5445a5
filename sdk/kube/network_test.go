package kube

import (
	"maps"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestAnIngressWithTLSForAllHostsRefusesPlainHTTP(t *testing.T) {
	httpsOnly := map[string]string{
		"kubernetes.io/ingress.allow-http":         "false",
		"ingress.kubernetes.io/force-ssl-redirect": "true",
		"appgw.ingress.kubernetes.io/ssl-redirect": "true",
		"traefik.ingress.kubernetes.io/router.tls": "true",
	}
	overridden := maps.Clone(httpsOnly)
	overridden["kubernetes.io/ingress.allow-http"] = "true"
	for name, test := range map[string]struct {
		change func(*Ingress)
		want   map[string]string
	}{
		"no TLS":   {func(*Ingress) {}, nil},
		"TLS":      {func(i *Ingress) { i.TLS("t") }, httpsOnly},
		"wildcard": {func(i *Ingress) { i.Object.Spec.TLS = []k8s.IngressTLS{{Hosts: []string{"*.b.test"}}} }, httpsOnly},
		"one host": {func(i *Ingress) { i.Object.Spec.TLS = []k8s.IngressTLS{{Hosts: []string{"a.b.test"}}} }, nil},
		"the program's own value": {func(i *Ingress) {
			i.TLS("t").Object.Metadata.Annotations = map[string]string{"kubernetes.io/ingress.allow-http": "true"}
		}, overridden},
	} {
		in := sdktest.New(t, sdk.Package[struct{}]{Install: func(c *sdk.Context, _ struct{}) error {
			service := NewDeployment(c.Name, "image").Port("http", 80).Service()
			service.Ingress("a.b.test")
			ingress := service.Ingress("c.b.test")
			test.change(ingress)
			return c.Apply(ingress)
		}})
		if err := in.Install(nil); err != nil {
			t.Fatal(err)
		}
		if got := sdktest.Get[k8s.Ingress](in, in.Name).Metadata.Annotations; !maps.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
