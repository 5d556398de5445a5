package pkgvalues

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/strvals"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/yamlsafe"
	"kpkg.dev/kpkg/pkgformat/sops"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// MaxBytes bounds all of an instance's values, as JSON.
const MaxBytes = 48 << 20

// Edit is one change to an instance's values. It gets its meaning from a schema, in [Schema.Edit].
type Edit struct {
	apply func(root shape, values map[string]any) error
	// helm, if set, is what the edit means for a chart.
	helm   *helmEdit
	key    string
	notice string
}

// Notice is what the user should be told about how the edit was read. It is usually empty.
func (e Edit) Notice() string { return e.notice }

// Key names the one setting that the edit is for, however it was spelt. It is empty for a values file.
func (e Edit) Key() string { return e.key }

// Set reads the argument of --set, KEY=VALUE.
func Set(arg string) (Edit, error) {
	edit, err := set("--set", arg, shape.fromText)
	return either(oneSettingOnly(edit, arg), err, helmFlag(rankSet, "--set", arg, strvals.ParseInto))
}

var nextAssignment = regexp.MustCompile(`,([A-Za-z]\w*)[][\w.-]*=`)

// oneSettingOnly refuses a value that Helm would read as two settings, as in host=a,tls=auto: either may be meant.
func oneSettingOnly(edit Edit, arg string) Edit {
	apply := edit.apply
	_, text, _ := strings.Cut(arg, "=")
	edit.apply = func(root shape, values map[string]any) error {
		for _, match := range nextAssignment.FindAllStringSubmatch(text, -1) {
			if slices.Contains(root.properties(), match[1]) && !isFlow(text) {
				return fmt.Errorf("--set takes one setting, and the value of %s goes on to another, %s: give each a --set of its own, or use --set-literal if the comma is part of the value", edit.key, match[1])
			}
		}
		return apply(root, values)
	}
	return edit
}

// SetString reads the argument of --set-string, whose value is text even if it looks like a number.
func SetString(arg string) (Edit, error) {
	edit, err := set("--set-string", arg, asText)
	return either(edit, err, helmFlag(rankString, "--set-string", arg, strvals.ParseIntoString))
}

// SetLiteral reads the argument of --set-literal. For a chart, unlike --set-string, it gives commas and backslashes no meaning.
func SetLiteral(arg string) (Edit, error) {
	edit, err := set("--set-literal", arg, asText)
	return either(edit, err, helmFlag(rankLiteral, "--set-literal", arg, strvals.ParseLiteralInto))
}

func asText(_ shape, _ yamldoc.KeyPath, text string) (any, error) { return text, nil }

// SetJSON reads the argument of --set-json: KEY=JSON, or an object of values.
func SetJSON(arg string) (Edit, error) {
	if strings.HasPrefix(strings.TrimSpace(arg), "{") {
		edit, err := fromFile("--set-json", []byte(arg))
		return either(edit, err, helmFlag(rankJSON, "--set-json", arg, mergeJSON))
	}
	edit, err := set("--set-json", arg, func(_ shape, at yamldoc.KeyPath, text string) (any, error) {
		holder, err := decodeObject([]byte(`{"value":` + text + `}`))
		if err != nil || !json.Valid([]byte(text)) {
			return nil, fmt.Errorf("--set-json %s: the value is not JSON; text needs double quotes", at)
		}
		return holder["value"], nil
	})
	return either(edit, err, helmFlag(rankJSON, "--set-json", arg, strvals.ParseJSON))
}

func set(flag, arg string, read func(shape, yamldoc.KeyPath, string) (any, error)) (Edit, error) {
	path, text, err := parseAssignment(flag, "KEY=VALUE", arg)
	if err != nil {
		return Edit{}, err
	}
	if !utf8.ValidString(arg) {
		return Edit{}, fmt.Errorf("%s %s is not UTF-8 text: give binary data with --set-file", flag, path)
	}
	return assign(path, func(s shape, at yamldoc.KeyPath) (any, error) { return read(s, at, text) }), nil
}

