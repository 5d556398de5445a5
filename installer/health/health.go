// Package health judges whether an object is ready, and whether it ever can be. It does no I/O.
package health

import (
	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/object"
)

// Health is how far an object is from ready.
type Health struct {
	Ready bool
	// Failed says that waiting is of no use.
	Failed bool
	Detail string
}

// Of judges an object by its status: with the condition that its annotation gives, or else as its kind is judged.
func Of(obj *object.Object) Health {
	byKind := ofKind(obj)
	own, _ := ownCondition(obj) // a manifest's bad one has been refused
	if own == nil || own.none {
		return byKind
	}
	if !isObserved(obj) {
		return unobserved
	}
	met := own.holds(obj)
	return Health{Ready: met, Failed: byKind.Failed && !met, Detail: "waiting for " + own.text}
}

// IsAwaited reports whether a change waits for an object.
func IsAwaited(obj *object.Object) bool {
	if own, _ := ownCondition(obj); own != nil {
		return !own.none
	}
	return object.HasReadiness(object.IDOf(obj))
}

// HasOwnCondition reports whether an annotation says when the object is ready.
func HasOwnCondition(obj *object.Object) bool {
	own, _ := ownCondition(obj)
	return own != nil
}

var unobserved = Health{Detail: "its controller has not seen the change yet"}

func ofKind(obj *object.Object) Health {
	id := object.IDOf(obj)
	switch kind := object.KindOf(id); {
	case kind == object.KindJob:
		return OfJob(obj)
	case kind == object.KindAPIService:
		return Health{Ready: object.TrueCondition(obj, "Available") != nil, Detail: "not available"}
	case kind == object.KindPod:
		phase := object.Field[corev1.PodPhase](obj, "status", "phase")
		serves := object.TrueCondition(obj, "Ready") != nil && !object.IsHook(obj)
		return Health{Ready: phase == corev1.PodSucceeded || serves, Failed: phase == corev1.PodFailed, Detail: string(phase)}
	case obj.GetDeletionTimestamp() != nil:
		return Health{Detail: "it is being deleted"}
	case object.IsCustom(id.Group):
		return ofCustom(obj)
	case kind == object.KindDeployment, kind == object.KindStatefulSet, kind == object.KindDaemonSet:
		return ofWorkload(obj)
	}
	return byKstatus(obj)
}

func byKstatus(obj *object.Object) Health {
	result, err := status.Compute(obj)
	if err != nil {
		return Health{Detail: err.Error()}
	}
	return Health{Ready: result.Status == status.CurrentStatus, Failed: result.Status == status.FailedStatus, Detail: result.Message}
}
