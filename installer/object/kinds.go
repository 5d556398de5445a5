package object

import (
	"slices"

	"kpkg.dev/kpkg/state"
)

// IsOperated reports whether an object is a custom resource other than a route.
func IsOperated(id ID) bool {
	return IsCustom(id.Group) && !OrdinaryKind(KindOf(id))
}

// ordinaryKinds may be read and written without being declared.
var ordinaryKinds = []string{
	KindConfigMap, KindSecret, KindService, KindClaim, KindPod, KindServiceAccount,
	KindDeployment, KindStatefulSet, KindDaemonSet, KindReplicaSet, KindJob, KindCronJob,
	KindAutoscaler, "PodDisruptionBudget.policy", "Ingress.networking.k8s.io", "NetworkPolicy.networking.k8s.io",
	"HTTPRoute.gateway.networking.k8s.io", "GRPCRoute.gateway.networking.k8s.io",
}

// OrdinaryKind reports whether a package may write a kind, given as "Kind.group", without declaring it.
func OrdinaryKind(kind string) bool { return slices.Contains(ordinaryKinds, kind) }

// IsKpkgState reports whether an object is part of a record or a lock.
func IsKpkgState(id ID) bool {
	return state.Reserved(id.Name) && slices.Contains([]string{KindSecret, KindConfigMap, "Lease.coordination.k8s.io"}, KindOf(id))
}
