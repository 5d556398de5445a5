package pkgvalues

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	localized "golang.org/x/text/message"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

const (
	// maxImpliedDepth ends the search for nested defaults in a recursive schema.
	maxImpliedDepth = 8
	maxProblems     = 10
)

// Resolve lays overrides over the schema's defaults, and validates the result.
func (s *Schema) Resolve(overrides json.RawMessage) (json.RawMessage, error) {
	config, err := decodeObject(overrides)
	if err != nil {
		return nil, fmt.Errorf("the values are not a JSON object: %w", err)
	}
	compiled, err := s.compiled()
	if err != nil {
		return nil, err
	}
	s.root.fill(config, nil)
	problems := s.checkEncodings(config)
	if err := compiled.Validate(config); err != nil {
		invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
		if !ok {
			return nil, err
		}
		problems = append(problems, s.explain(config, invalid)...)
	}
	if len(problems) == 0 {
		return yamldoc.EncodeJSON(config)
	}
	slices.Sort(problems)
	problems = slices.Compact(problems)
	if len(problems) > maxProblems {
		problems = append(problems[:maxProblems], fmt.Sprintf("and %d more", len(problems)-maxProblems))
	}
	return nil, errors.New(strings.Join(problems, "\n"))
}

// trail holds the references that were followed to reach a place that the user didn't set.
type trail []string

// enter extends the trail, and reports false where the schema starts to repeat itself.
func (t trail) enter(s shape) (trail, bool) {
	ref, _ := s.keyword("$ref").(string)
	repeats := ref != "" && slices.Contains(t, ref)
	return append(slices.Clip(t), ref), len(t) < maxImpliedDepth && !repeats
}

// fill adds defaults to a value, in place.
func (s shape) fill(value any, implied trail) {
	if list, ok := value.([]any); ok {
		for _, item := range list {
			s.item().fill(item, implied)
		}
	}
	object, ok := value.(map[string]any)
	if !ok || s.marked(keywordFiles) {
		return
	}
	if defaults, ok := s.keyword("default").(map[string]any); ok {
		s.underlay(object, defaults)
	}
	for name, member := range object {
		s.at(object, name).fill(member, implied)
	}
	for _, name := range s.properties() {
		child, _ := s.child(name)
		deeper, ok := implied.enter(child)
		endless := !ok && !child.scalar()
		if _, set := object[name]; set || endless {
			continue
		}
		if fallback := clone(child.keyword("default")); fallback != nil {
			child.fill(fallback, deeper)
			object[name] = fallback
		} else if child.is("object") && len(child.properties()) > 0 {
			nested := map[string]any{}
			child.fill(nested, deeper)
			// An optional group that defaults alone can't complete stays absent.
			incomplete := slices.ContainsFunc(child.properties(), func(n string) bool { return child.requires(n) && nested[n] == nil })
			usable := len(nested) > 0 && !incomplete
			if s.requires(name) || usable {
				object[name] = nested
			}
		}
	}
}

func (s shape) underlay(object, defaults map[string]any) {
	for name, fallback := range defaults {
		inner, isObject := object[name].(map[string]any)
		innerDefaults, _ := fallback.(map[string]any)
		if _, set := object[name]; !set {
			object[name] = clone(fallback)
		} else if child := s.at(object, name); isObject && !child.marked(keywordFiles) {
			child.underlay(inner, innerDefaults)
		}
	}
}

// checkEncodings checks what JSON Schema only annotates: base64, and the paths and size of files.
func (s *Schema) checkEncodings(config map[string]any) []string {
	var problems []string
	checkBase64 := func(at yamldoc.KeyPath, value any) (size int) {
		text, _ := value.(string)
		data, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			problems = append(problems, fmt.Sprintf("%s must be base64: --set-file encodes a file for you", at))
		}
		return len(data)
	}
	s.root.walk(nil, config, func(here shape, at yamldoc.KeyPath, value any) bool {
		if here.base64() {
			checkBase64(at, value)
		}
		if !here.marked(keywordFiles) {
			return true
		}
		files, _ := value.(map[string]any)
		size := 0
		for name := range maps.Keys(files) {
			if !fs.ValidPath(name) || name == "." {
				problems = append(problems, fmt.Sprintf(`%s: %.100q must be a relative path with no "." or ".." in it`, at, name))
			}
			size += checkBase64(at.Member(name), files[name])
		}
		limit, _ := here.keyword(keywordMaxBytes).(json.Number)
		if most, err := strconv.Atoi(limit.String()); err == nil && size > most {
			problem := fmt.Sprintf("%s has %d bytes, and the limit is %s (%d)", at, size, message.Size(most), most)
			if doc, _ := here.keyword("description").(string); doc != "" {
				problem += ". It takes: " + doc
			}
			problems = append(problems, problem)
		}
		return false
	})
	return problems
}

// explain words the leaves of a validation error, without the value where that is secret.
func (s *Schema) explain(config map[string]any, invalid *jsonschema.ValidationError) []string {
	var problems []string
	for _, cause := range invalid.Causes {
		problems = append(problems, s.explain(config, cause)...)
	}
	if len(problems) > 0 {
		return problems
	}
	here, at := s.locate(config, invalid.InstanceLocation)
	subject := at.String()
	if subject == "" {
		subject = "the values"
	}
	switch rule := invalid.ErrorKind.(type) {
	case *kind.Required:
		for _, name := range rule.Missing {
			problems = append(problems, fmt.Sprintf("%s is required: add --set %[1]s=VALUE", at.Member(name)))
		}
		return problems
	case *kind.AdditionalProperties:
		for _, name := range rule.Properties {
			problems = append(problems, here.unknownKey(at, name).Error())
		}
		return problems
	case *kind.Type:
		return []string{fmt.Sprintf("%s must be %s, but is of type %s: set it again, or --unset it", subject, here.wanted(), rule.Got)}
	}
	if here.secret {
		return []string{fmt.Sprintf("%s breaks the schema's %q rule (the value is secret, and not shown)", subject, strings.Join(invalid.ErrorKind.KeywordPath(), "/"))}
	}
	// An expression explains little. The setting's own description is written for people.
	if rule, ok := invalid.ErrorKind.(*kind.Pattern); ok {
		if doc, _ := here.keyword("description").(string); doc != "" {
			return []string{fmt.Sprintf("%s can't be %.100q. It takes: %s", subject, rule.Got, doc)}
		}
	}
	if bound := describeBound(invalid.ErrorKind); bound != "" {
		return []string{subject + " must be " + bound}
	}
	return []string{fmt.Sprintf("%s: %.300s", subject, invalid.ErrorKind.LocalizedString(localized.NewPrinter(language.English)))}
}

func describeBound(rule jsonschema.ErrorKind) string {
	switch rule := rule.(type) {
	case *kind.Minimum:
		if rule.Want.IsInt() {
			return "at least " + rule.Want.RatString()
		}
	case *kind.MinLength:
		return fmt.Sprintf("text of length %d or more", rule.Want)
	case *kind.MaxLength:
		return fmt.Sprintf("text of length %d or less", rule.Want)
	case *kind.Maximum:
		if rule.Want.IsInt() {
			return "at most " + rule.Want.RatString()
		}
	}
	return ""
}

func (s *Schema) locate(value any, location []string) (shape, yamldoc.KeyPath) {
	here, at := s.root, yamldoc.KeyPath(nil)
	for _, name := range location {
		here = here.at(value, name)
		list, _ := value.([]any)
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(list) {
			value, at = list[i], at.Index(name)
			continue
		}
		object, _ := value.(map[string]any)
		value, at = object[name], at.Member(name)
	}
	return here, at
}
