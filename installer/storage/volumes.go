package storage

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

type volumes struct {
	// known is false if the user may not list them.
	known bool
	// free holds those that no claim of the plan has been matched with, smallest first.
	free []corev1.PersistentVolume
}

func (c *Checker) readVolumes(ctx context.Context) error {
	if c.volumes != nil {
		return nil
	}
	listed, err := c.Planned(ctx, cluster.Query{Resource: object.Volumes})
	c.volumes = &volumes{known: err == nil}
	for _, volume := range listed {
		c.volumes.free = append(c.volumes.free, object.Field[corev1.PersistentVolume](volume))
	}
	slices.SortStableFunc(c.volumes.free, func(a, b corev1.PersistentVolume) int {
		return a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage())
	})
	return ignoreForbidden(err)
}

// take sets aside the volume that Kubernetes would bind to the claim of that name, and reports whether there is one.
func (v *volumes) take(claim corev1.PersistentVolumeClaim, name string) bool {
	claim.Name = name
	i := slices.IndexFunc(v.free, func(volume corev1.PersistentVolume) bool {
		return volume.Spec.ClaimRef != nil && matches(claim, volume)
	})
	if i < 0 {
		i = slices.IndexFunc(v.free, func(volume corev1.PersistentVolume) bool { return matches(claim, volume) })
	}
	if i >= 0 {
		v.free = slices.Delete(v.free, i, i+1)
	}
	return i >= 0
}

func matches(claim corev1.PersistentVolumeClaim, volume corev1.PersistentVolume) bool {
	wanted, offered := claim.Spec, volume.Spec
	tooSmall := offered.Capacity.Storage().Cmp(*wanted.Resources.Requests.Storage()) < 0
	otherMode := ptr.Deref(wanted.VolumeMode, corev1.PersistentVolumeFilesystem) != ptr.Deref(offered.VolumeMode, corev1.PersistentVolumeFilesystem)
	lacksAccess := slices.ContainsFunc(wanted.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool {
		return !slices.Contains(offered.AccessModes, mode)
	})
	named := wanted.VolumeName != ""
	// A volume and a claim that name each other are bound with no further test. One with a UID is another claim's.
	reserved := offered.ClaimRef != nil && offered.ClaimRef.Namespace == claim.Namespace && offered.ClaimRef.Name == claim.Name && offered.ClaimRef.UID == ""
	switch {
	case volume.DeletionTimestamp != nil, named && wanted.VolumeName != volume.Name:
		return false
	case named && reserved:
		return true
	case tooSmall, otherMode, lacksAccess:
		return false
	case offered.ClaimRef != nil:
		return reserved
	}
	class := classOf(claim)
	sameClass := ptr.Deref(class, "") == cmp.Or(volume.Annotations[corev1.BetaStorageClassAnnotation], offered.StorageClassName)
	if named {
		// With no class of its own, the claim gets the default, which may be the volume's.
		return sameClass || class == nil
	}
	if wanted.Selector == nil {
		return sameClass
	}
	selector, err := metav1.LabelSelectorAsSelector(wanted.Selector)
	return sameClass && err == nil && selector.Matches(labels.Set(volume.Labels))
}
