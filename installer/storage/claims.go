package storage

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"kpkg.dev/kpkg/installer/object"
)

// maxReplicas bounds the new claims of one template that are matched against volumes.
const maxReplicas = 1000

// request is a claim, or a template for several.
type request struct {
	subject string
	claim   corev1.PersistentVolumeClaim
	// statefulSet is empty for a plain claim.
	statefulSet            string
	firstOrdinal, replicas int
}

func requestsOf(obj *object.Object) []request {
	id := object.IDOf(obj)
	if id == object.Claims.ID(id.Namespace, id.Name) {
		return []request{{subject: id.String(), claim: object.Field[corev1.PersistentVolumeClaim](obj)}}
	}
	replicas := ptr.Deref(object.Field[*int](obj, "spec", "replicas"), 1)
	if !object.Is(obj, object.KindStatefulSet) || replicas <= 0 {
		return nil
	}
	var requests []request
	for _, template := range object.Field[[]corev1.PersistentVolumeClaim](obj, "spec", "volumeClaimTemplates") {
		template.Namespace = id.Namespace
		requests = append(requests, request{
			subject: fmt.Sprintf("the claim %s of %s", template.Name, id), claim: template,
			statefulSet: id.Name, firstOrdinal: object.Field[int](obj, "spec", "ordinals", "start"), replicas: replicas,
		})
	}
	return requests
}

// names returns those of the claims that the request stands for, given how many claims its namespace has.
func (r request) names(existing int) []string {
	if r.statefulSet == "" {
		return []string{r.claim.Name}
	}
	names := make([]string, min(r.replicas, existing+maxReplicas))
	for i := range names {
		names[i] = fmt.Sprintf("%s-%s-%d", r.claim.Name, r.statefulSet, r.firstOrdinal+i)
	}
	return names
}

// classOf returns nil if the claim leaves its class to the cluster. The old annotation still outranks the field.
func classOf(claim corev1.PersistentVolumeClaim) *string {
	if class, ok := claim.Annotations[corev1.BetaStorageClassAnnotation]; ok {
		return &class
	}
	return claim.Spec.StorageClassName
}
