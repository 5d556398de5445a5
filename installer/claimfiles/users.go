package claimfiles

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/object"
)

// mounter returns the first of a pod's main containers that mounts a claim, or nil.
func mounter(spec *corev1.PodSpec, claim string) *corev1.Container {
	volume := volumeOf(spec, claim)
	for i, container := range spec.Containers {
		if slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume }) {
			return &spec.Containers[i]
		}
	}
	return nil
}

func volumeOf(spec *corev1.PodSpec, claim string) string {
	for _, volume := range spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil && source.ClaimName == claim {
			return volume.Name
		}
	}
	return ""
}

// Users returns those of the pods that have a claim mounted, but for those that copy files.
func Users(pods []*object.Object, claim string) []*object.Object {
	return slices.DeleteFunc(slices.Clone(pods), func(obj *object.Object) bool {
		pod := object.Field[corev1.Pod](obj)
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		return ended || pod.Spec.NodeName == "" || pod.Labels[helperLabel] != "" || volumeOf(&pod.Spec, claim) == ""
	})
}

// User returns the spec of the pod that one of the workloads would mount a claim in, and a name for that pod. The spec is nil if there is none.
func User(workloads []*object.Object, claim *object.Object) (spec *corev1.PodSpec, pod string) {
	name := claim.GetName()
	for _, workload := range workloads {
		template, _ := object.PodTemplate(workload) // a malformed one is refused where it is applied
		if template == nil || object.RunsOnce(workload) {
			continue
		}
		for _, from := range object.ClaimTemplates(workload) {
			if object.NamedByTemplate(workload, from, claim) {
				source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
				template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: from.Name, VolumeSource: source})
				return &template.Spec, strings.TrimPrefix(name, from.Name+"-")
			}
		}
		if volumeOf(&template.Spec, name) != "" {
			return &template.Spec, workload.GetName()
		}
	}
	return nil, ""
}
