// Package diff shows how an object changes, with no secret in it.
package diff

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
)

const (
	// maxDiffText is the longest string that a diff shows whole.
	maxDiffText = 16 << 10
	// minSecretNumber is the least number that is masked if it is a secret.
	minSecretNumber = 1000
)

// Unified returns a unified diff of two states as YAML. From is nil for a new object.
func Unified(from, to *object.Object, secrets *secret.Redactor) string {
	before, after := presentable(from), presentable(to)
	if object.Is(after, object.KindSecret) {
		maskData(before, after)
	}
	redact(secrets, after.Object, before.Object)
	redact(secrets, before.Object, nil)
	return udiff.Unified("live", "planned", yamlOf(before), yamlOf(after))
}

func presentable(obj *object.Object) *object.Object {
	if obj == nil {
		return &object.Object{}
	}
	obj = object.Content(obj)
	for _, noise := range []string{object.DigestAnnotation, object.RunAnnotation, corev1.LastAppliedConfigAnnotation} {
		unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", noise)
	}
	for key, value := range object.Field[map[string][]byte](obj, "binaryData") {
		_ = unstructured.SetNestedField(obj.Object, summarise(value), "binaryData", key) // it was just read as a map
	}
	return obj
}

func summarise(data []byte) string {
	return fmt.Sprintf("(%d bytes, sha256 %.6x)", len(data), sha256.Sum256(data))
}

// maskData shows which of a Secret's keys change, and no value.
func maskData(before, after *object.Object) {
	old, _ := before.Object["data"].(map[string]any)
	current, _ := after.Object["data"].(map[string]any)
	for key, value := range current {
		current[key] = secret.Mask
		if former, ok := old[key]; ok && former != value {
			current[key] = secret.Mask + " (changed)"
		}
	}
	for key := range old {
		old[key] = secret.Mask
	}
}

func yamlOf(obj *object.Object) string {
	if len(obj.Object) == 0 {
		return ""
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(obj.Object); err != nil {
		return err.Error() + "\n"
	}
	return text.String()
}

// redact hides the secrets in a value, and marks a change from former that this hides too. It
// works on values, since YAML's quoting and folding could hide a secret from a search of the text.
func redact(secrets *secret.Redactor, value, former any) any {
	switch value := value.(type) {
	case map[string]any:
		fields, _ := former.(map[string]any)
		for key, field := range value {
			value[key] = redact(secrets, field, fields[key])
		}
		secrets.Keys(value)
	case []any:
		elements, _ := former.([]any)
		elements = append(slices.Clone(elements), make([]any, len(value))...)
		for i, element := range value {
			value[i] = redact(secrets, element, elements[i])
		}
	case string:
		shown := secrets.Text(value)
		if old, ok := former.(string); ok && old != value && secrets.Text(old) == shown {
			shown += " (changed)"
		}
		if len(shown) > maxDiffText {
			return summarise([]byte(shown))
		}
		return shown
	case int64:
		// A small number, such as of replicas, is there by chance.
		if text := fmt.Sprint(value); value >= minSecretNumber && secrets.Text(text) == secret.Mask {
			if old, ok := former.(int64); ok {
				former = fmt.Sprint(old)
			}
			return redact(secrets, text, former)
		}
	}
	return value
}

// ManagedPart trims a live object to the fields that desired has,
// so that a diff with no dry run isn't all server defaults.
func ManagedPart(live, desired *object.Object) *object.Object {
	if live == nil {
		return nil
	}
	trimmed, _ := trim(live.Object, desired.Object).(map[string]any)
	return &object.Object{Object: trimmed}
}

func trim(live, desired any) any {
	switch desired := desired.(type) {
	case map[string]any:
		fields, ok := live.(map[string]any)
		if !ok {
			return live
		}
		trimmed := map[string]any{}
		for key, value := range fields {
			if wanted, ok := desired[key]; ok {
				trimmed[key] = trim(value, wanted)
			}
		}
		return trimmed
	case []any:
		items, _ := live.([]any)
		items = slices.Clone(items)
		for i := range min(len(items), len(desired)) {
			items[i] = trim(items[i], desired[i])
		}
		return items
	}
	return live
}
