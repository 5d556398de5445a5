package object

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Objects are applied tier by tier, each tier in parallel.
const (
	TierDefinitions = iota
	TierInputs
	TierWorkloads
	// Webhooks follow the workloads that serve them, which they might otherwise block.
	TierWebhooks
	TierCustom
)

// ApplyTier returns the tier in which an object is applied.
func ApplyTier(id ID) int {
	switch KindOf(id) {
	case KindNamespace, KindCRD:
		return TierDefinitions
	case KindConfigMap, KindSecret, KindClaim, KindVolume, KindServiceAccount, KindRole, KindClusterRole,
		"StorageClass.storage.k8s.io", "PriorityClass.scheduling.k8s.io", "ResourceQuota", "LimitRange",
		"IngressClass.networking.k8s.io", "RuntimeClass.node.k8s.io":
		return TierInputs
	case KindValidatingWebhook, KindMutatingWebhook, KindAPIService:
		return TierWebhooks
	}
	if IsCustom(id.Group) {
		return TierCustom
	}
	return TierWorkloads
}

// ComesLate reports whether an object must follow the others of its tier. A controller deletes a token whose account it can't find,
// and takes over or deletes endpoints by their Service. A claim gets its class and its volume from what is there when it is made.
func ComesLate(obj *Object) bool {
	switch KindOf(IDOf(obj)) {
	case KindSecret:
		return Field[corev1.SecretType](obj, "type") == corev1.SecretTypeServiceAccountToken
	case KindClaim, "Endpoints", "EndpointSlice.discovery.k8s.io", "ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io":
		return true
	}
	return false
}

// Aggregates reports whether an object is a ClusterRole whose rules Kubernetes gathers from others.
func Aggregates(obj *Object) bool {
	return Is(obj, KindClusterRole) && obj.Object["aggregationRule"] != nil
}

// DeleteTier is the reverse of [ApplyTier], but for two things. A CRD goes while
// its operator can still run the finalizers of its objects, and a binding
// outlasts the pods that act on it.
func DeleteTier(id ID) int {
	switch KindOf(id) {
	case KindCRD:
		return -2*TierCustom + 1
	case KindRoleBinding, KindClusterRoleBinding:
		return -2 * TierInputs
	}
	return -2 * ApplyTier(id)
}

// InDeleteTiers groups objects by [DeleteTier]. A ClusterRole that aggregates others goes before them: Kubernetes writes it
// whenever one of them goes, and such a write makes it again if it has just been deleted.
func InDeleteTiers(objects []Live) [][]Live {
	aggregates := map[ID]bool{}
	for _, live := range objects {
		aggregates[live.ID()] = Aggregates(live.Object)
	}
	return InTiers(objects, func(id ID) int {
		if aggregates[id] {
			return DeleteTier(id) - 1
		}
		return DeleteTier(id)
	})
}

// InTiers groups values by the tier of their ID, lowest first.
func InTiers[T interface{ ID() ID }](values []T, tier func(ID) int) [][]T {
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

// InApplyOrder returns the objects sorted by tier.
func InApplyOrder(objects []*Object) []*Object {
	rank := func(obj *Object) int {
		if ComesLate(obj) {
			return 2*ApplyTier(IDOf(obj)) + 1
		}
		return 2 * ApplyTier(IDOf(obj))
	}
	return slices.SortedStableFunc(slices.Values(objects), func(a, b *Object) int { return rank(a) - rank(b) })
}

// Distinct keeps the last of objects that have one name, as applying them in turn would.
func Distinct(objects []*Object) []*Object {
	last := map[ID]int{}
	for i, obj := range objects {
		last[IDOf(obj)] = i
	}
	var distinct []*Object
	for i, obj := range objects {
		if last[IDOf(obj)] == i {
			distinct = append(distinct, obj)
		}
	}
	return distinct
}
