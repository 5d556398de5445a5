package object

import (
	"fmt"
	"iter"

	corev1 "k8s.io/api/core/v1"
)

// Reference is a pod's use of another object in its namespace.
type Reference struct {
	Kind, Name string
	// Field is where the pod's spec has the name.
	Field string
	// Keys are the keys of a ConfigMap or Secret that are named.
	Keys     []KeyReference
	Optional bool
	// Pull marks an image pull secret.
	Pull bool
}

// KeyReference is a key, and the field of the pod's spec that names it.
type KeyReference struct{ Key, Field string }

// PodReferences lists the ConfigMaps, Secrets, claims and service account that a pod names.
func PodReferences(spec *corev1.PodSpec) []Reference {
	var found references
	if spec.ServiceAccountName != "" {
		found.add("ServiceAccount", spec.ServiceAccountName, "serviceAccountName", nil)
	} else if spec.DeprecatedServiceAccount != "" {
		found.add("ServiceAccount", spec.DeprecatedServiceAccount, "serviceAccount", nil)
	}
	for i, secret := range spec.ImagePullSecrets {
		found = append(found, Reference{Kind: KindSecret, Name: secret.Name, Field: fmt.Sprintf("imagePullSecrets[%d].name", i), Optional: true, Pull: true})
	}
	for field, container := range Containers(spec) {
		found.addEnv(field, container.Env, container.EnvFrom)
	}
	for i, container := range spec.EphemeralContainers {
		found.addEnv(fmt.Sprintf("ephemeralContainers[%d]", i), container.Env, container.EnvFrom)
	}
	for i, volume := range spec.Volumes {
		field := fmt.Sprintf("volumes[%d]", i)
		found.addVolume(field, volume.VolumeSource)
		found.addVolumeCredentials(field, volume.VolumeSource)
	}
	return found
}

// Containers yields a pod's init containers and containers, each with its field in the spec.
func Containers(spec *corev1.PodSpec) iter.Seq2[string, *corev1.Container] {
	return func(yield func(string, *corev1.Container) bool) {
		for i := range spec.InitContainers {
			if !yield(fmt.Sprintf("initContainers[%d]", i), &spec.InitContainers[i]) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(fmt.Sprintf("containers[%d]", i), &spec.Containers[i]) {
				return
			}
		}
	}
}

type references []Reference

func (r *references) add(kind, name, field string, optional *bool, keys ...KeyReference) {
	*r = append(*r, Reference{Kind: kind, Name: name, Field: field, Keys: keys, Optional: optional != nil && *optional})
}

func (r *references) addEnv(container string, variables []corev1.EnvVar, sources []corev1.EnvFromSource) {
	for i, variable := range variables {
		if variable.ValueFrom == nil {
			continue
		}
		at := fmt.Sprintf("%s.env[%d].valueFrom", container, i)
		if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
			r.add(KindSecret, ref.Name, at+".secretKeyRef.name", ref.Optional, KeyReference{ref.Key, at + ".secretKeyRef.key"})
		}
		if ref := variable.ValueFrom.ConfigMapKeyRef; ref != nil {
			r.add(KindConfigMap, ref.Name, at+".configMapKeyRef.name", ref.Optional, KeyReference{ref.Key, at + ".configMapKeyRef.key"})
		}
	}
	for i, source := range sources {
		at := fmt.Sprintf("%s.envFrom[%d]", container, i)
		if ref := source.SecretRef; ref != nil {
			r.add(KindSecret, ref.Name, at+".secretRef.name", ref.Optional)
		}
		if ref := source.ConfigMapRef; ref != nil {
			r.add(KindConfigMap, ref.Name, at+".configMapRef.name", ref.Optional)
		}
	}
}

func (r *references) addVolume(at string, volume corev1.VolumeSource) {
	if source := volume.Secret; source != nil {
		r.add(KindSecret, source.SecretName, at+".secret.secretName", source.Optional, keysOf(at+".secret", source.Items)...)
	}
	if source := volume.ConfigMap; source != nil {
		r.add(KindConfigMap, source.Name, at+".configMap.name", source.Optional, keysOf(at+".configMap", source.Items)...)
	}
	if source := volume.PersistentVolumeClaim; source != nil {
		r.add(KindClaim, source.ClaimName, at+".persistentVolumeClaim.claimName", nil)
	}
	if volume.Projected == nil {
		return
	}
	for i, projection := range volume.Projected.Sources {
		at := fmt.Sprintf("%s.projected.sources[%d]", at, i)
		if source := projection.Secret; source != nil {
			r.add(KindSecret, source.Name, at+".secret.name", source.Optional, keysOf(at+".secret", source.Items)...)
		}
		if source := projection.ConfigMap; source != nil {
			r.add(KindConfigMap, source.Name, at+".configMap.name", source.Optional, keysOf(at+".configMap", source.Items)...)
		}
	}
}

// addVolumeCredentials adds the Secrets that volume drivers are handed.
func (r *references) addVolumeCredentials(at string, v corev1.VolumeSource) {
	add := func(field string, ref *corev1.LocalObjectReference) {
		if ref != nil {
			r.add(KindSecret, ref.Name, at+"."+field+".name", nil)
		}
	}
	switch {
	case v.CSI != nil:
		add("csi.nodePublishSecretRef", v.CSI.NodePublishSecretRef)
	case v.AzureFile != nil:
		r.add(KindSecret, v.AzureFile.SecretName, at+".azureFile.secretName", nil)
	case v.CephFS != nil:
		add("cephfs.secretRef", v.CephFS.SecretRef)
	case v.Cinder != nil:
		add("cinder.secretRef", v.Cinder.SecretRef)
	case v.FlexVolume != nil:
		add("flexVolume.secretRef", v.FlexVolume.SecretRef)
	case v.ISCSI != nil:
		add("iscsi.secretRef", v.ISCSI.SecretRef)
	case v.RBD != nil:
		add("rbd.secretRef", v.RBD.SecretRef)
	case v.ScaleIO != nil:
		add("scaleIO.secretRef", v.ScaleIO.SecretRef)
	case v.StorageOS != nil:
		add("storageos.secretRef", v.StorageOS.SecretRef)
	}
}

func keysOf(at string, items []corev1.KeyToPath) []KeyReference {
	var keys []KeyReference
	for i, item := range items {
		keys = append(keys, KeyReference{item.Key, fmt.Sprintf("%s.items[%d].key", at, i)})
	}
	return keys
}
