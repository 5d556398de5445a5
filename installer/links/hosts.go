package links

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"kpkg.dev/kpkg/installer/object"
)

// requests are those that one rule of a route asks for. Controllers settle an overlap by the more specific
// host or match, so only two rules that ask for the very same requests are in conflict.
type requests struct {
	// host is empty for any host.
	host, path string
	exact      bool
	// conditions holds an HTTPRoute's further demands, such as headers.
	conditions string
}

func newRequests(host, path string, exact bool) requests {
	if !exact {
		path = strings.TrimRight(path, "/")
	}
	return requests{host: host, path: cmp.Or(path, "/"), exact: exact}
}

// hostClaim is a rule of an Ingress or an HTTPRoute.
type hostClaim struct {
	requests
	route *object.Object
}

// ClaimsHosts reports whether an object is an Ingress or an HTTPRoute.
func ClaimsHosts(obj *object.Object) bool {
	return isOf(obj, object.Ingresses) || isOf(obj, object.HTTPRoutes)
}

func isOf(obj *object.Object, resource object.Resource) bool {
	id := object.IDOf(obj)
	return id.Group == resource.Group && id.Kind == resource.Kind
}

// HostConflicts warns, once for each host and path, where one of an instance's routes asks for the same requests
// as one of the others, which are not the instance's. Routes that are known to have different entry points don't conflict.
func HostConflicts(own, others []*object.Object) []Finding {
	rivals := map[requests][]*object.Object{}
	for _, claim := range hostClaims(others) {
		rivals[claim.requests] = append(rivals[claim.requests], claim.route)
	}
	var findings []Finding
	for _, claim := range hostClaims(own) {
		i := slices.IndexFunc(rivals[claim.requests], func(rival *object.Object) bool { return mayShareEntryPoint(claim, rival) })
		if i < 0 || object.Annotation(claim.route, uncheckedAnnotation) == "true" {
			continue
		}
		findings = append(findings, conflict(claim, rivals[claim.requests][i]))
		delete(rivals, claim.requests)
	}
	return findings
}

func conflict(claim hostClaim, rival *object.Object) Finding {
	from, to := End{ID: object.IDOf(claim.route)}, End{ID: object.IDOf(rival)}
	subject := claim.host + claim.path
	if claim.host == "" {
		subject = claim.path + " of any host"
	}
	message := fmt.Sprintf("%s claims %s, as %s in the namespace %s does, and only one of them will get its requests: change the host or the path of one",
		from.ID, subject, to.ID, to.Namespace)
	return Finding{Severity: Warning, From: from, To: to, Message: message}
}

func hostClaims(routes []*object.Object) []hostClaim {
	var claims []hostClaim
	for _, route := range routes {
		var all []requests
		switch {
		case route.GetDeletionTimestamp() != nil:
		case isOf(route, object.Ingresses):
			all = ingressRequests(route)
		case isOf(route, object.HTTPRoutes):
			all = httpRouteRequests(route)
		}
		for _, each := range all {
			claims = append(claims, hostClaim{each, route})
		}
	}
	return claims
}

func ingressRequests(ingress *object.Object) []requests {
	// Such an Ingress is meant to take a share of another's requests.
	if object.Annotation(ingress, "nginx.ingress.kubernetes.io/canary") == "true" {
		return nil
	}
	var all []requests
	for _, rule := range object.Field[[]networkingv1.IngressRule](ingress, "spec", "rules") {
		for _, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			all = append(all, newRequests(rule.Host, path.Path, ptr.Deref(path.PathType, "") == networkingv1.PathTypeExact))
		}
	}
	return all
}

// httpRouteRequests fills in the API's defaults, which a live route has and a planned one may lack.
func httpRouteRequests(route *object.Object) []requests {
	var all []requests
	for _, host := range orZeroItem(object.Field[[]string](route, "spec", "hostnames")) {
		for _, rule := range orZeroItem(object.Field[[]gatewayv1.HTTPRouteRule](route, "spec", "rules")) {
			for _, match := range orZeroItem(rule.Matches) {
				path := ptr.Deref(match.Path, gatewayv1.HTTPPathMatch{})
				each := newRequests(host, ptr.Deref(path.Value, "/"), ptr.Deref(path.Type, "") == gatewayv1.PathMatchExact)
				each.conditions = matchConditions(match)
				all = append(all, each)
			}
		}
	}
	return all
}

func orZeroItem[T any](items []T) []T {
	if len(items) == 0 {
		return make([]T, 1)
	}
	return items
}

// matchConditions is the same text for matches that demand the same besides their path, and empty if that is nothing.
func matchConditions(match gatewayv1.HTTPRouteMatch) string {
	var conditions []string
	if match.Method != nil {
		conditions = append(conditions, fmt.Sprintf("method %q", *match.Method))
	}
	for _, header := range match.Headers {
		conditions = append(conditions, fmt.Sprintf("header %q %q", strings.ToLower(string(header.Name)), header.Value))
	}
	for _, parameter := range match.QueryParams {
		conditions = append(conditions, fmt.Sprintf("query %q %q", parameter.Name, parameter.Value))
	}
	slices.Sort(conditions)
	return strings.Join(conditions, " ")
}

func mayShareEntryPoint(claim hostClaim, rival *object.Object) bool {
	switch {
	case claim.route.GetKind() != rival.GetKind():
		// Nothing tells whether one controller serves both, but a name leads to only one of them.
		return claim.host != ""
	case isOf(rival, object.Ingresses):
		return equalOrUnset(ingressClass(claim.route), ingressClass(rival))
	}
	for _, a := range object.Field[[]gatewayRef](claim.route, "spec", "parentRefs") {
		for _, b := range object.Field[[]gatewayRef](rival, "spec", "parentRefs") {
			sameParent := a.Name == b.Name && cmp.Or(a.Kind, "Gateway") == cmp.Or(b.Kind, "Gateway") &&
				cmp.Or(a.Namespace, claim.route.GetNamespace()) == cmp.Or(b.Namespace, rival.GetNamespace())
			if sameParent && equalOrUnset(a.SectionName, b.SectionName) && equalOrUnset(a.Port, b.Port) {
				return true
			}
		}
	}
	return false
}

func ingressClass(ingress *object.Object) string {
	return cmp.Or(object.Field[string](ingress, "spec", "ingressClassName"), object.Annotation(ingress, "kubernetes.io/ingress.class"))
}

func equalOrUnset[T comparable](a, b T) bool {
	var unset T
	return a == b || a == unset || b == unset
}
