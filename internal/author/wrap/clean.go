package wrap

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

var (
	serverFields = []string{
		"status", "metadata.uid", "metadata.resourceVersion", "metadata.generation", "metadata.creationTimestamp", "metadata.deletionTimestamp",
		"metadata.deletionGracePeriodSeconds", "metadata.managedFields", "metadata.selfLink", "metadata.ownerReferences",
	}
	// serverAnnotations are prefixes of what controllers and other tools note on a live object.
	serverAnnotations = []string{
		"deployment.kubernetes.io/", "deprecated.daemonset.template.generation", "pv.kubernetes.io/", "volume.kubernetes.io/",
		"volume.beta.kubernetes.io/storage-provisioner", corev1.ServiceAccountUIDKey, "meta.helm.sh/", "kpkg.dev/",
	}
	jobLabels = []string{"controller-uid", "job-name", "batch.kubernetes.io/"}
)

// clean drops the objects and fields that the cluster made, and what kpkg would refuse.
func (p *Package) clean(objects []*manifest) []*manifest {
	selecting := sets.New[[2]string]()
	for _, o := range objects {
		if o.kind() == object.KindService && len(object.Field[map[string]string](o.Object, "spec", "selector")) > 0 {
			selecting.Insert([2]string{o.GetNamespace(), o.GetName()})
		}
	}
	made, objects := split(objects, func(o *manifest) bool {
		madeForService := o.kind() == "Endpoints" && selecting.Has([2]string{o.GetNamespace(), o.GetName()})
		generated := madeForService || o.madeByOthers()
		return o.live && generated
	})
	p.noteAbout(made, "left out what the cluster or a tool makes by itself: %s")
	var retaining []*manifest
	for _, o := range objects {
		o.drop(serverFields...)
		// It holds the whole object again, with a Secret's values.
		o.dropKeys([]string{corev1.LastAppliedConfigAnnotation}, "metadata", "annotations")
		if o.live {
			o.dropAssigned()
		}
		const policy = "persistentVolumeClaimRetentionPolicy"
		if slices.Contains(slices.Collect(maps.Values(object.Field[map[string]string](o.Object, "spec", policy))), "Delete") {
			o.drop("spec." + policy)
			retaining = append(retaining, o)
		}
	}
	p.noteAbout(retaining, "dropped the policy that deletes claims from %s: only --purge deletes data")
	return objects
}

func (o *manifest) madeByOthers() bool {
	switch name := o.GetName(); o.kind() {
	case "Event", "Event.events.k8s.io", "Lease.coordination.k8s.io", "PodMetrics.metrics.k8s.io":
		return true
	case object.KindConfigMap, object.KindSecret:
		if name == "kube-root-ca.crt" || state.Reserved(name) || strings.HasPrefix(name, "sh.helm.release.") {
			return true
		}
	case "ServiceAccount":
		if name == "default" {
			return true
		}
	case object.KindService, "Endpoints", "EndpointSlice.discovery.k8s.io":
		if name == "kubernetes" && o.GetNamespace() == metav1.NamespaceDefault {
			return true
		}
	}
	return metav1.GetControllerOf(o) != nil
}

// dropAssigned drops what was picked for this copy of a live object, and would be wrong for another.
func (o *manifest) dropAssigned() {
	o.drop("metadata.finalizers")
	o.dropKeys(serverAnnotations, "metadata", "annotations")
	o.dropKeys([]string{state.InstanceLabel}, "metadata", "labels")
	switch o.kind() {
	case object.KindService:
		o.drop("spec.healthCheckNodePort", "spec.clusterIPs", "spec.ipFamilies")
		if object.Field[string](o.Object, "spec", "clusterIP") != corev1.ClusterIPNone {
			o.drop("spec.clusterIP")
		}
	case object.KindClaim:
		o.drop("spec.volumeName")
	case "PersistentVolume":
		o.drop("spec.claimRef.uid", "spec.claimRef.resourceVersion")
	case object.KindNamespace:
		o.drop("spec")
	case object.KindPod:
		o.drop("spec.nodeName")
	case object.KindJob:
		if !object.Field[bool](o.Object, "spec", "manualSelector") {
			o.drop("spec.selector")
			o.dropKeys(jobLabels, "metadata", "labels")
			o.dropKeys(jobLabels, "spec", "template", "metadata", "labels")
		}
	case object.KindSecret:
		if object.Field[corev1.SecretType](o.Object, "type") == corev1.SecretTypeServiceAccountToken {
			o.drop("data")
		}
	}
}

func (o *manifest) drop(paths ...string) {
	for _, path := range paths {
		unstructured.RemoveNestedField(o.Object.Object, strings.Split(path, ".")...)
	}
}

// dropKeys drops the keys of a map that start with one of the prefixes, and the map if that empties it.
func (o *manifest) dropKeys(prefixes []string, path ...string) {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object.Object, path...)
	entries, _ := value.(map[string]any)
	maps.DeleteFunc(entries, func(key string, _ any) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	if len(entries) == 0 {
		unstructured.RemoveNestedField(o.Object.Object, path...)
	}
}
