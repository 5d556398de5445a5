package overview

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/object"
)

// ImageUse is an image that one object runs, or is set to run.
type ImageUse struct {
	Image  string    `json:"image"`
	Object object.ID `json:"object"`
	// Pods counts the pods that have it now.
	Pods int `json:"pods"`
	// Digests are those that the nodes have pulled for these pods.
	Digests []string `json:"digests,omitempty"`
}

// ImageNames lists the instance's images, sorted. It is never nil.
func (i Instance) ImageNames() []string {
	names := []string{}
	for _, use := range i.Images {
		names = append(names, use.Image)
	}
	return slices.Compact(names)
}

func (s *subject) findImages(live *snapshot, made []workload) {
	var gaps []string
	for _, m := range s.members {
		if !object.MayMakePods(m.id) || live.byID[m.id] != nil || live.whyUnseen(m.id) == "" {
			continue
		}
		gaps = append(gaps, live.whyUnseen(m.id))
		// The record is the best that is left.
		if manifest, err := object.Decode(m.manifest); err == nil {
			made = append(made, workload{&node{id: m.id, meta: manifest, whole: manifest}, m.id})
		}
	}
	for _, namespace := range s.namespaces {
		for _, resource := range podMakers {
			gaps = append(gaps, live.whyUnseen(resource.ID(namespace, "")))
		}
		if s.isOperated() {
			gaps = append(gaps, live.brokenChains[namespace])
		}
	}
	s.Images, s.ImagesIncomplete = imageUses(made), cmp.Or(s.ImagesIncomplete, cmp.Or(gaps...))
}

// imageUses has one entry for each image of each root, sorted by image.
func imageUses(workloads []workload) []ImageUse {
	type place struct {
		image string
		root  object.ID
	}
	var uses []ImageUse
	index := map[place]int{}
	for _, w := range workloads {
		for image, digests := range imagesOf(w.whole) {
			at, known := index[place{image, w.root}]
			if !known {
				at, index[place{image, w.root}] = len(uses), len(uses)
				uses = append(uses, ImageUse{Image: image, Object: w.root})
			}
			if object.KindOf(w.id) == object.KindPod {
				uses[at].Pods++
			}
			uses[at].Digests = slices.Compact(slices.Sorted(slices.Values(append(uses[at].Digests, digests...))))
		}
	}
	slices.SortFunc(uses, func(a, b ImageUse) int {
		return cmp.Or(strings.Compare(a.Image, b.Image), strings.Compare(a.Object.Namespace, b.Object.Namespace), strings.Compare(a.Object.String(), b.Object.String()))
	})
	return uses
}

// container is the part of a container, or of its status, that names an image.
type container struct {
	Name    string `json:"name"`
	Image   string `json:"image"`
	ImageID string `json:"imageID"`
}

type podImages struct {
	Containers          []container `json:"containers"`
	InitContainers      []container `json:"initContainers"`
	EphemeralContainers []container `json:"ephemeralContainers"`
	Volumes             []struct {
		Image corev1.ImageVolumeSource `json:"image"`
	} `json:"volumes"`
}

// imagesOf maps the images of a pod or a pod template to the digests that were pulled for them. What has finished has none.
func imagesOf(obj *object.Object) map[string][]string {
	path, hasPods := object.PodTemplatePath(obj)
	if !hasPods || isFinished(obj) {
		return nil
	}
	spec := object.Field[podImages](obj, append(path, "spec")...)
	images, byContainer := map[string][]string{}, map[string]string{}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers, spec.EphemeralContainers) {
		images[c.Image], byContainer[c.Name] = nil, c.Image
	}
	for _, volume := range spec.Volumes {
		images[volume.Image.Reference] = nil
	}
	for _, field := range []string{"initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"} {
		for _, status := range object.Field[[]container](obj, "status", field) {
			image := runningImage(byContainer[status.Name], status.Image)
			digests := images[image]
			if digest := digestPattern.FindString(status.ImageID); digest != "" {
				digests = append(digests, digest)
			}
			images[image] = digests
		}
	}
	delete(images, "")
	return images
}

// runningImage prefers the spec's name for an image. The node reports another after an edit of the pod, until the container has restarted.
func runningImage(specified, reported string) string {
	wanted, running := parseReference(specified), parseReference(reported)
	isBareID := reported == "" || strings.HasPrefix(reported, "sha256:")
	if isBareID || wanted.digest != "" || running.digest != "" || wanted == running {
		return specified
	}
	return reported
}

func isFinished(obj *object.Object) bool {
	switch {
	case object.Is(obj, object.KindPod):
		return hasEnded(object.Field[corev1.PodPhase](obj, "status", "phase"))
	case object.Is(obj, object.KindJob):
		judged := health.OfJob(obj)
		return !health.Suspended(obj) && (judged.Ready || judged.Failed)
	}
	return false
}
