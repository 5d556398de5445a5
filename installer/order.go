package installer

import (
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/object"
)

const (
	kindRole               = "Role.rbac.authorization.k8s.io"
	kindClusterRole        = "ClusterRole.rbac.authorization.k8s.io"
	kindRoleBinding        = "RoleBinding.rbac.authorization.k8s.io"
	kindClusterRoleBinding = "ClusterRoleBinding.rbac.authorization.k8s.io"
	kindValidatingWebhook  = "ValidatingWebhookConfiguration.admissionregistration.k8s.io"
	kindMutatingWebhook    = "MutatingWebhookConfiguration.admissionregistration.k8s.io"
	kindAPIService         = "APIService.apiregistration.k8s.io"
	kindServiceAccount     = "ServiceAccount"
	kindVolume             = "PersistentVolume"
)

// Objects are applied tier by tier, each tier in parallel.
const (
	tierDefinitions = iota
	tierInputs
	tierWorkloads
	// Webhooks follow the workloads that serve them, which they might otherwise block.
	tierWebhooks
	tierCustom
)

func applyTier(id object.ID) int {
	switch object.KindOf(id) {
	case object.KindNamespace, object.KindCRD:
		return tierDefinitions
	case object.KindConfigMap, object.KindSecret, object.KindClaim, kindVolume, kindServiceAccount, kindRole, kindClusterRole,
		"StorageClass.storage.k8s.io", "PriorityClass.scheduling.k8s.io", "ResourceQuota", "LimitRange":
		return tierInputs
	case kindValidatingWebhook, kindMutatingWebhook, kindAPIService:
		return tierWebhooks
	}
	if object.IsCustom(id.Group) {
		return tierCustom
	}
	return tierWorkloads
}

// deleteTier is the reverse of applyTier, but for two things. A CRD goes while
// its operator can still run the finalizers of its objects, and a binding
// outlasts the pods that act on it.
func deleteTier(id object.ID) int {
	switch object.KindOf(id) {
	case object.KindCRD:
		return -2*tierCustom + 1
	case kindRoleBinding, kindClusterRoleBinding:
		return -2 * tierInputs
	}
	return -2 * applyTier(id)
}

// inTiers groups values by the tier of their ID, lowest first.
func inTiers[T interface{ ID() object.ID }](values []T, tier func(object.ID) int) [][]T {
	groups := map[int][]T{}
	for _, value := range values {
		groups[tier(value.ID())] = append(groups[tier(value.ID())], value)
	}
	var tiers [][]T
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		tiers = append(tiers, groups[key])
	}
	return tiers
}

func isJob(id object.ID) bool { return object.KindOf(id) == object.KindJob }
