package agent

import (
	"context"
	"errors"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// builtInEdit is what Kubernetes' own edit role may write, of the kinds that packages apply.
var builtInEdit = map[string][]string{
	"":                  {"configmaps", "persistentvolumeclaims", "pods", "replicationcontrollers", "secrets", "serviceaccounts", "services"},
	"apps":              {"daemonsets", "deployments", "replicasets", "statefulsets"},
	"autoscaling":       {"horizontalpodautoscalers"},
	"batch":             {"cronjobs", "jobs"},
	"networking.k8s.io": {"ingresses", "networkpolicies"},
	"policy":            {"poddisruptionbudgets"},
}

// refusal is a reason not to look after an object that trying again won't change.
type refusal string

func (r refusal) Error() string { return string(r) }

// admit has an object's kind watched, if the agent may look after it. Whoever has the edit
// role in a namespace can write its records, and must gain nothing by the agent's rights.
func (a *agent) admit(ctx context.Context, key state.Key, target object.Target) error {
	if !key.ClusterScoped() && !a.editable(target.Resource) {
		return refusal(target.ID().String() + " is not looked after: its record is a namespace's, and the edit role can't write its kind")
	}
	if !key.ClusterScoped() && target.Namespace != key.Namespace {
		return refusal(target.ID().String() + " is not looked after: its record is a namespace's, and it is outside that namespace")
	}
	namespace := target.Namespace
	if len(a.Namespaces) == 0 {
		namespace = ""
	}
	err := a.watches.ensure(ctx, target.Resource, namespace)
	if _, denied := errors.AsType[refusal](err); denied {
		return refusal(target.ID().String() + " is not looked after: " + err.Error())
	}
	return err
}

func (a *agent) editable(resource object.Resource) bool {
	return slices.Contains(builtInEdit[resource.Group], resource.Plural) || !slices.ContainsFunc(resource.Permissions("", "create", "patch"), func(permission object.Permission) bool {
		return !slices.ContainsFunc(a.editRole(), permission.GrantedBy)
	})
}

// readEditRole returns the cluster's edit role, to which operators add their kinds. It is empty if it can't be read.
func readEditRole(ctx context.Context, cluster *kube.Cluster) []authorizationv1.ResourceRule {
	role, err := cluster.Get(ctx, object.Resource{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRole", Plural: "clusterroles"}, "", "edit")
	if err != nil || role == nil {
		return nil
	}
	return object.Field[[]authorizationv1.ResourceRule](role, "rules")
}
