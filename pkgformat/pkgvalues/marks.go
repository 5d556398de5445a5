package pkgvalues

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// Marks holds the keys of settings that one instance treats as secret, whatever the schema says.
type Marks []string

// matcher reports whether a place is marked. It ignores how a key is divided, since
// env.a.b and env[a.b] name the same entry of a map of scalars.
func (m Marks) matcher() func(yamldoc.KeyPath) bool {
	joined := func(path yamldoc.KeyPath) string {
		names := make([]string, len(path))
		for i, segment := range path {
			names[i] = segment.Name
		}
		return strings.Join(names, ".")
	}
	marked := map[string]bool{}
	for _, key := range m {
		path, err := parseWholeKey(key)
		if err == nil {
			marked[joined(path)] = true
		}
	}
	return func(at yamldoc.KeyPath) bool { return len(marked) > 0 && len(at) > 0 && marked[joined(at)] }
}

// Mark returns marks for those of the keys that have a value which the schema doesn't call secret.
func (s *Schema) Mark(values json.RawMessage, keys []string) Marks {
	var marks Marks
	named := Marks(keys).matcher()
	s.walk(values, func(here shape, at yamldoc.KeyPath, _ any) bool {
		if named(at) && !here.secret {
			marks = append(marks, at.String())
			return false
		}
		return true
	})
	return marks
}

// MarkedValues is [Schema.SecretValues] for the marked settings.
func (s *Schema) MarkedValues(values json.RawMessage, marks Marks) []string {
	marks = s.withGuessed(values, marks)
	if len(marks) == 0 {
		return nil
	}
	var texts []string
	marked := marks.matcher()
	s.walk(values, func(here shape, at yamldoc.KeyPath, value any) bool {
		if marked(at) {
			texts = append(texts, here.texts(value)...)
		}
		return true
	})
	return sortedSet(texts)
}

// texts lists the strings and numbers within a value. What is stored as base64 is listed decoded too.
func (s shape) texts(value any) []string {
	var texts []string
	s.walk(nil, value, func(here shape, _ yamldoc.KeyPath, value any) bool {
		switch value := value.(type) {
		case json.Number:
			texts = append(texts, value.String())
		case string:
			texts = append(texts, value)
			if here.base64() || s.marked(keywordFiles) {
				decoded, _ := base64.StdEncoding.DecodeString(value) // Resolve refuses what isn't base64
				texts = append(texts, string(decoded))
			}
		}
		return true
	})
	return texts
}

// DisplayMarked is [Schema.Display], with the marked settings masked too.
func (s *Schema) DisplayMarked(values json.RawMessage, marks Marks) []Setting {
	settings, marked := s.Display(values), s.withGuessed(values, marks).matcher()
	for i, setting := range settings {
		path, _ := parseWholeKey(setting.Key) // Display wrote it
		for depth := range path {
			if marked(path[:depth+1]) {
				settings[i].Value = Masked
			}
		}
	}
	return settings
}

// SplitSecrets returns values less what must not be shown, and the keys of what it took: secret
// settings, marked ones, hidden files, and those with a text or a map key for which holdsSecret is true. An item of a list
// leaves an empty value in its place, so that setting the keys again gives the original values.
func (s *Schema) SplitSecrets(values json.RawMessage, marks Marks, holdsSecret func(string) bool) (json.RawMessage, []string, error) {
	object, err := decodeObject(values)
	if err != nil {
		return nil, nil, err
	}
	splitter := secretSplitter{marked: s.withGuessed(values, marks).matcher(), holdsSecret: holdsSecret}
	if splitter.hasSecretKey(s.root, object) {
		return nil, nil, errors.New("the name of one of its settings holds a secret, and a name can't be left out: unset that setting")
	}
	splitter.strip(s.root, nil, object)
	public, err := yamldoc.EncodeJSON(object)
	return public, splitter.keys, err
}

type secretSplitter struct {
	marked      func(yamldoc.KeyPath) bool
	holdsSecret func(string) bool
	keys        []string
}

// strip takes the secrets out of a map or a list, in place.
func (sp *secretSplitter) strip(s shape, at yamldoc.KeyPath, container any) {
	switch container := container.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(container)) {
			child, _ := s.child(name)
			members, _ := container[name].(map[string]any)
			hadMembers := len(members) > 0
			hiddenFile := s.marked(keywordFiles) && isHiddenPath(name)
			child.secret = child.secret || hiddenFile
			taken := sp.take(child, at.Member(name), container[name])
			emptied := hadMembers && len(members) == 0
			if taken || emptied {
				delete(container, name)
			}
		}
	case []any:
		for i, item := range container {
			if sp.take(s.item(), at.Index(strconv.Itoa(i)), item) {
				container[i] = emptyLike(item)
			}
		}
	}
}

// take reports whether a value goes as a whole. If it stays, take strips what it holds.
func (sp *secretSplitter) take(s shape, at yamldoc.KeyPath, value any) bool {
	if value == "" || value == nil {
		return false // it hides nothing, and no variable could give it back
	}
	if sp.isSecret(s, at, value) {
		sp.keys = append(sp.keys, at.String())
		return true
	}
	sp.strip(s, at, value)
	return false
}

func (sp *secretSplitter) isSecret(s shape, at yamldoc.KeyPath, value any) bool {
	if sp.marked(at) {
		return true
	}
	switch value := value.(type) {
	case []any:
		return s.item().secret
	case map[string]any:
		// An entry can't be named without its key, so the whole map goes.
		if sp.hasSecretKey(s, value) {
			return true
		}
		if !s.marked(keywordFiles) {
			return false
		}
		// One file can be set by itself only where the schema says how it is encoded.
		if file, _ := s.child(AnyName); file.base64() {
			return s.secret
		}
		if slices.ContainsFunc(slices.Collect(maps.Keys(value)), isHiddenPath) {
			return true
		}
	}
	return s.secret || slices.ContainsFunc(s.texts(value), sp.holdsSecret)
}

// hasSecretKey looks only at the keys that the user chose: those that the schema names are public.
func (sp *secretSplitter) hasSecretKey(s shape, entries map[string]any) bool {
	for key := range entries {
		declared := slices.ContainsFunc(s.parts, func(p part) bool { return p.object("properties")[key] != nil })
		if !declared && sp.holdsSecret(key) {
			return true
		}
	}
	return false
}

func emptyLike(value any) any {
	switch value.(type) {
	case map[string]any:
		return map[string]any{}
	case []any:
		return []any{}
	case json.Number:
		return json.Number("0")
	case bool:
		return false
	}
	return ""
}

// MarkTexts returns marks for the texts among the values that match.
func (s *Schema) MarkTexts(values json.RawMessage, matches func(text string) bool) (marks Marks) {
	s.walk(values, func(_ shape, at yamldoc.KeyPath, value any) bool {
		if text, isText := value.(string); isText && matches(text) {
			marks = append(marks, at.String())
		}
		return true
	})
	return marks
}
