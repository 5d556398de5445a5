package links

import (
	"cmp"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"kpkg.dev/kpkg/installer/object"
)

const gatewayGroup = "gateway.networking.k8s.io"

func (c *checker) checkIngress(n *node) {
	spec, ok := wellFormed[networkingv1.IngressSpec](c, n, "spec", "spec")
	if !ok {
		return
	}
	check := func(at string, backend *networkingv1.IngressBackend) {
		if backend != nil && *backend == (networkingv1.IngressBackend{}) && n.GroupVersionKind().Version == "v1" {
			c.report(Error, n.end(at), End{}, "", "has a backend that names no Service: write service.name and service.port, which replaced serviceName and servicePort")
		}
		// AWS's controller takes that port to mean an action in an annotation.
		if backend == nil || backend.Service == nil || backend.Service.Port.Name == "use-annotation" {
			return
		}
		field, port := "number", intstr.FromInt32(backend.Service.Port.Number)
		if name := backend.Service.Port.Name; name != "" {
			field, port = "name", intstr.FromString(name)
		}
		c.checkBackend(n, at+".service.name", at+".service.port."+field, object.Services.ID(n.id.Namespace, backend.Service.Name), port)
	}
	check("spec.defaultBackend", spec.DefaultBackend)
	for i, rule := range spec.Rules {
		if rule.HTTP == nil {
			continue
		}
		for j, path := range rule.HTTP.Paths {
			check(fmt.Sprintf("spec.rules[%d].http.paths[%d].backend", i, j), &path.Backend)
		}
	}
	if cmp.Or(n.annotations["cert-manager.io/issuer"], n.annotations["cert-manager.io/cluster-issuer"], n.annotations["kubernetes.io/tls-acme"]) != "" {
		return
	}
	// Controllers serve a default certificate until the Secret is there.
	for i, tls := range spec.TLS {
		c.follow(n, fmt.Sprintf("spec.tls[%d].secretName", i), object.Secrets.ID(n.id.Namespace, tls.SecretName), Warning)
	}
}

// gatewayRef is a parent or a backend of a Gateway API route.
type gatewayRef struct {
	Group       *string         `json:"group"`
	Kind        string          `json:"kind"`
	Namespace   string          `json:"namespace"`
	Name        string          `json:"name"`
	SectionName string          `json:"sectionName"`
	Port        int32           `json:"port"`
	Filters     []gatewayFilter `json:"filters"`
}

type gatewayFilter struct {
	RequestMirror struct {
		BackendRef gatewayRef `json:"backendRef"`
	} `json:"requestMirror"`
}

type gatewayRule struct {
	BackendRefs []gatewayRef    `json:"backendRefs"`
	Filters     []gatewayFilter `json:"filters"`
}

// to returns what a reference names, if that is of the group and kind that it defaults to.
func (r gatewayRef) to(route *node, group, kind string) (object.ID, bool) {
	id := object.ID{Group: group, Kind: kind, Namespace: cmp.Or(r.Namespace, route.id.Namespace), Name: r.Name}
	sameGroup := r.Group == nil || *r.Group == group
	return id, sameGroup && cmp.Or(r.Kind, kind) == kind
}

func (c *checker) checkRoute(n *node) {
	for i, parent := range object.Field[[]gatewayRef](n.Object, "spec", "parentRefs") {
		c.checkParent(n, fmt.Sprintf("spec.parentRefs[%d]", i), parent)
	}
	rules, ok := wellFormed[[]gatewayRule](c, n, "rule", "spec", "rules")
	if !ok {
		return
	}
	for i, rule := range rules {
		for j, backend := range rule.BackendRefs {
			c.checkRouteBackend(n, fmt.Sprintf("spec.rules[%d].backendRefs[%d]", i, j), backend)
		}
		c.checkMirrors(n, fmt.Sprintf("spec.rules[%d]", i), rule.Filters)
	}
}

func (c *checker) checkRouteBackend(n *node, at string, backend gatewayRef) {
	if id, ok := backend.to(n, "", object.KindService); ok {
		c.checkBackend(n, at+".name", at+".port", id, intstr.FromInt32(backend.Port))
	}
	c.checkMirrors(n, at, backend.Filters)
}

func (c *checker) checkMirrors(n *node, at string, filters []gatewayFilter) {
	for i, filter := range filters {
		c.checkRouteBackend(n, fmt.Sprintf("%s.filters[%d].requestMirror.backendRef", at, i), filter.RequestMirror.BackendRef)
	}
}

func (c *checker) checkParent(n *node, at string, parent gatewayRef) {
	id, ok := parent.to(n, gatewayGroup, "Gateway")
	if !ok {
		return
	}
	// Gateways are usually someone else's, and a route attaches when its Gateway comes.
	gateway := c.follow(n, at+".name", id, Warning)
	if gateway == nil || parent.SectionName == "" {
		return
	}
	var names []string
	for _, listener := range object.Field[[]gatewayRef](gateway.Object, "spec", "listeners") {
		names = append(names, listener.Name)
	}
	if to := gateway.end("spec.listeners"); !slices.Contains(names, parent.SectionName) {
		c.report(Error, n.end(at+".sectionName"), to, c.nearest(parent.SectionName, names), "names the listener %s of %s, which has %s", parent.SectionName, to, having(names))
	}
}

// serverBackend is a Service that the API server calls.
type serverBackend struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Port      int32  `json:"port"`
}

func (c *checker) checkServerBackend(n *node, at string, backend serverBackend) {
	c.checkBackend(n, at+".name", at+".port", object.Services.ID(backend.Namespace, backend.Name), intstr.FromInt32(cmp.Or(backend.Port, 443)))
}

func (c *checker) checkWebhooks(n *node) {
	type webhook struct {
		ClientConfig struct {
			Service serverBackend `json:"service"`
		} `json:"clientConfig"`
		FailurePolicy string `json:"failurePolicy"`
	}
	for i, hook := range object.Field[[]webhook](n.Object, "webhooks") {
		before := len(c.findings)
		c.checkServerBackend(n, fmt.Sprintf("webhooks[%d].clientConfig.service", i), hook.ClientConfig.Service)
		// One that fails open blocks nothing, and a later package may bring its Service.
		for i := before; hook.FailurePolicy == "Ignore" && i < len(c.findings); i++ {
			c.findings[i].Severity = Warning
		}
	}
}
