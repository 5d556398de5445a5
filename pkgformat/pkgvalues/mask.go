package pkgvalues

import (
	"encoding/json"
	"strconv"

	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// Mask returns values in their own shape, with [Masked] for all that [Schema.DisplayMarked] masks. Files and
// binary data are given by their size, as there. Redact hides the secrets that any other text or key repeats.
func (s *Schema) Mask(values json.RawMessage, marks Marks, redact func(string) string) (json.RawMessage, error) {
	object, err := decodeObject(values)
	if err != nil {
		return nil, err
	}
	m := masker{marked: s.withGuessed(values, marks).matcher(), redact: redact}
	return yamldoc.EncodeJSON(m.members(s.root, nil, object))
}

type masker struct {
	marked func(yamldoc.KeyPath) bool
	redact func(string) string
}

func (m masker) members(s shape, at yamldoc.KeyPath, object map[string]any) map[string]any {
	masked := make(map[string]any, len(object))
	for name, member := range object {
		child, known := s.child(name)
		child.secret = child.secret || !known
		shownName := name
		if !s.declares(name) {
			shownName = m.redact(name)
		}
		masked[shownName] = m.value(child, at.Member(name), member)
	}
	return masked
}

// declares reports whether the schema names a key, which is then no secret.
func (s shape) declares(name string) bool {
	for _, p := range s.parts {
		if p.object("properties")[name] != nil {
			return true
		}
	}
	return false
}

func (m masker) value(s shape, at yamldoc.KeyPath, value any) any {
	switch {
	case s.secret || m.marked(at):
		return Masked
	case s.marked(keywordFiles):
		return s.summarise(value)
	}
	switch value := value.(type) {
	case map[string]any:
		return m.members(s, at, value)
	case []any:
		masked := make([]any, len(value))
		for i, item := range value {
			masked[i] = m.value(s.item(), at.Index(strconv.Itoa(i)), item)
		}
		return masked
	case string:
		if s.base64() {
			return s.summarise(value)
		}
		return m.redact(value)
	case json.Number:
		if m.redact(value.String()) != value.String() {
			return Masked
		}
	}
	return value
}
