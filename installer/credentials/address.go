package credentials

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/operate"
	"kpkg.dev/kpkg/internal/collect"
)

// addressesOf returns the URLs of the instance's routes. With none it returns the address of its main port, which may be internal.
func addressesOf(ctx context.Context, app *operate.App) (addresses []string, internal bool, err error) {
	addresses = []string{}
	for _, kind := range []struct {
		id   object.ID
		urls func(*object.Object) []string
	}{
		{object.Ingresses.ID("", ""), ingressURLs},
		{object.HTTPRoutes.ID("", ""), func(route *object.Object) []string { return httpRouteURLs(ctx, app.Client, route) }},
		{object.ID{Group: "route.openshift.io", Kind: "Route"}, openShiftURLs},
	} {
		var routes []*object.Object
		resource, err := app.Client.ResourceOf(ctx, kind.id)
		if err == nil {
			routes, err = app.Objects(ctx, resource)
		}
		if err != nil && !errors.Is(err, cluster.ErrNotServed) && !apierrors.IsForbidden(err) {
			return nil, false, err
		}
		for _, route := range routes {
			addresses = collect.Union(addresses, kind.urls(route))
		}
	}
	if len(addresses) > 0 {
		return addresses, false, nil
	}
	ports, err := app.Ports(ctx)
	if len(ports) == 0 {
		return addresses, false, err
	}
	port := ports[0]
	if balancers := port.Service.Status.LoadBalancer.Ingress; len(balancers) > 0 {
		return []string{port.AddressAt(cmp.Or(balancers[0].Hostname, balancers[0].IP), int(port.Port))}, false, err
	}
	return []string{port.AddressAt(port.Service.Name+"."+port.Service.Namespace+".svc", int(port.Port))}, true, err
}

// urlsOf returns nothing for a host that is a pattern, and leaves out a path that is one.
func urlsOf(secure bool, host, prefix string) []string {
	if host == "" || strings.Contains(host, "*") {
		return nil
	}
	if prefix == "/" || strings.ContainsAny(prefix, "*($") {
		prefix = ""
	}
	if secure {
		return []string{"https://" + host + prefix}
	}
	return []string{"http://" + host + prefix}
}

// covers reports whether a name that may have a wildcard stands for a host.
func covers(pattern, host string) bool {
	matched, _ := path.Match(pattern, host) // the server allows no malformed pattern
	return matched
}

func ingressURLs(ingress *object.Object) (urls []string) {
	spec := object.Field[networkingv1.IngressSpec](ingress, "spec")
	for _, rule := range spec.Rules {
		secure := slices.ContainsFunc(spec.TLS, func(tls networkingv1.IngressTLS) bool {
			return len(tls.Hosts) == 0 || slices.ContainsFunc(tls.Hosts, func(host string) bool { return covers(host, rule.Host) })
		})
		prefix := ""
		if rule.HTTP != nil && len(rule.HTTP.Paths) > 0 {
			prefix = slices.MinFunc(rule.HTTP.Paths, func(a, b networkingv1.HTTPIngressPath) int { return cmp.Compare(len(a.Path), len(b.Path)) }).Path
		}
		urls = append(urls, urlsOf(secure, rule.Host, prefix)...)
	}
	return urls
}

func httpRouteURLs(ctx context.Context, reader cluster.Reader, route *object.Object) (urls []string) {
	spec := object.Field[gatewayv1.HTTPRouteSpec](route, "spec")
	if !slices.ContainsFunc(spec.Rules, func(rule gatewayv1.HTTPRouteRule) bool { return len(rule.BackendRefs) > 0 }) {
		return nil // it only redirects
	}
	for _, host := range spec.Hostnames {
		secure := slices.ContainsFunc(spec.ParentRefs, func(parent gatewayv1.ParentReference) bool {
			return servesHTTPS(ctx, reader, route.GetNamespace(), parent, string(host))
		})
		urls = append(urls, urlsOf(secure, string(host), "")...)
	}
	return urls
}

// servesHTTPS goes by the listener's name if the Gateway can't be read.
func servesHTTPS(ctx context.Context, reader cluster.Reader, namespace string, parent gatewayv1.ParentReference, host string) bool {
	section := string(ptr.Deref(parent.SectionName, ""))
	id := object.Gateways.ID(cmp.Or(string(ptr.Deref(parent.Namespace, "")), namespace), string(parent.Name))
	gateway, _ := cluster.GetByID(ctx, reader, id)
	if gateway == nil {
		return strings.Contains(section, "https") || strings.Contains(section, "secure")
	}
	return slices.ContainsFunc(object.Field[[]gatewayv1.Listener](gateway, "spec", "listeners"), func(listener gatewayv1.Listener) bool {
		attached := section == "" || section == string(listener.Name)
		return attached && listener.Protocol == gatewayv1.HTTPSProtocolType && covers(string(ptr.Deref(listener.Hostname, "*")), host)
	})
}

func openShiftURLs(route *object.Object) []string {
	field := func(path ...string) string { return object.Field[string](route, path...) }
	return urlsOf(field("spec", "tls", "termination") != "", field("spec", "host"), field("spec", "path"))
}
