package object

import (
	"cmp"
	"net/http"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"

	"kpkg.dev/kpkg/hooks/protocol"
)

// Permission is one RBAC verb on one resource.
type Permission struct {
	Verb, Group, Resource, Subresource string
	// Namespace is empty for a cluster-wide permission.
	Namespace string
}

// Permissions returns the permissions to use the verbs on the resource in a namespace.
func (r Resource) Permissions(namespace string, verbs ...string) []Permission {
	permissions := make([]Permission, len(verbs))
	for i, verb := range verbs {
		permissions[i] = Permission{Verb: verb, Group: r.Group, Resource: r.Plural, Namespace: r.ID(namespace, "").Namespace}
	}
	return permissions
}

// Object returns what the permission is over, as `kubectl auth can-i` writes it.
func (r Permission) Object() string {
	obj := r.Resource
	if r.Group != "" {
		obj += "." + r.Group
	}
	if r.Subresource != "" {
		obj += "/" + r.Subresource
	}
	return obj
}

// GrantedBy reports whether a rule gives the permission over every object of its kind.
func (r Permission) GrantedBy(rule authorizationv1.ResourceRule) bool {
	covers := func(list []string, value string) bool {
		return slices.Contains(list, "*") || slices.Contains(list, value)
	}
	resource := r.Resource
	if r.Subresource != "" {
		resource += "/" + r.Subresource
	}
	return len(rule.ResourceNames) == 0 && covers(rule.Verbs, r.Verb) && covers(rule.APIGroups, r.Group) && covers(rule.Resources, resource)
}

var proxyVerbs = map[string]string{http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete"}

// ProxyPermission is what sending a request to a Service takes.
func ProxyPermission(namespace string, call protocol.HTTP) Permission {
	return Permission{Verb: cmp.Or(proxyVerbs[call.Method], "get"), Resource: "services", Subresource: "proxy", Namespace: namespace}
}

// ExecPermission is what running a command in a pod takes.
func ExecPermission(namespace string) Permission {
	return Permission{Verb: "create", Resource: "pods", Subresource: "exec", Namespace: namespace}
}
