package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Reference is a pod's use of another object in its namespace.
type Reference struct {
	Kind, Name string
	// Keys are the keys of a ConfigMap or Secret that are named.
	Keys     []string
	Optional bool
	// Pull marks an image pull secret.
	Pull bool
}

// PodReferences lists the ConfigMaps, Secrets, claims and service account that a pod names.
func PodReferences(spec *corev1.PodSpec) []Reference {
	var found references
	if spec.ServiceAccountName != "" {
		found.add("ServiceAccount", spec.ServiceAccountName, nil)
	}
	for _, secret := range spec.ImagePullSecrets {
		found = append(found, Reference{Kind: KindSecret, Name: secret.Name, Optional: true, Pull: true})
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		found.addEnv(container.Env, container.EnvFrom)
	}
	for _, container := range spec.EphemeralContainers {
		found.addEnv(container.Env, container.EnvFrom)
	}
	for _, volume := range spec.Volumes {
		found.addVolume(volume.VolumeSource)
		found.addVolumeCredentials(volume.VolumeSource)
	}
	return found
}

type references []Reference

func (r *references) add(kind, name string, optional *bool, keys ...string) {
	*r = append(*r, Reference{Kind: kind, Name: name, Keys: keys, Optional: optional != nil && *optional})
}

func (r *references) addEnv(variables []corev1.EnvVar, sources []corev1.EnvFromSource) {
	for _, variable := range variables {
		if variable.ValueFrom == nil {
			continue
		}
		if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
			r.add(KindSecret, ref.Name, ref.Optional, ref.Key)
		}
		if ref := variable.ValueFrom.ConfigMapKeyRef; ref != nil {
			r.add(KindConfigMap, ref.Name, ref.Optional, ref.Key)
		}
	}
	for _, source := range sources {
		if ref := source.SecretRef; ref != nil {
			r.add(KindSecret, ref.Name, ref.Optional)
		}
		if ref := source.ConfigMapRef; ref != nil {
			r.add(KindConfigMap, ref.Name, ref.Optional)
		}
	}
}

func (r *references) addVolume(volume corev1.VolumeSource) {
	if source := volume.Secret; source != nil {
		r.add(KindSecret, source.SecretName, source.Optional, keysOf(source.Items)...)
	}
	if source := volume.ConfigMap; source != nil {
		r.add(KindConfigMap, source.Name, source.Optional, keysOf(source.Items)...)
	}
	if source := volume.PersistentVolumeClaim; source != nil {
		r.add(KindClaim, source.ClaimName, nil)
	}
	if volume.Projected == nil {
		return
	}
	for _, projection := range volume.Projected.Sources {
		if source := projection.Secret; source != nil {
			r.add(KindSecret, source.Name, source.Optional, keysOf(source.Items)...)
		}
		if source := projection.ConfigMap; source != nil {
			r.add(KindConfigMap, source.Name, source.Optional, keysOf(source.Items)...)
		}
	}
}

// addVolumeCredentials adds the Secrets that volume drivers are handed.
func (r *references) addVolumeCredentials(v corev1.VolumeSource) {
	add := func(ref *corev1.LocalObjectReference) {
		if ref != nil {
			r.add(KindSecret, ref.Name, nil)
		}
	}
	switch {
	case v.CSI != nil:
		add(v.CSI.NodePublishSecretRef)
	case v.AzureFile != nil:
		r.add(KindSecret, v.AzureFile.SecretName, nil)
	case v.CephFS != nil:
		add(v.CephFS.SecretRef)
	case v.Cinder != nil:
		add(v.Cinder.SecretRef)
	case v.FlexVolume != nil:
		add(v.FlexVolume.SecretRef)
	case v.ISCSI != nil:
		add(v.ISCSI.SecretRef)
	case v.RBD != nil:
		add(v.RBD.SecretRef)
	case v.ScaleIO != nil:
		add(v.ScaleIO.SecretRef)
	case v.StorageOS != nil:
		add(v.StorageOS.SecretRef)
	}
}

func keysOf(items []corev1.KeyToPath) []string {
	var keys []string
	for _, item := range items {
		keys = append(keys, item.Key)
	}
	return keys
}
