package kube

import (
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
)

const rbacGroup = "rbac.authorization.k8s.io"

// ServiceAccount is an identity for pods, with what it may do. The roles and bindings are nil until
// something is granted, and their kinds must be listed under permissions.write in kpkg.yaml.
type ServiceAccount struct {
	Object *k8s.ServiceAccount

	Role               *k8s.Role
	RoleBinding        *k8s.RoleBinding
	ClusterRole        *k8s.ClusterRole
	ClusterRoleBinding *k8s.ClusterRoleBinding
}

// NewServiceAccount returns an account that may do nothing.
func NewServiceAccount(name string) *ServiceAccount {
	return &ServiceAccount{Object: &k8s.ServiceAccount{Metadata: k8s.ObjectMeta{Name: name}}}
}

// ServiceAccount runs the pods as an account, and gives them its API token.
func (w *Workload[T]) ServiceAccount(account *ServiceAccount) *Workload[T] {
	w.pods.use(account)
	w.Pod().ServiceAccountName, w.Pod().AutomountServiceAccountToken = account.Object.Metadata.Name, new(true)
	return w
}

// Grant allows verbs on a resource in the instance's namespace. The resource
// is written as for kubectl: "pods", "pods/log" or "deployments.apps/scale".
func (a *ServiceAccount) Grant(resource string, verbs ...string) *ServiceAccount {
	return a.grant(newRule(resource, verbs))
}

// GrantOn allows verbs on one object, such as a ConfigMap of this package. Kubernetes can't narrow "create" to a name.
// The resource is the kind's regular plural: for a custom kind that has another, add a rule to Role.
func (a *ServiceAccount) GrantOn(target sdk.Target, verbs ...string) *ServiceAccount {
	ref := target.Ref()
	resource := plural(strings.ToLower(ref.Kind))
	if group, _, ok := strings.Cut(ref.APIVersion, "/"); ok {
		resource += "." + group
	}
	rule := newRule(resource, verbs)
	rule.ResourceNames = []string{ref.Name}
	return a.grant(rule)
}

func (a *ServiceAccount) grant(rule k8s.PolicyRule) *ServiceAccount {
	if a.Role == nil {
		name := a.Object.Metadata.Name
		a.Role = &k8s.Role{Metadata: k8s.ObjectMeta{Name: name}}
		a.RoleBinding = &k8s.RoleBinding{
			Metadata: k8s.ObjectMeta{Name: name},
			RoleRef:  k8s.RoleRef{APIGroup: rbacGroup, Kind: "Role", Name: name},
			// With no namespace, the subject is in the binding's.
			Subjects: []k8s.Subject{{Kind: "ServiceAccount", Name: name}},
		}
	}
	a.Role.Rules = append(a.Role.Rules, rule)
	return a
}

// GrantClusterWide is like Grant, for all namespaces and for resources that have none. It needs scope: cluster.
func (a *ServiceAccount) GrantClusterWide(c *sdk.Context, resource string, verbs ...string) *ServiceAccount {
	if a.ClusterRole == nil {
		name := a.Object.Metadata.Name
		a.ClusterRole = &k8s.ClusterRole{Metadata: k8s.ObjectMeta{Name: name}}
		a.ClusterRoleBinding = &k8s.ClusterRoleBinding{
			Metadata: k8s.ObjectMeta{Name: name},
			RoleRef:  k8s.RoleRef{APIGroup: rbacGroup, Kind: "ClusterRole", Name: name},
			Subjects: []k8s.Subject{{Kind: "ServiceAccount", Name: name, Namespace: c.Namespace}},
		}
	}
	a.ClusterRole.Rules = append(a.ClusterRole.Rules, newRule(resource, verbs))
	return a
}

// Ref names the account.
func (a *ServiceAccount) Ref() k8s.Ref { return a.Object.Ref() }

// Objects returns the account, its roles and their bindings.
func (a *ServiceAccount) Objects() ([]any, error) {
	objects := []any{a.Object}
	if a.Role != nil {
		objects = append(objects, a.Role, a.RoleBinding)
	}
	if a.ClusterRole != nil {
		objects = append(objects, a.ClusterRole, a.ClusterRoleBinding)
	}
	return objects, nil
}

func newRule(resource string, verbs []string) k8s.PolicyRule {
	resource, part, hasPart := strings.Cut(resource, "/")
	resource, group, _ := strings.Cut(resource, ".")
	if hasPart {
		resource += "/" + part
	}
	return k8s.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

func plural(kind string) string {
	switch stem, endsInY := strings.CutSuffix(kind, "y"); {
	case kind == "endpoints":
		return kind
	case strings.HasSuffix(kind, "s"):
		return kind + "es"
	case endsInY && strings.TrimRight(stem, "aeiou") == stem:
		return stem + "ies"
	default:
		return kind + "s"
	}
}
