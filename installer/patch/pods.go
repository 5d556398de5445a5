package patch

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/state"
)

// configAnnotation is where the SDK stamps a pod template with a hash of the data that it uses.
const configAnnotation = "workload.kpkg.dev/config"

func (s *Set) idOf(object *kube.Object) kube.ID {
	id := kube.IDOf(object)
	id.Namespace = cmp.Or(id.Namespace, s.namespace)
	return id
}

func (s *Set) noteDataEdit(p state.Patch, before, after *kube.Object) {
	if after == nil || !kube.Is(before, kube.KindConfigMap) && !kube.Is(before, kube.KindSecret) {
		return
	}
	differs := func(part string) bool { return !reflect.DeepEqual(before.Object[part], after.Object[part]) }
	if id := s.idOf(before); slices.ContainsFunc([]string{"data", "stringData", "binaryData"}, differs) {
		// A record escapes such characters as &, and a patch must hash the same before it is stored and after.
		body, _ := json.Marshal(p.Body) // it has just been applied, so it is valid
		s.dataEdits[id] = append(s.dataEdits[id], body...)
	}
}

// restamp makes patched data roll the pods, as the program hashed it before any patch. The SDK sends data ahead of its workload.
func (s *Set) restamp(object *kube.Object) *kube.Object {
	if object == nil || len(s.dataEdits) == 0 {
		return object
	}
	template, _ := kube.PodTemplate(object)
	if template == nil || template.Annotations[configAnnotation] == "" {
		return object
	}
	var edits []byte
	for _, ref := range kube.PodReferences(&template.Spec) {
		edits = append(edits, s.dataEdits[kube.ID{Kind: ref.Kind, Namespace: s.idOf(object).Namespace, Name: ref.Name}]...)
	}
	if len(edits) == 0 {
		return object
	}
	sum := sha256.Sum256(append(edits, template.Annotations[configAnnotation]...))
	path, _ := kube.PodTemplatePath(object)
	object = object.DeepCopy()
	// It can't fail, as the annotation is there.
	_ = unstructured.SetNestedField(object.Object, hex.EncodeToString(sum[:8]), append(path, "metadata", "annotations", configAnnotation)...)
	return object
}

// strayContainer catches a patch that was meant for a container but misses its name, and so adds one that can't run.
func strayContainer(before, after *kube.Object) error {
	old, _ := kube.PodTemplate(before)
	patched, _ := kube.PodTemplate(after)
	if old == nil || patched == nil || kube.IsCustom(kube.IDOf(before).Group) {
		return nil
	}
	var names []string
	for _, container := range kube.Containers(&old.Spec) {
		names = append(names, container.Name)
	}
	for _, container := range kube.Containers(&patched.Spec) {
		if container.Image == "" && !slices.Contains(names, container.Name) {
			return fmt.Errorf("it adds a container %q with no image: to change one that is there, name %s", container.Name, strings.Join(names, " or "))
		}
	}
	return nil
}
