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

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// configAnnotation is where the SDK stamps a pod template with a hash of the data that it uses.
const configAnnotation = "workload.kpkg.dev/config"

func (s *Set) idOf(obj *object.Object) object.ID {
	id := object.IDOf(obj)
	id.Namespace = cmp.Or(id.Namespace, s.namespace)
	return id
}

func (s *Set) noteDataEdit(p state.Patch, before, after *object.Object) {
	holdsData := object.Is(before, object.KindConfigMap) || object.Is(before, object.KindSecret)
	if after == nil || !holdsData {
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
func (s *Set) restamp(obj *object.Object) *object.Object {
	if obj == nil || len(s.dataEdits) == 0 {
		return obj
	}
	template, _ := object.PodTemplate(obj)
	if template == nil || template.Annotations[configAnnotation] == "" {
		return obj
	}
	var edits []byte
	for _, ref := range object.PodReferences(&template.Spec) {
		edits = append(edits, s.dataEdits[object.ID{Kind: ref.Kind, Namespace: s.idOf(obj).Namespace, Name: ref.Name}]...)
	}
	if len(edits) == 0 {
		return obj
	}
	sum := sha256.Sum256(append(edits, template.Annotations[configAnnotation]...))
	path, _ := object.PodTemplatePath(obj)
	obj = obj.DeepCopy()
	// It can't fail, as the annotation is there.
	_ = unstructured.SetNestedField(obj.Object, hex.EncodeToString(sum[:8]), append(path, "metadata", "annotations", configAnnotation)...)
	return obj
}

// strayContainer catches a patch that was meant for a container but misses its name, and so adds one that can't run.
func strayContainer(before, after *object.Object) error {
	old, _ := object.PodTemplate(before)
	patched, _ := object.PodTemplate(after)
	if old == nil || patched == nil || object.IsCustom(object.IDOf(before).Group) {
		return nil
	}
	var names []string
	for _, container := range object.Containers(&old.Spec) {
		names = append(names, container.Name)
	}
	for _, container := range object.Containers(&patched.Spec) {
		if container.Image == "" && !slices.Contains(names, container.Name) {
			return fmt.Errorf("it adds a container %q with no image: to change one that is there, name %s", container.Name, strings.Join(names, " or "))
		}
	}
	return nil
}