// Unset drops the user's value for a key, so that its default applies again.
func Unset(key string) Edit {
	path, rest, err := yamldoc.ParseKey(key)
	if err == nil && rest != "" {
		err = errors.New("it was given a value too")
	}
	if err != nil {
		return Edit{apply: func(shape, map[string]any) error { return fmt.Errorf("--unset takes a KEY, but %w", err) }}
	}
	return assign(path, nil)
}

// FromFile reads a YAML or JSON file of values. Its maps are merged into
// those stored; lists and sets of files are replaced, and null unsets. For a chart it means what it does in Helm.
func FromFile(name string, data []byte) (Edit, error) {
	if err := sops.RefuseFile(name, data); err != nil {
		return Edit{}, err
	}
	edit, err := fromFile(name, data)
	return either(edit, err, helmFile(name, data))
}

func fromFile(name string, data []byte) (Edit, error) {
	roots, source, err := yamldoc.ReadNodes(name, data)
	if err != nil {
		return Edit{}, err
	}
	return valuesOf(source, "a values file", roots...)
}

// FromDocument reads a part of a file as [FromFile] does a whole one.
func FromDocument(d yamldoc.Document) (Edit, error) {
	edit, err := valuesOf(d.Source(), "values", d.Node)
	return either(edit, err, helmFile(d.File, yamlsafe.Escape(d.JSON)))
}

func valuesOf(source yamldoc.Source, what string, roots ...*yaml.Node) (Edit, error) {
	for _, n := range roots {
		if n.Kind != yaml.MappingNode {
			return Edit{}, source.Errorf(n.Line, "%s must hold lines of key: value", what)
		}
		if err := sops.RefuseValues(source, n); err != nil {
			return Edit{}, err
		}
	}
	return Edit{apply: func(root shape, values map[string]any) error {
		for _, n := range roots {
			if err := (nodeReader{source}).merge(root, nil, values, n); err != nil {
				return err
			}
		}
		return nil
	}}, nil
}

// Edit applies edits, in order, to the stored overrides, and returns the new ones as canonical JSON.
func (s *Schema) Edit(stored json.RawMessage, edits []Edit) (json.RawMessage, error) {
	if s.IsChart() {
		edited, err := s.EditChart(ChartValues{JSON: stored}, edits)
		return edited.JSON, err
	}
	values, err := decodeObject(stored)
	if err != nil {
		return nil, fmt.Errorf("the stored values are not a JSON object: %w", err)
	}
	for _, edit := range edits {
		if err := edit.apply(s.root, values); err != nil {
			return nil, err
		}
	}
	if err := s.checkStoredKeys(values); err != nil {
		return nil, err
	}
	return encodeValues(values)
}

func encodeValues(values map[string]any) (json.RawMessage, error) {
	overrides, err := yamldoc.EncodeJSON(values)
	if len(overrides) > MaxBytes {
		return nil, fmt.Errorf("the values take %s as JSON, past the limit of %s", message.Size(len(overrides)), message.Size(MaxBytes))
	}
	return overrides, err
}

func (s *Schema) checkStoredKeys(values map[string]any) error {
	var problems []error
	s.root.walk(nil, values, func(here shape, at yamldoc.KeyPath, value any) bool {
		object, _ := value.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(object)) {
			if _, ok := here.child(name); !ok {
				hint := ""
				if near := message.Suggest(name, here.properties()); near != "" {
					hint = fmt.Sprintf(" (it may now be %s)", at.Member(near))
				}
				problems = append(problems, fmt.Errorf("%s was set earlier, but this version has no such setting%s: add --unset %[1]s", at.Member(name), hint))
			}
		}
		return true
	})
	return errors.Join(problems...)
}

// producer makes the value for a place, once its shape is known. Nil stands for unsetting.
type producer func(s shape, at yamldoc.KeyPath) (any, error)

func assign(path yamldoc.KeyPath, produce producer) Edit {
	return Edit{key: path.String(), apply: func(root shape, values map[string]any) error {
		return produce.inObject(root, nil, values, path)
	}}
}

