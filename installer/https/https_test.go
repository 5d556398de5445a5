package https

import (
	"context"
	"errors"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// fakeCluster holds objects whatever their namespace. The user may not read the kind that is hidden.
type fakeCluster struct {
	objects []*object.Object
	hidden  string
}

func clusterOf(t *testing.T, manifests ...string) *fakeCluster {
	t.Helper()
	c := &fakeCluster{}
	for _, manifest := range manifests {
		obj := &object.Object{}
		encoded, err := yaml.YAMLToJSON([]byte("{apiVersion: v1, " + manifest + "}"))
		if err := errors.Join(err, obj.UnmarshalJSON(encoded)); err != nil {
			t.Fatal(manifest, err)
		}
		c.objects = append(c.objects, obj)
	}
	return c
}

func (c *fakeCluster) List(_ context.Context, query cluster.Query) (found []*object.Object, _ error) {
	if query.Resource.Kind == c.hidden {
		return nil, apierrors.NewForbidden(schema.GroupResource{}, "", nil)
	}
	for _, obj := range c.objects {
		if obj.GetKind() == query.Resource.Kind {
			found = append(found, obj)
		}
	}
	return found, nil
}

func (c *fakeCluster) Get(ctx context.Context, target object.Target) (*object.Object, error) {
	all, err := c.List(ctx, cluster.Query{Resource: target.Resource})
	for _, obj := range all {
		if obj.GetName() == target.Name {
			return obj, nil
		}
	}
	return nil, err
}

const ingressSolver, routeSolver, dnsSolver = "{http01: {ingress: {}}}", "{http01: {gatewayHTTPRoute: {}}}", "{dns01: {route53: {}}}"

func acme(kind, name, solver string) string {
	return "kind: " + kind + ", metadata: {name: " + name + "}, spec: {acme: {server: 'https://" + name + "', solvers: [" + solver + "]}}"
}

func siteRequest() Request {
	return Request{Certificate: protocol.Certificate{Name: "site-tls", Hosts: []string{"a.example"}, Ingress: "site", IngressClass: "public"}, Namespace: "shop", Warn: func(string) {}}
}

// outcome is the error, or else the objects as JSON.
func outcome(t *testing.T, request Request, reader Reader) string {
	t.Helper()
	needed, err := request.Needed(t.Context(), reader)
	if err == nil && !needed {
		return "not needed"
	}
	var objects []*object.Object
	if err == nil {
		objects, err = request.Objects(t.Context(), reader)
	}
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, obj := range objects {
		encoded, _ := obj.MarshalJSON()
		text.Write(encoded)
	}
	return text.String()
}

func TestTheIssuerThatIsChosen(t *testing.T) {
	const (
		selfSigned = "kind: Issuer, metadata: {name: webhook}, spec: {selfSigned: {}}"
		ownCA      = "kind: Issuer, metadata: {name: mesh}, spec: {ca: {}}"
		sharedCA   = "kind: ClusterIssuer, metadata: {name: corp}, spec: {ca: {}}"
		earlier    = "kind: Certificate, metadata: {name: site-tls, annotations: {kpkg.dev/chosen-issuer: 'true'}}, spec: {issuerRef: {kind: ClusterIssuer, name: corp}}"
		named      = "kind: Certificate, metadata: {name: site-tls}, spec: {issuerRef: {kind: ClusterIssuer, name: staging}}"
	)
	prod, staging := acme("ClusterIssuer", "prod", ingressSolver), acme("ClusterIssuer", "staging", ingressSolver)
	for name, test := range map[string]struct {
		objects                      []string
		asked, offered, hidden, want string
	}{
		"not staging":               {objects: []string{staging, prod, sharedCA, selfSigned}, want: `"ClusterIssuer","name":"prod"`},
		"the namespace's own":       {objects: []string{prod, acme("Issuer", "team", ingressSolver)}, want: `"Issuer","name":"team"`},
		"a private CA":              {objects: []string{sharedCA, ownCA}, want: `"name":"corp"`},
		"none fit for a site":       {objects: []string{selfSigned, ownCA, staging}, want: "Set tlsIssuer to Issuer/webhook or Issuer/mesh or ClusterIssuer/staging"},
		"several":                   {objects: []string{prod, acme("ClusterIssuer", "other", ingressSolver)}, want: "several issuers"},
		"kpkg's":                    {objects: []string{prod, acme("ClusterIssuer", "acme", ingressSolver)}, offered: "acme", want: `"name":"acme"`},
		"kpkg's, unseen":            {offered: "acme", hidden: "ClusterIssuer", want: `"ClusterIssuer","name":"acme"`},
		"none can be seen":          {hidden: "ClusterIssuer", want: "you may not list"},
		"an upgrade keeps it":       {objects: []string{earlier, sharedCA, prod}, offered: "prod", want: `"name":"corp"`},
		"unless it is gone":         {objects: []string{earlier, prod}, want: `"name":"prod"`},
		"or the user had named it":  {objects: []string{named, staging, prod}, want: `"name":"prod"`},
		"named":                     {objects: []string{earlier, sharedCA, staging}, asked: "staging", want: `"name":"staging"`},
		"named with the wrong kind": {objects: []string{prod}, asked: "Issuer/prod", want: "there is no issuer Issuer/prod"},
		"only for Gateways":         {objects: []string{acme("ClusterIssuer", "prod", routeSolver)}, want: "no solver for an Ingress"},
	} {
		request, reader := siteRequest(), clusterOf(t, test.objects...)
		request.Issuer, request.DefaultIssuer, reader.hidden = test.asked, test.offered, test.hidden
		if got := outcome(t, request, reader); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s\nwant %s", name, got, test.want)
		}
	}
}

