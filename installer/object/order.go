package object

import (
	"maps"
	"slices"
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
		"StorageClass.storage.k8s.io", "PriorityClass.scheduling.k8s.io", "ResourceQuota", "LimitRange":
		return TierInputs
	case KindValidatingWebhook, KindMutatingWebhook, KindAPIService:
		return TierWebhooks
	}
	if IsCustom(id.Group) {
		return TierCustom
	}
	return TierWorkloads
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
		aggregates[live.ID()] = Is(live.Object, KindClusterRole) && live.Object.Object["aggregationRule"] != nil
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
	return slices.SortedStableFunc(slices.Values(objects), func(a, b *Object) int { return ApplyTier(IDOf(a)) - ApplyTier(IDOf(b)) })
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
