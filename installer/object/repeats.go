package object

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// variableReference matches $(NAME), and the $$ that keeps one from being expanded.
var variableReference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// resolveRepeats rewrites, to the same effect, a pod's repeated variables and identical ports. Kubernetes takes them, but server-side apply doesn't.
func resolveRepeats(obj *Object) {
	path, ok := PodTemplatePath(obj)
	if !ok || IsCustom(IDOf(obj).Group) {
		return
	}
	for _, container := range ContainersAt(obj, path) {
		if env, _ := container["env"].([]any); len(env) > 1 {
			container["env"] = lastOfEachVariable(env)
		}
		if ports, _ := container["ports"].([]any); len(ports) > 1 {
			container["ports"] = withoutCopies(ports)
		}
	}
}

// ContainersAt returns, in place, the containers and init containers of a pod template.
func ContainersAt(obj *Object, template []string) (containers []map[string]any) {
	for _, list := range []string{"initContainers", "containers"} {
		value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, slices.Concat(template, []string{"spec", list})...)
		items, _ := value.([]any)
		for _, item := range items {
			if container, isMap := item.(map[string]any); isMap {
				containers = append(containers, container)
			}
		}
	}
	return containers
}

// lastOfEachVariable drops a variable that a later one hides. If one in between refers to it, it stays under another name.
func lastOfEachVariable(env []any) (kept []any) {
	for i, item := range env {
		variable, _ := item.(map[string]any)
		name, _ := variable["name"].(string)
		later := env[i+1:]
		hiddenBy := slices.IndexFunc(later, func(item any) bool {
			other, _ := item.(map[string]any)
			return name != "" && other["name"] == name
		})
		if hiddenBy < 0 {
			kept = append(kept, item)
			continue
		}
		alias := fmt.Sprintf("KPKG_HIDDEN_%d_%s", i, name)
		if redirect(later[:hiddenBy+1], name, alias) {
			variable["name"] = alias
			kept = append(kept, variable)
		}
	}
	return kept
}

// redirect has variables refer to another name, and reports whether any did refer to the first.
func redirect(env []any, name, alias string) (referred bool) {
	for _, item := range env {
		variable, _ := item.(map[string]any)
		value, isText := variable["value"].(string)
		if !isText {
			continue
		}
		variable["value"] = variableReference.ReplaceAllStringFunc(value, func(reference string) string {
			if reference != "$("+name+")" {
				return reference
			}
			referred = true
			return "$(" + alias + ")"
		})
	}
	return referred
}

func withoutCopies(items []any) (kept []any) {
	for _, item := range items {
		if !slices.ContainsFunc(kept, func(other any) bool { return reflect.DeepEqual(other, item) }) {
			kept = append(kept, item)
		}
	}
	return kept
}
