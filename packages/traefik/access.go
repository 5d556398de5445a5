package main

import (
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

func watch(group string, resources ...string) k8s.PolicyRule {
	return k8s.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"list", "watch"}}
}

// access lets Traefik watch what its providers need, and write only the status of what it serves.
func access(c *sdk.Context, cfg config) []any {
	rules := []k8s.PolicyRule{
		watch("", "services", "secrets", "nodes"),
		watch("discovery.k8s.io", "endpointslices"),
		watch("networking.k8s.io", "ingresses", "ingressclasses"),
		{APIGroups: []string{"networking.k8s.io"}, Resources: []string{"ingresses/status"}, Verbs: []string{"update"}},
	}
	if cfg.Gateway {
		rules = append(rules, gatewayRules()...)
	}
	named := k8s.ObjectMeta{Name: c.Name}
	return []any{
		&k8s.ServiceAccount{Metadata: named},
		&k8s.ClusterRole{Metadata: named, Rules: rules},
		&k8s.ClusterRoleBinding{
			Metadata: named,
			RoleRef:  k8s.RoleRef{APIGroup: "rbac.authorization.k8s.io", Kind: "ClusterRole", Name: c.Name},
			Subjects: []k8s.Subject{{Kind: "ServiceAccount", Name: c.Name, Namespace: c.Namespace}},
		},
	}
}
