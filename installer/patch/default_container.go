package patch

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
)

// DefaultContainerAnnotation names the container of a pod in which kubectl, and kpkg, run a command that names none.
const DefaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

// KeepDefaultContainer annotates a patched workload's pods if the patches have put another container before the package's first.
// A Job is left alone, as no command is run in one, and its template can't change.
func KeepDefaultContainer(before, patched *object.Object) {
	path, hasPods := object.PodTemplatePath(patched)
	if !hasPods || object.Is(patched, object.KindJob) {
		return
	}
	containersPath := slices.Concat(path, []string{"spec", "containers"})
	annotationsPath := slices.Concat(path, []string{"metadata", "annotations"})
	own := object.Field[[]corev1.Container](before, containersPath...)
	annotations := object.Field[map[string]string](patched, annotationsPath...)
	if len(own) == 0 || annotations[DefaultContainerAnnotation] != "" {
		return
	}
	all := object.Field[[]corev1.Container](patched, containersPath...)
	if slices.IndexFunc(all, func(c corev1.Container) bool { return c.Name == own[0].Name }) <= 0 {
		return
	}
	// This fails only if the metadata is malformed, which the server then reports.
	_ = unstructured.SetNestedStringMap(patched.Object, collect.With(annotations, DefaultContainerAnnotation, own[0].Name), annotationsPath...)
}
