package reach

import (
	"encoding/json"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/patch"
)

// knownSidecars are the containers that the common meshes and agents inject.
var knownSidecars = []string{"istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane", "envoy-sidecar", "daprd", "vault-agent"}

// Container chooses where to run a command that names no container. The pod is the live target, or one of its pods,
// and manager is the instance's field manager.
func Container(target *object.Object, pod *corev1.Pod, manager string) string {
	var names []string
	for _, container := range pod.Spec.Containers {
		names = append(names, container.Name)
	}
	// Each test narrows the choice, unless it would leave nothing. What an admission webhook adds has no field manager.
	for _, prefer := range []func(name string) bool{
		func(name string) bool { return name == pod.Annotations[patch.DefaultContainerAnnotation] },
		func(name string) bool { return !slices.Contains(knownSidecars, name) },
		func(name string) bool { return slices.Contains(managersOf(target, name), manager) },
		func(name string) bool { return len(managersOf(target, name)) > 0 },
	} {
		preferred := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !prefer(name) })
		if len(preferred) > 0 {
			names = preferred
		}
	}
	if len(names) == 0 {
		return ""
	}
	return names[0]
}

// fieldSet is a managedFields entry's tree of keys.
type fieldSet map[string]fieldSet

// managersOf returns the field managers that have set a container's image.
func managersOf(target *object.Object, container string) []string {
	templatePath, _ := object.PodTemplatePath(target)
	var managers []string
	for _, entry := range target.GetManagedFields() {
		var fields fieldSet
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		for _, name := range slices.Concat(templatePath, []string{"spec", "containers"}) {
			fields = fields["f:"+name]
		}
		if fields[`k:{"name":`+strconv.Quote(container)+"}"]["f:image"] != nil {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}
