package object

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// CRDSpec is the part of a CustomResourceDefinition's spec that names its kind and versions.
type CRDSpec struct {
	Group string `json:"group"`
	Scope string `json:"scope"`
	Names struct {
		Kind   string `json:"kind"`
		Plural string `json:"plural"`
	} `json:"names"`
	Versions []CRDVersion `json:"versions"`
}

// CRDVersion is one version of a custom kind.
type CRDVersion struct {
	Name    string `json:"name"`
	Served  bool   `json:"served"`
	Storage bool   `json:"storage"`
}

// SchemaOf returns the schema of a CRD's version, and reports whether there is such a version. A large one is costly to read.
func SchemaOf(crd *Object, version string) (CRDSchema, bool) {
	value, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	versions, _ := value.([]any)
	for _, entry := range versions {
		if fields, _ := entry.(map[string]any); fields["name"] == version {
			return Field[CRDSchema](&Object{Object: fields}, "schema", "openAPIV3Schema"), true
		}
	}
	return CRDSchema{}, false
}

// CRDSchema is the structure of a custom resource or of one of its fields.
type CRDSchema struct {
	Type            string               `json:"type"`
	Required        []string             `json:"required"`
	Properties      map[string]CRDSchema `json:"properties"`
	Items           *CRDSchema           `json:"items"`
	PreserveUnknown bool                 `json:"x-kubernetes-preserve-unknown-fields"`
	// AdditionalProperties is a schema or a boolean, and Default any JSON value.
	AdditionalProperties any `json:"additionalProperties"`
	Default              any `json:"default"`
}

// Misfit says how a value would be cut or made invalid by a schema's structure. It is empty if it fits.
func (schema CRDSchema) Misfit(value any, path string) string {
	var types []string
	switch value := value.(type) {
	case map[string]any:
		if schema.Type == "object" {
			return schema.misfitFields(value, path)
		}
	case []any:
		types = []string{"array"}
		for i, element := range value {
			if schema.Items == nil {
				break
			}
			if how := schema.Items.Misfit(element, fmt.Sprintf("%s[%d]", path, i)); how != "" {
				return how
			}
		}
	case string:
		types = []string{"string"}
	case bool:
		types = []string{"boolean"}
	case int64:
		types = []string{"integer", "number"}
	case float64:
		types = []string{"number"}
	default:
		return ""
	}
	if schema.Type == "" || slices.Contains(types, schema.Type) {
		return ""
	}
	return fmt.Sprintf("has %s, which would have to be of type %s", path, schema.Type)
}

func (schema CRDSchema) misfitFields(fields map[string]any, path string) string {
	for _, name := range schema.Required {
		if _, ok := fields[name]; !ok && schema.Properties[name].Default == nil {
			return fmt.Sprintf("lacks %s.%s, which would be required", path, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		property, known := schema.Properties[name]
		if !known && !schema.PreserveUnknown && schema.AdditionalProperties == nil {
			return fmt.Sprintf("has %s.%s, which would be dropped", path, name)
		}
		if how := property.Misfit(fields[name], path+"."+name); how != "" {
			return how
		}
	}
	return ""
}
