package crdtypes

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// schema is the part of a structural schema that decides a Go type. In such a schema, allOf,
// anyOf, oneOf and not only narrow the values of fields that are declared outside them.
type schema struct {
	Type, Format, Description string
	Properties                map[string]*schema
	Required                  []string
	Items                     *schema
	AdditionalProperties      *additional
	Nullable                  bool
	Default                   any
	Enum                      []any

	Pattern                            string
	MinLength                          int64
	Minimum, Maximum                   *float64
	ExclusiveMinimum, ExclusiveMaximum bool

	IntOrString     bool `json:"x-kubernetes-int-or-string"`
	PreserveUnknown bool `json:"x-kubernetes-preserve-unknown-fields"`
	Embedded        bool `json:"x-kubernetes-embedded-resource"`
}

// additional is the schema of a map's values. That is nil for `additionalProperties: false`.
type additional struct{ values *schema }

func (a *additional) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case "false":
		return nil
	case "true":
		a.values = &schema{PreserveUnknown: true}
		return nil
	default:
		return json.Unmarshal(data, &a.values)
	}
}

// mapValues is nil unless the schema is that of a map.
func (s *schema) mapValues() *schema {
	if s.AdditionalProperties == nil || len(s.Properties) > 0 {
		return nil
	}
	return s.AdditionalProperties.values
}

// members returns the fields of an object, or of the objects in a list or a map.
func (s *schema) members() map[string]*schema {
	switch {
	case s == nil:
		return nil
	case s.Items != nil:
		return s.Items.members()
	case s.mapValues() != nil:
		return s.mapValues().members()
	default:
		return s.Properties
	}
}

// needs reports whether the server refuses an object without the field. It fills in defaults before it validates.
func (s *schema) needs(field string) bool {
	return slices.Contains(s.Required, field) && s.Properties[field] != nil && s.Properties[field].Default == nil
}

// isQuantity knows an amount by the suffixes in the pattern that controller-gen writes for one.
func (s *schema) isQuantity() bool { return s.IntOrString && strings.Contains(s.Pattern, "[KMGTPE]i") }

// allowsZero reports whether a string may be empty, a number 0, or a boolean false.
func (s *schema) allowsZero() bool {
	zero := map[string]any{"string": "", "integer": 0.0, "number": 0.0, "boolean": false}[s.Type]
	if len(s.Enum) > 0 {
		return slices.Contains(s.Enum, zero)
	}
	if s.Type == "string" {
		matches, err := regexp.MatchString(s.Pattern, "")
		return s.MinLength == 0 && s.Format != "date-time" && (matches || err != nil)
	}
	tooSmall := s.Minimum != nil && (*s.Minimum > 0 || *s.Minimum == 0 && s.ExclusiveMinimum)
	tooLarge := s.Maximum != nil && (*s.Maximum < 0 || *s.Maximum == 0 && s.ExclusiveMaximum)
	return !tooSmall && !tooLarge
}

// emptyDiffersFromUnset reports whether an optional string is known to have a meaning when it is empty.
func (s *schema) emptyDiffersFromUnset(field string) bool {
	hasOtherDefault := s.Default != nil && s.Default != ""
	// In a claim's template, "" asks for no class, and unset for the default one. Its schema doesn't show that.
	return hasOtherDefault || len(s.Enum) > 0 || field == "storageClassName"
}
