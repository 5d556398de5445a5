package patch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/state"
)

func isJSONPatch(p state.Patch) bool { return bytes.HasPrefix(p.Body, []byte("[")) }

// matcher reports whether a target selects an object, given the namespace that it goes to.
type matcher func(obj *object.Object, namespace string) bool

func compile(target state.PatchTarget) (matcher, error) {
	var patterns []*regexp.Regexp
	for _, text := range []string{target.Group, target.Version, target.Kind, target.Name, target.Namespace} {
		pattern, err := regexp.Compile("^(?:" + cmp.Or(text, ".*") + ")$")
		if err != nil {
			return nil, fmt.Errorf("the target's %q is not a regular expression: for any text, write .*", text)
		}
		patterns = append(patterns, pattern)
	}
	byLabel, labelErr := labels.Parse(target.LabelSelector)
	byAnnotation, annotationErr := labels.Parse(target.AnnotationSelector)
	if err := cmp.Or(labelErr, annotationErr); err != nil {
		return nil, fmt.Errorf("the target has a bad selector: %w", err)
	}
	return func(obj *object.Object, namespace string) bool {
		gvk := obj.GroupVersionKind()
		return slices.EqualFunc(patterns, []string{gvk.Group, gvk.Version, gvk.Kind, obj.GetName(), namespace}, (*regexp.Regexp).MatchString) &&
			byLabel.Matches(labels.Set(obj.GetLabels())) && byAnnotation.Matches(labels.Set(obj.GetAnnotations()))
	}, nil
}

// Describe says what a patch is for, as in "Deployment/web".
func Describe(p state.Patch) string {
	t := p.Target
	text := strings.ReplaceAll(cmp.Or(t.Kind, "*")+"/"+cmp.Or(t.Name, "*"), `\.`, ".")
	if t.Namespace != "" {
		text += " in namespace " + t.Namespace
	}
	if selectors := strings.Trim(t.LabelSelector+","+t.AnnotationSelector, ","); selectors != "" {
		text += " with " + selectors
	}
	return text
}

// Set applies patches to the objects of one run, and notes which have matched.
type Set struct {
	patches   []state.Patch
	matchers  []matcher
	matched   []bool
	namespace string
	// offered names the objects that it was shown.
	offered []string
	// dataEdits holds, for each ConfigMap and Secret whose data was patched, the patches that did it.
	dataEdits map[object.ID][]byte
}

// NewSet readies patches for objects that by default go to a namespace.
func NewSet(patches []state.Patch, namespace string) (*Set, error) {
	patches = slices.DeleteFunc(slices.Clone(patches), func(p state.Patch) bool { return p.Adds })
	s := &Set{patches: patches, matched: make([]bool, len(patches)), namespace: namespace, dataEdits: map[object.ID][]byte{}}
	for _, p := range patches {
		match, err := compile(p.Target)
		if err != nil {
			return nil, fmt.Errorf("the patch from %s: %w", p.File, err)
		}
		s.matchers = append(s.matchers, match)
	}
	return s, nil
}

// Apply returns the patched object: the same one if no patch bears on it, and nil if one deletes it.
func (s *Set) Apply(obj *object.Object) (*object.Object, error) {
	if len(s.patches) > 0 {
		s.offered = append(s.offered, object.IDOf(obj).String())
		delete(s.dataEdits, s.idOf(obj)) // several workloads may each bring it
	}
	for i, p := range s.patches {
		if obj == nil || !s.matchers[i](obj, cmp.Or(obj.GetNamespace(), s.namespace)) {
			continue
		}
		patched, err := apply(p, obj)
		if err != nil {
			return nil, fmt.Errorf("the patch from %s doesn't fit %s: %w\nMend it and give it again, or drop it with --unpatch %[1]s", p.File, object.IDOf(obj), err)
		}
		s.noteDataEdit(p, obj, patched)
		obj, s.matched[i] = patched, true
	}
	return s.restamp(obj), nil
}

// Offer counts as matched the patches that select an object, which is patched elsewhere.
func (s *Set) Offer(obj *object.Object) {
	for i, match := range s.matchers {
		s.matched[i] = s.matched[i] || match(obj, cmp.Or(obj.GetNamespace(), s.namespace))
	}
}

func apply(p state.Patch, obj *object.Object) (*object.Object, error) {
	data, err := json.Marshal(obj.Object)
	if err != nil {
		return nil, err
	}
	if isJSONPatch(p) {
		data, err = operate(p.Body, data)
	} else {
		data, err = merge(p, obj, data)
	}
	if err != nil || data == nil {
		return nil, err
	}
	patched, err := object.Decode(data)
	if err == nil && object.IDOf(patched) != object.IDOf(obj) {
		err = errors.New("it changes the object's kind, name or namespace, by which the package knows it")
	}
	if err == nil {
		err = strayContainer(obj, patched)
	}
	return patched, err
}

// merge returns nil for a patch that deletes the object.
func merge(p state.Patch, obj *object.Object, data []byte) ([]byte, error) {
	var part object.Object
	decoder := json.NewDecoder(bytes.NewReader(p.Body))
	decoder.UseNumber()
	if err := decoder.Decode(&part.Object); err != nil || part.Object["$patch"] == "delete" {
		return nil, err
	}
	// These only say which object is meant, and with a target not even that.
	for _, path := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
		unstructured.RemoveNestedField(part.Object, path...)
	}
	body, err := json.Marshal(part.Object)
	if err != nil {
		return nil, err
	}
	return object.StrategicMerge(obj.GroupVersionKind(), data, body)
}

// Unmatched is an error for each patch that has matched no object.
func (s *Set) Unmatched() error {
	var failures []error
	offered := slices.Compact(slices.Sorted(slices.Values(s.offered)))
	for i, p := range s.patches {
		if s.matched[i] {
			continue
		}
		hint := "it has " + cmp.Or(strings.Join(offered[:min(len(offered), 12)], ", "), "none")
		if near := message.Suggest(Describe(p), offered); near != "" && near != Describe(p) {
			hint = "did you mean " + near + "?"
		}
		failures = append(failures, fmt.Errorf("the patch from %s for %s matches no object of the package; %s\nMend it and give it again, or drop it with --unpatch %[1]s",
			p.File, Describe(p), hint))
	}
	return errors.Join(failures...)
}
