package health

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/util/jsonpath"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

// waitFor is the meaning of a [protocol.WaitAnnotation].
type waitFor struct {
	text string
	none bool
	// One of condition and path is set, unless none is. With a path, an empty value stands for any.
	condition string
	path      *jsonpath.JSONPath
	value     string
}

// ownCondition returns nil for an object with no such annotation, or a bad one.
func ownCondition(obj *object.Object) (*waitFor, error) {
	own := &waitFor{text: strings.TrimSpace(object.Annotation(obj, protocol.WaitAnnotation))}
	form, rest, _ := strings.Cut(own.text, "=")
	switch {
	case own.text == "":
		return nil, nil
	case own.text == "none":
		own.none = true
	case form == "condition" && rest != "" && rest[0] != '=':
		own.condition, own.value, _ = strings.Cut(rest, "=")
		own.value = cmp.Or(own.value, "True")
	case form == "jsonpath":
		// The quotes that a shell would take off may be there.
		rest = strings.TrimPrefix(rest, "'")
		end := strings.LastIndex(rest, "}") + 1
		value, hasValue := strings.CutPrefix(strings.TrimPrefix(rest[end:], "'"), "=")
		if !strings.HasPrefix(rest, "{.") || end == 0 || hasValue != (value != "") {
			return nil, errors.New("its path must be in braces, and any value must follow an =")
		}
		own.path, own.value = jsonpath.New("").AllowMissingKeys(true), strings.Trim(value, `'"`)
		if err := own.path.Parse(rest[:end]); err != nil {
			return nil, err
		}
	default:
		return nil, errors.New("it has none of the three forms")
	}
	return own, nil
}

func (w *waitFor) holds(obj *object.Object) bool {
	if w.path == nil {
		return conditionOf(obj, w.condition).is(w.value)
	}
	results, _ := w.path.FindResults(obj.Object) // such as an index that isn't there yet
	found := slices.Concat(results...)
	for _, result := range found {
		text := fmt.Sprint(result.Interface())
		isEmpty := slices.Contains([]string{"", "[]", "map[]", "<nil>", "false"}, text)
		if (w.value == "" && isEmpty) || (w.value != "" && text != w.value) {
			return false
		}
	}
	return len(found) > 0
}

// CheckAnnotation refuses a [protocol.WaitAnnotation] that is malformed, or that can never hold.
func CheckAnnotation(obj *object.Object) error {
	id := object.IDOf(obj)
	own, err := ownCondition(obj)
	if err != nil {
		return fmt.Errorf("%s: the annotation %s can't be read: %w\nWrite none, condition=TYPE[=STATUS] or jsonpath={PATH}[=VALUE]", id, protocol.WaitAnnotation, err)
	}
	if own == nil || own.condition == "" {
		return nil
	}
	return CheckCondition(id, own.condition)
}
