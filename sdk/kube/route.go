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

// maxRouteHostnames is the most that the Gateway API takes in one HTTPRoute.
const maxRouteHostnames = 16

// Route leads hosts to a Service. With a host, either Ingress or HTTPRoute is set; with none, all its fields are empty.
type Route struct {
	Ingress   *k8s.Ingress
	HTTPRoute *k8s.HTTPRoute
	// Redirect sends plain HTTP to an HTTPRoute that is served by HTTPS. It is nil if no HTTP listener is known to take it.
	// Unless it is given hostnames, it is applied with the HTTPRoute's.
	Redirect *k8s.HTTPRoute
	// URL is where the first host is served, such as "https://app.example.com/".
	URL string

	applied group
}

// Expose routes all paths of the hosts to this port: by an Ingress of the cluster's class, or by an HTTPRoute
// where the cluster runs the Gateway API instead. An upgrade keeps that choice while the class or Gateway lasts.
// A host that is served by HTTPS is not served in clear too.
// It reads the cluster, so call it before running a Job: a plan can't foresee a read that comes after one. With [TLSAuto] it also asks for the certificate.
func (s *Service) Expose(c *sdk.Context, e Exposure) (*Route, error) {
	if err := e.validate(); err != nil || e.Host == "" {
		return &Route{applied: s}, err
	}
	// An Ingress could take a second host for another port, but an HTTPRoute couldn't: refuse on every cluster.
	if s.port.pods.exposed {
		return nil, errors.New(s.port.pods.name + " is exposed twice: add further hosts to the Ingress or HTTPRoute of its one route")
	}
	s.port.pods.exposed = true
	if e.TLS == TLSAuto && e.Gateway+e.RouteAnnotations[classAnnotation] == "" {
		class, err := needController(c)
		if err != nil {
			return nil, err
		}
		e.FallbackClass = cmp.Or(e.FallbackClass, class)
	}
	facts, err := c.Facts()
	if err != nil {
		return nil, err
	}
	way, err := findWay(c, facts, e, s.Object.Metadata.Name)
	if err != nil {
		return nil, err
	}
	annotations := map[string]string{}
	maps.Copy(annotations, e.RouteAnnotations)
	if e.IngressClass == "" && e.Gateway == "" && (way.class != "" || way.gateway.Name != "") {
		annotations[chosenAnnotation] = "true"
	}
	if way.gateway.Name == "" {
		return s.exposeByIngress(c, facts, e, way, annotations)
	}
	return s.exposeOnGateway(c, e, way, annotations)
}

func (s *Service) exposeByIngress(c *sdk.Context, facts sdk.Facts, e Exposure, w way, annotations map[string]string) (*Route, error) {
	certificate := e.certificate(s.Object.Metadata.Name)
	if e.TLS == TLSAuto {
		e.TLSSecret = certificate.Name
	}
	ingress := s.Ingress("").Class(w.class).TLS(e.TLSSecret)
	for _, host := range e.hosts() {
		s.Ingress(host)
	}
	ingress.annotateByDefault(annotations)
	given := ingress.Object.Metadata.Annotations
	maps.Copy(given, e.RouteAnnotations)
	if err := ingress.adaptTo(c, facts); err != nil {
		return nil, err
	}
	hasTLS := e.TLSSecret != ""
	route := &Route{Ingress: ingress.Object, URL: url(hasTLS, e.Host, 0), applied: ingress}
	switch {
	case e.TLS == TLSAuto && ingress.alb != nil:
		return nil, errors.New("tls=auto is set, but AWS's load balancer takes certificates only from AWS Certificate Manager: set routeAnnotations[" + albPrefix + "certificate-arn] instead")
	case e.TLS == TLSAuto:
		certificate.Ingress, certificate.IngressClass = ingress.Object.Metadata.Name, w.class
		return route, c.Certificate(certificate)
	case ingress.alb == nil:
		return route, nil
	}
	ports, err := ingress.alb.ports(given, hasTLS)
	if err != nil {
		return nil, err
	}
	route.URL = url(ports.HTTPS != 0, e.Host, cmp.Or(ports.HTTPS, ports.HTTP))
	if hasTLS && !ingress.alb.hasCertificate(given) {
		c.Warn("AWS's load balancer doesn't read tlsSecret, and serves " + e.Host + " only if AWS Certificate Manager has a certificate for it: to name one, set routeAnnotations[" +
			albPrefix + "certificate-arn]")
	}
	return route, nil
}

func (s *Service) exposeOnGateway(c *sdk.Context, e Exposure, w way, annotations map[string]string) (*Route, error) {
	name, hosts := s.Object.Metadata.Name, e.hosts()
	if len(hosts) > maxRouteHostnames {
		return nil, errors.New("an HTTPRoute takes 16 hosts at most: shorten extraHosts, perhaps with a wildcard such as *.example.com")
	}
	if e.TLS == TLSAuto {
		certificate := e.certificate(name)
		certificate.Gateway = gatewayName(w.gateway)
		if err := c.Certificate(certificate); err != nil {
			return nil, err
		}
	}
	found, err := findAllListeners(c, e, w, name)
	if err != nil {
		return nil, err
	}
	serving, redirecting := found.split(w.port)
	main := serving.forHost(e.Host).main()
	secure := main.Protocol == "HTTPS"
	if gateway := gatewayName(w.gateway); e.TLS == TLSAuto && !secure {
		return nil, errors.New("tls=auto is set, but the Gateway " + gateway + " takes this namespace's routes for " + e.Host + " only without TLS: let its HTTPS listener take them")
	} else if e.TLSSecret != "" && !secure {
		return nil, errors.New("tlsSecret is set, but the Gateway " + gateway + " serves " + e.Host +
			" without TLS, and an HTTPRoute can't bring a certificate: give the Gateway an HTTPS listener, or leave tlsSecret out")
	} else if e.TLSSecret != "" {
		c.Warn("tlsSecret is not used: the Gateway " + gateway + " holds the certificate for " + e.Host)
	}
	record, err := codec.Marshal(slices.Concat(serving, redirecting))
	if err != nil {
		return nil, err
	}
	annotations[listenersAnnotation] = string(record)
	route := &Route{URL: url(secure, e.Host, main.Port), applied: s, HTTPRoute: &k8s.HTTPRoute{
		Metadata: k8s.ObjectMeta{Name: name, Annotations: annotations},
		Spec: k8s.HTTPRouteSpec{
			ParentRefs: serving.parentRefs(w.gateway),
			Hostnames:  hosts,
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
