package engine

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

const schemaLocation = "file:///values.schema.json"

// validate checks values against the schemas of a chart and its subcharts. Helm's own
// validator would follow a schema's references to files and URLs, which a chart may not read.
func validate(c *chart.Chart, values map[string]any) (warnings []string, err error) {
	if c.Schema != nil {
		outside, err := validateOne(c.Schema, values)
		if err != nil {
			return nil, fmt.Errorf("the values don't fit the schema of %s:\n%w", c.Name(), err)
		}
		if outside != "" {
			warnings = append(warnings, fmt.Sprintf("the schema of %s refers to %.200s, which is not fetched: those values are not checked", c.Name(), outside))
		}
	}
	for _, sub := range c.Dependencies() {
		if values[sub.Name()] == nil {
			continue
		}
		own, isMap := values[sub.Name()].(map[string]any)
		if !isMap {
			return nil, fmt.Errorf("the value %s must be a map, as it is for the subchart of that name", sub.Name())
		}
		more, err := validate(sub, own)
		if err != nil {
			return nil, err
		}
		warnings = append(warnings, more...)
	}
	return warnings, nil
}

// validateOne returns the first reference that leads out of the schema, if any does.
func validateOne(schema []byte, values map[string]any) (outside string, err error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return "", fmt.Errorf("values.schema.json is not JSON: %w", err)
	}
	outside = dropOutsideReferences(document, idsIn(document))
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(schemaLocation, document); err != nil {
		return outside, err
	}
	compiled, err := compiler.Compile(schemaLocation)
	if err != nil {
		return outside, fmt.Errorf("values.schema.json is not valid: %w", err)
	}
	if err := compiled.Validate(values); err != nil {
		_, problems, _ := strings.Cut(err.Error(), "\n")
		return outside, errors.New(problems)
	}
	return outside, nil
}

// eachObject visits the objects within a JSON value.
func eachObject(value any, visit func(map[string]any)) {
	switch value := value.(type) {
	case map[string]any:
		visit(value)
		for _, member := range value {
			eachObject(member, visit)
		}
	case []any:
		for _, item := range value {
			eachObject(item, visit)
		}
	}
}

// idsIn returns the addresses that a schema gives to itself and to its parts.
func idsIn(document any) map[string]bool {
	ids := map[string]bool{"": true}
	eachObject(document, func(keywords map[string]any) {
		if id, ok := keywords["$id"].(string); ok {
			ids[strings.TrimSuffix(id, "#")] = true
		}
	})
	return ids
}

func dropOutsideReferences(document any, ids map[string]bool) (first string) {
	eachObject(document, func(keywords map[string]any) {
		reference, _ := keywords["$ref"].(string)
		address, _, _ := strings.Cut(reference, "#")
		if ids[address] {
			return
		}
		delete(keywords, "$ref")
		if first == "" || address < first {
			first = address
		}
	})
	return first
}