// in returns current with the place that rest names changed. Nil means no value.
func (produce producer) in(s shape, at yamldoc.KeyPath, current any, rest yamldoc.KeyPath) (any, error) {
	switch {
	case len(rest) == 0 && produce == nil:
		return nil, nil
	case len(rest) == 0:
		return produce(s, at)
	}
	list, isList := current.([]any)
	object, isObject := current.(map[string]any)
	switch {
	case produce == nil && isObject:
	case produce == nil && isList, s.is("array") && !s.is("object"), rest[0].IsIndex && len(s.types()) == 0:
		return produce.inList(s, at, list, rest)
	case s.scalar():
		return nil, fmt.Errorf("%s is %s, and has no part %q", at, s.wanted(), rest[0].Name)
	case !isObject:
		object = map[string]any{}
	}
	if err := produce.inObject(s, at, object, rest); err != nil || len(object) == 0 {
		return nil, err
	}
	return object, nil
}

func (produce producer) inObject(s shape, at yamldoc.KeyPath, object map[string]any, rest yamldoc.KeyPath) error {
	name := rest[0].Name
	child, known := s.child(name)
	// In a map of scalars a dot can only be part of the key.
	for known && len(rest) > 1 && !rest[1].IsIndex && child.scalar() && len(s.properties()) == 0 && object[name] == nil {
		name, rest = name+"."+rest[1].Name, rest[1:]
	}
	unsetsStored := produce == nil && object[name] != nil
	if !known && !unsetsStored {
		err := s.unknownKey(at, name)
		if len(at) == 0 && len(rest) > 1 && !rest[1].IsIndex && message.Suggest(name, s.properties()) == "" {
			err = fmt.Errorf("%w\nIf %s is a dependency, write %[2]s:%s", err, name, rest[1:])
		}
		return err
	}
	value, err := produce.in(child, at.Member(name), object[name], rest[1:])
	if err != nil {
		return err
	}
	object[name] = value
	if value == nil {
		delete(object, name)
	}
	return nil
}

func (produce producer) inList(s shape, at yamldoc.KeyPath, list []any, rest yamldoc.KeyPath) (any, error) {
	if list == nil {
		list, _ = clone(s.keyword("default")).([]any)
	}
	i, err := strconv.Atoi(rest[0].Name)
	switch {
	case err != nil || i < 0:
		return nil, fmt.Errorf("%s is a list: name an item of it as %[1]s[0]", at)
	case i > len(list), i == len(list) && produce == nil:
		return nil, fmt.Errorf("%s has %s, so there is no %[1]s[%[3]d]: the next would be %[1]s[%[4]d]", at, message.Count(len(list), "item"), i, len(list))
	case i == len(list):
		list = append(list, nil)
	}
	list[i], err = produce.in(s.item(), at.Index(strconv.Itoa(i)), list[i], rest[1:])
	if err != nil {
		return nil, err
	}
	if list[i] == nil {
		list = slices.Delete(list, i, i+1)
	}
	return list, nil
}

func (s shape) unknownKey(at yamldoc.KeyPath, name string) error {
	key, known := at.Member(name), s.properties()
	if first, _, dotted := strings.Cut(name, "."); dotted && slices.Contains(known, first) {
		return fmt.Errorf("there is no setting %q: in a file, nest the rest of the key under %s", name, first)
	}
	if near := message.Suggest(name, known); near != "" {
		return fmt.Errorf("there is no setting %q: did you mean %q?", key, at.Member(near))
	}
	if len(known) == 0 && len(at) == 0 {
		return fmt.Errorf("there is no setting %q: this package has no settings; --patch changes its objects", key)
	}
	for i, name := range known {
		known[i] = at.Member(name).String()
	}
	return fmt.Errorf("there is no setting %q: the settings are %s", key, strings.Join(known, ", "))
}

func clone(value any) any {
	switch value := value.(type) {
	case map[string]any:
		object := make(map[string]any, len(value))
		for name, member := range value {
			object[name] = clone(member)
		}
		return object
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = clone(item)
		}
		return list
	}
	return value
}

// parseAssignment splits KEY=VALUE. Form says what to write instead.
func parseAssignment(flag, form, arg string) (yamldoc.KeyPath, string, error) {
	path, rest, err := yamldoc.ParseKey(arg)
	if err == nil && rest == "" {
		err = errors.New(`there is no "="`)
	}
	if err != nil {
		return nil, "", fmt.Errorf("%s takes %s, but %w", flag, form, err)
	}
	return path, rest[1:], nil
}
