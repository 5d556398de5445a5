package object

import (
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/internal/collect"
)

// dataResources hold data, or take it with them when they are deleted.
var dataResources = []Resource{Claims, Volumes, CRDs, Namespaces, Snapshots, SnapshotContents}

// IsDataKind reports whether every object of a kind is data.
func IsDataKind(id ID) bool {
	return slices.ContainsFunc(dataResources, func(r Resource) bool { return r.Group == id.Group && r.Kind == id.Kind })
}

// IsData reports whether only a purge may delete an object, by its kind or by a mark. An owner of data counts too, but that takes a cluster to tell.
func IsData(id ID, obj metav1.Object) bool {
	return IsDataKind(id) || protocol.MarkedKeep(obj.GetAnnotations())
}

// CarryKeepMark gives desired the mark that makes live data, if it has none. Live may be nil.
// Only a person takes the mark off, or an upgrade or a rollback could let data be deleted with no purge.
func CarryKeepMark(desired, live *Object) {
	if live == nil || !protocol.MarkedKeep(live.GetAnnotations()) || protocol.MarkedKeep(desired.GetAnnotations()) {
		return
	}
	for _, key := range []string{protocol.KeepAnnotation, protocol.HelmPolicyAnnotation} {
		if value := Annotation(live, key); protocol.MarkedKeep(map[string]string{key: value}) {
			desired.SetAnnotations(collect.With(desired.GetAnnotations(), key, value))
		}
	}
}

// KeepsData refuses what would have the cluster delete data. Before is the former state if the object is being patched, and else nil.
func KeepsData(before, obj *Object) error {
	id := IDOf(obj)
	hadOwner := before != nil && len(before.GetOwnerReferences()) > 0
	if IsData(id, obj) && len(obj.GetOwnerReferences()) > 0 && !hadOwner {
		return fmt.Errorf("%s is refused: with an owner reference it would be deleted with its owner, and only --purge may delete data", id)
	}
	for _, when := range []string{"whenDeleted", "whenScaled"} {
		if Field[string](obj, "spec", "persistentVolumeClaimRetentionPolicy", when) == "Delete" {
			return fmt.Errorf("%s is refused: persistentVolumeClaimRetentionPolicy.%s would delete claims, and only --purge may delete data", id, when)
		}
	}
	return nil
}

// NeverBound recognises a claim that can't have held data.
func NeverBound(live Live) bool {
	return Is(live.Object, KindClaim) && Field[string](live.Object, "spec", "volumeName") == "" && !protocol.MarkedKeep(live.Object.GetAnnotations())
}

// ClaimTemplates returns a StatefulSet's volumeClaimTemplates.
func ClaimTemplates(set *Object) []corev1.PersistentVolumeClaim {
	return Field[[]corev1.PersistentVolumeClaim](set, "spec", "volumeClaimTemplates")
}

// MadeFromTemplate reports whether a claim has a name that one of a StatefulSet's templates gives.
func MadeFromTemplate(set, claim *Object) bool {
	return slices.ContainsFunc(ClaimTemplates(set), func(template corev1.PersistentVolumeClaim) bool { return NamedByTemplate(set, template, claim) })
}

// NamedByTemplate is [MadeFromTemplate] for one of the templates.
func NamedByTemplate(set *Object, template corev1.PersistentVolumeClaim, claim *Object) bool {
	pattern := regexp.MustCompile("^" + regexp.QuoteMeta(template.Name+"-"+set.GetName()) + `-\d+$`)
	return set.GetNamespace() == claim.GetNamespace() && pattern.MatchString(claim.GetName())
}

// RetainClaims changes a StatefulSet's policy to delete its claims, and reports whether it had one.
func RetainClaims(obj *Object) (changed bool) {
	for _, when := range []string{"whenDeleted", "whenScaled"} {
		path := []string{"spec", "persistentVolumeClaimRetentionPolicy", when}
		if Field[string](obj, path...) == "Delete" {
			_ = unstructured.SetNestedField(obj.Object, "Retain", path...) // it was just read
			changed = true
		}
	}
	return changed
}
