package pkgvalues

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// Masked is what stands in the place of a secret value.
const Masked = "(secret)"

const maxShownText = 80

// AnyName stands for any key of a map, in the key of a [SettingDoc].
const AnyName = "NAME"

// Setting is one value, ready to print on a line.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// SettingDoc describes a setting that a package has.
type SettingDoc struct {
	Key      string `json:"key"`
	Type     string `json:"type"`
	Default  string `json:"default,omitempty"`
	Doc      string `json:"doc,omitempty"`
	Required bool   `json:"required,omitempty"`
	Secret   bool   `json:"secret,omitempty"`
}

// walk visits values. Those that aren't a JSON object, which Resolve refuses, count as empty.
func (s *Schema) walk(values json.RawMessage, visit func(shape, yamldoc.KeyPath, any) bool) {
	if object, err := decodeObject(values); err == nil {
		s.root.walk(nil, object, visit)
	}
}

// SecretValues returns the text of every secret setting, to keep it out of
// output. What is stored as base64 is listed decoded too.
func (s *Schema) SecretValues(config json.RawMessage) []string {
	var secrets []string
	addDecoded := func(value any) {
		text, _ := value.(string)
		if data, err := base64.StdEncoding.DecodeString(text); err == nil {
			secrets = append(secrets, string(data))
		}
	}
	s.walk(config, func(here shape, _ yamldoc.KeyPath, value any) bool {
		if !here.secret {
			return !here.marked(keywordFiles)
		}
		switch value := value.(type) {
		case string:
			secrets = append(secrets, value)
			if here.base64() {
				addDecoded(value)
			}
		case json.Number:
			secrets = append(secrets, value.String())
		case map[string]any:
			if here.marked(keywordFiles) {
				for _, content := range value {
					addDecoded(content)
				}
			}
		}
		return true
	})
	return sortedSet(secrets)
}

// SecretNames returns the names of the Secrets that the user has given to the package.
func (s *Schema) SecretNames(config json.RawMessage) []string {
	var names []string
	s.walk(config, func(here shape, _ yamldoc.KeyPath, value any) bool {
		if !here.marked(keywordSecretName) {
			return true
		}
		here.walk(nil, value, func(_ shape, _ yamldoc.KeyPath, value any) bool {
			name, _ := value.(string)
			names = append(names, name)
			return true
		})
		return false
	})
	return sortedSet(names)
}

func sortedSet(words []string) []string {
	slices.Sort(words)
	return slices.DeleteFunc(slices.Compact(words), func(word string) bool { return word == "" })
}

// Display flattens values in the order of their keys. It masks secrets, and
// keys that the schema lacks, which may have been secret in another version.
func (s *Schema) Display(values json.RawMessage) []Setting {
	object, err := decodeObject(values)
	if err != nil {
		return nil
	}
	return s.root.display(nil, object)
}

func (s shape) display(at yamldoc.KeyPath, value any) []Setting {
	var settings []Setting
	unknown := map[string]bool{}
	s.walk(at, value, func(here shape, at yamldoc.KeyPath, value any) bool {
		here.secret = here.secret || unknown[at.String()]
		object, _ := value.(map[string]any)
		list, _ := value.([]any)
		shownWhole := here.secret || here.marked(keywordFiles) || len(object)+len(list) == 0
		if len(at) > 0 && shownWhole {
			settings = append(settings, Setting{at.String(), here.summarise(value)})
			return false
		}
		for name := range object {
			if _, known := here.child(name); !known {
				unknown[at.Member(name).String()] = true
			}
		}
		return true
	})
	return settings
}

func (s shape) summarise(value any) string {
	text, isText := value.(string)
	switch {
	case s.secret:
		return Masked
	case s.marked(keywordFiles):
		files, _ := value.(map[string]any)
		size := 0
		for _, content := range files {
			size += decodedSize(content)
		}
		return fmt.Sprintf("(%s, %s)", message.Count(len(files), "file"), message.Size(size))
	case !isText:
		return compactJSON(value)
	case s.base64():
		return "(" + message.Size(decodedSize(text)) + ")"
	case len(text) > maxShownText || strings.Contains(text, "\n"):
		lines := strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1
		return fmt.Sprintf("(%s, %s)", message.Count(lines, "line"), message.Size(len(text)))
	case text == "" || text != strings.TrimSpace(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return strconv.Quote(text)
	}
	return text
}

func compactJSON(value any) string {
	data, err := yamldoc.EncodeJSON(value)
	if err != nil {
		return fmt.Sprint(value)
	}
	return string(data)
}

func decodedSize(value any) int {
	text, _ := value.(string)
	return base64.RawStdEncoding.DecodedLen(len(strings.TrimRight(text, "=")))
}

// Settings lists what can be set, in the order of the keys. The members of a
// list's items have keys such as "routes[].path", and those of a map's such as "workers.NAME.command".
func (s *Schema) Settings() []SettingDoc { return s.root.settings("", true, nil) }

func (s shape) settings(prefix string, required bool, followed trail) []SettingDoc {
	var docs []SettingDoc
	for _, name := range s.properties() {
		child, _ := s.child(name)
		fallback := child.keyword("default")
		doc := SettingDoc{Key: prefix + name, Type: child.typeName(), Secret: child.secret}
		doc.Required = required && s.requires(name) && fallback == nil
		doc.Doc, _ = child.keyword("description").(string)
		if fallback != nil {
			doc.Default = child.summarise(fallback)
		}
		deeper, ok := followed.enter(child)
		if ok && len(child.properties()) > 0 {
			docs = append(docs, child.settings(doc.Key+".", doc.Required, deeper)...)
			continue
		}
		docs = append(docs, doc)
		if deeper, ok := followed.enter(child.item()); ok {
			docs = append(docs, child.item().settings(doc.Key+"[].", false, deeper)...)
		}
		entry, _ := child.child(AnyName)
		if deeper, ok := followed.enter(entry); ok && len(child.properties()) == 0 {
			docs = append(docs, entry.settings(doc.Key+"."+AnyName+".", false, deeper)...)
		}
	}
	return docs
}

func (s shape) typeName() string {
	switch types := s.types(); {
	case s.marked(keywordFiles):
		return "files"
	case len(types) == 0:
		return "any"
	case s.is("array") && s.item().scalar():
		return "list of " + strings.Join(s.item().types(), " or ")
	default:
		return strings.NewReplacer("array", "list", "object", "map").Replace(strings.Join(types, " or "))
	}
}
