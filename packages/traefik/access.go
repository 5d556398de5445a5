package main

import (
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

// access lets Traefik watch what its Ingress provider needs, and write only an Ingress's address.
func access(c *sdk.Context) []any {
	watch := func(group string, resources ...string) k8s.PolicyRule {
		return k8s.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"list", "watch"}}
	}
	named := k8s.ObjectMeta{Name: c.Name}
	return []any{
		&k8s.ServiceAccount{Metadata: named},
		&k8s.ClusterRole{Metadata: named, Rules: []k8s.PolicyRule{
			watch("", "services", "secrets", "nodes"),
			watch("discovery.k8s.io", "endpointslices"),
			watch("networking.k8s.io", "ingresses", "ingressclasses"),
			{APIGroups: []string{"networking.k8s.io"}, Resources: []string{"ingresses/status"}, Verbs: []string{"update"}},
		}},
		&k8s.ClusterRoleBinding{
			Metadata: named,
			RoleRef:  k8s.RoleRef{APIGroup: "rbac.authorization.k8s.io", Kind: "ClusterRole", Name: c.Name},
			Subjects: []k8s.Subject{{Kind: "ServiceAccount", Name: c.Name, Namespace: c.Namespace}},
		},
	}
}