func TestTheChallengeGoesToTheRoutesClassUnlessTheIssuerNamesOne(t *testing.T) {
	for solver, want := range map[string]bool{ingressSolver: true, "{http01: {ingress: {class: nginx}}}": false} {
		got := outcome(t, siteRequest(), clusterOf(t, acme("ClusterIssuer", "prod", solver)))
		if strings.Contains(got, `ingressclassname":"public"`) != want {
			t.Errorf("with the solver %s: %s", solver, got)
		}
	}
}

func TestAWildcardNeedsDNS(t *testing.T) {
	request := siteRequest()
	request.Hosts = []string{"a.example", "*.a.example"}
	for solver, want := range map[string]string{ingressSolver: "needs a dns01 solver", dnsSolver: `"dnsNames":["a.example","*.a.example"]`} {
		if got := outcome(t, request, clusterOf(t, acme("ClusterIssuer", "prod", solver))); !strings.Contains(got, want) {
			t.Errorf("with the solver %s: %s", solver, got)
		}
	}
}

func TestHowAGatewayTakesTheCertificate(t *testing.T) {
	listening := func(listener string) string {
		return "{name: edge}, spec: {listeners: [{protocol: HTTP}, " + listener + "]}"
	}
	for gateway, want := range map[string]string{
		"{name: other}": "can't be seen",
		"{name: edge, annotations: {" + protocol.CertificatesFromClassAnnotation + ": traefik}}":          `"ingressClassName":"traefik"`,
		listening("{protocol: HTTPS, hostname: b.example}"):                                               "no HTTPS listener for a.example",
		listening("{protocol: HTTPS, hostname: '*.example', tls: {certificateRefs: [{name: wildcard}]}}"): "not needed",
		listening("{protocol: HTTPS, tls: {certificateRefs: [{name: site-tls}]}}"):                        "not needed",
		listening("{protocol: HTTPS, tls: {certificateRefs: [{name: site-tls, namespace: shop}]}}"):       `parentrefname":"edge"`,
	} {
		request := siteRequest()
		request.Ingress, request.Gateway = "", "infra/edge"
		reader := clusterOf(t, "kind: Gateway, metadata: "+gateway, acme("ClusterIssuer", "prod", routeSolver))
		if got := outcome(t, request, reader); !strings.Contains(got, want) {
			t.Errorf("the Gateway %s: got %s\nwant %s", gateway, got, want)
		}
	}
}

func TestARenderingHasNoSecretToOverwriteTheCertificateWith(t *testing.T) {
	request := siteRequest()
	request.Offline = true
	if got := outcome(t, request, nil); !strings.Contains(got, `"kind":"Certificate"`) || strings.Contains(got, `"kind":"Secret"`) {
		t.Errorf("got %s", got)
	}
}
