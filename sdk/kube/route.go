package kube

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/internal/codec"
	"kpkg.dev/kpkg/sdk/k8s"
)

// chosenAnnotation marks a route whose class or Gateway the user didn't name, so that upgrades keep to it.
const chosenAnnotation = "workload.kpkg.dev/chosen"

// Exposure says how the world reaches a Service. Embed it in a config to give users these settings.
type Exposure struct {
	Host         string `json:"host" doc:"Public host name in lower case, such as app.example.com; adds an Ingress or an HTTPRoute" max:"253" pattern:"^((\\*\\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$"`
	IngressClass string `json:"ingressClass" doc:"Serve host by an Ingress of this class; by default the cluster decides"`
	Gateway      string `json:"gateway" doc:"Serve host by an HTTPRoute on this Gateway, as [NAMESPACE/]NAME[:PORT]; by default the cluster decides" pattern:"^(([a-z0-9][-a-z0-9]*/)?[a-z0-9][-.a-z0-9]*(:[0-9]+)?)?$"`
	TLSSecret    string `json:"tlsSecret" doc:"Secret with the certificate for host, for an Ingress" secretName:"true"`
	// FallbackClass is no setting. It is an IngressClass that the program knows of, for a cluster with no default one.
	FallbackClass string `json:"-"`
}

func (e Exposure) validate() error {
	const needsHost = " is set, but without host there is no route: set host too"
	switch {
	case e.IngressClass != "" && e.Gateway != "":
		return errors.New("ingressClass and gateway can't both be set, as one route serves the host: leave one out, or drop an earlier one with --unset")
	case e.Host != "":
		return nil
	case e.IngressClass != "":
		return errors.New("ingressClass" + needsHost)
	case e.Gateway != "":
		return errors.New("gateway" + needsHost)
	case e.TLSSecret != "":
		return errors.New("tlsSecret" + needsHost)
	}
	return nil
}

// Route leads a host to a Service. With a host, either Ingress or HTTPRoute is set; with none, all its fields are empty.
type Route struct {
	Ingress   *k8s.Ingress
	HTTPRoute *k8s.HTTPRoute
	// Redirect sends plain HTTP to an HTTPRoute that is served by HTTPS. It is nil if no HTTP listener is known to take it.
	// Unless it is given hostnames, it is applied with the HTTPRoute's.
	Redirect *k8s.HTTPRoute
	// URL is where the host is served, such as "https://app.example.com/".
	URL string

	applied group
}

// Expose routes all paths of a host to this port: by an Ingress of the cluster's class, or by an HTTPRoute
// where the cluster runs the Gateway API instead. An upgrade keeps that choice while the class or Gateway lasts.
// A host that is served by HTTPS is not served in clear too.
// It reads the cluster, so call it before running a Job: a plan can't foresee a read that comes after one.
func (s *Service) Expose(c *sdk.Context, e Exposure) (*Route, error) {
	if err := e.validate(); err != nil || e.Host == "" {
		return &Route{applied: s}, err
	}
	// An Ingress could take a second host for another port, but an HTTPRoute couldn't: refuse on every cluster.
	if s.port.pods.exposed {
		return nil, errors.New(s.port.pods.name + " is exposed twice: add further hosts to the Ingress or HTTPRoute of its one route")
	}
	s.port.pods.exposed = true
	way, err := findWay(c, e, s.Object.Metadata.Name)
	if err != nil {
		return nil, err
	}
	marks := map[string]string{}
	if e.IngressClass == "" && e.Gateway == "" && (way.class != "" || way.gateway.Name != "") {
		marks[chosenAnnotation] = "true"
	}
	if way.gateway.Name == "" {
		ingress := s.Ingress(e.Host).Class(way.class).TLS(e.TLSSecret)
		maps.Copy(marks, ingress.Object.Metadata.Annotations)
		ingress.Object.Metadata.Annotations = marks
		return &Route{Ingress: ingress.Object, URL: url(e.TLSSecret != "", e.Host, 0), applied: ingress}, nil
	}
	return s.exposeOnGateway(c, e, way, marks)
}

func (s *Service) exposeOnGateway(c *sdk.Context, e Exposure, w way, marks map[string]string) (*Route, error) {
	name := s.Object.Metadata.Name
	found, err := findListeners(c, e, w, name)
	if err != nil {
		return nil, err
	}
	serving, redirecting := found.split(w.port)
	main := serving.main()
	secure := main.Protocol == "HTTPS"
	if gateway := gatewayName(w.gateway); e.TLSSecret != "" && !secure {
		return nil, errors.New("tlsSecret is set, but the Gateway " + gateway + " serves " + e.Host +
			" without TLS, and an HTTPRoute can't bring a certificate: give the Gateway an HTTPS listener, or leave tlsSecret out")
	} else if e.TLSSecret != "" {
		c.Warn("tlsSecret is not used: the Gateway " + gateway + " holds the certificate for " + e.Host)
	}
	record, err := codec.Marshal(slices.Concat(serving, redirecting))
	if err != nil {
		return nil, err
	}
	marks[listenersAnnotation] = string(record)
	route := &Route{URL: url(secure, e.Host, main.Port), applied: s, HTTPRoute: &k8s.HTTPRoute{
		Metadata: k8s.ObjectMeta{Name: name, Annotations: marks},
		Spec: k8s.HTTPRouteSpec{
			ParentRefs: serving.parentRefs(w.gateway),
			Hostnames:  []string{e.Host},
			Rules:      []k8s.HTTPRouteRule{{BackendRefs: []k8s.HTTPBackendRef{{Name: name, Port: new(s.number())}}}},
		},
	}}
	if len(redirecting) > 0 {
		route.Redirect = newRedirect(Name(name, "https-redirect"), redirecting.parentRefs(w.gateway), main.Port)
	}
	return route, nil
}

func newRedirect(name string, parents []k8s.GatewayParentReference, port int32) *k8s.HTTPRoute {
	redirect := &k8s.HTTPRequestRedirectFilter{Scheme: new("https"), StatusCode: new(301)}
	if port != httpsPort {
		redirect.Port = &port
	}
	return &k8s.HTTPRoute{
		Metadata: k8s.ObjectMeta{Name: name},
		Spec: k8s.HTTPRouteSpec{
			ParentRefs: parents,
			Rules:      []k8s.HTTPRouteRule{{Filters: []k8s.HTTPRouteFilter{{Type: "RequestRedirect", RequestRedirect: redirect}}}},
		},
	}
}

// Objects returns the Service and what routes to it.
func (r *Route) Objects() ([]any, error) {
	objects, err := r.applied.Objects()
	if r.HTTPRoute == nil {
		return objects, err
	}
	objects = append(objects, r.HTTPRoute)
	if r.Redirect != nil {
		if len(r.Redirect.Spec.Hostnames) == 0 {
			r.Redirect.Spec.Hostnames = r.HTTPRoute.Spec.Hostnames
		}
		objects = append(objects, r.Redirect)
	}
	return objects, err
}

func url(secure bool, host string, port int32) string {
	scheme, usual := "http", int32(httpPort)
	if secure {
		scheme, usual = "https", httpsPort
	}
	if cmp.Or(port, usual) != usual {
		host += ":" + string(k8s.Int(port))
	}
	return scheme + "://" + host + "/"
}
