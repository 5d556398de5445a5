package object

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/state"
)

// Tie is how a live object stands to an instance, apart from any owners that it has. Pods are traced to an instance by it.
type Tie int

// The ties.
const (
	// Unrelated is for an object that can be the instance's only through an owner.
	Unrelated Tie = iota
	// Own is for one that bears the instance's mark, with good reason.
	Own
	// Unmarked is for a recorded object that bears no mark, as after `kubectl replace`. A record can be
	// forged, so such an object is reported with the instance, but nothing is done in it or to it.
	Unmarked
	// TakenOver is for a recorded object that bears another instance's mark.
	TakenOver
)

// TieOf returns an object's tie to the instance. Recorded says whether the instance's record names it.
func (s Scope) TieOf(obj metav1.Object, recorded bool) Tie {
	owner := OwnerOf(obj)
	// Anyone can write a mark in a namespace of their own, and a controller may have copied its own.
	markSuffices := obj.GetNamespace() == s.Namespace && metav1.GetControllerOf(obj) == nil
	switch {
	case owner == s.Key && (recorded || markSuffices):
		return Own
	case !recorded:
		return Unrelated
	case owner == state.Key{}:
		return Unmarked
	}
	return TakenOver
}

// MayMakePods reports whether an object is a pod, or of a kind from which pods can descend.
func MayMakePods(id ID) bool {
	kind := KindOf(id)
	return slices.Contains(WorkloadKinds, kind) || kind == "ReplicationController" || IsOperated(id)
}
