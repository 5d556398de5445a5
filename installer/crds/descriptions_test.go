package crds

import (
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/expect"
)

func TestOnlyDescriptionsThatCanBeNoFaultAreLeftOut(t *testing.T) {
	crdWith := func(schema string) *object.Object {
		return expect.Must(object.Decode(expect.Must(yaml.YAMLToJSON([]byte(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
			metadata: {name: a}, spec: {versions: [{name: v0}, 7, {name: v1, schema: {openAPIV3Schema: ` + schema + `}}]}}`)))))
	}
	const same = ""
	for schema, want := range map[string]string{
		`{description: d, properties: {a: {description: d, items: {description: d, type: string}}}}`: `{properties: {a: {items: {type: string}}}}`,
		`{additionalProperties: {description: d}, default: {description: d}}`:                        `{additionalProperties: {}, default: {description: d}}`,
		`{properties: {description: {description: d, type: string}}}`:                                `{properties: {description: {type: string}}}`,
		`{properties: {a: {properties: {metadata: {description: d}}}}}`:                              `{properties: {a: {properties: {metadata: {}}}}}`,
		`{properties: {metadata: {description: d}}}`:                                                 same,
		`{anyOf: [{description: d}], not: {description: d}}`:                                         same,
		`{description: 7, additionalProperties: true, properties: [a]}`:                              same,
		`null`: same,
	} {
		if want == same {
			want = schema
		}
		crd := crdWith(schema)
		if got := WithoutDescriptions(crd); !reflect.DeepEqual(got, crdWith(want)) {
			t.Errorf("%s: got %v, want %s", schema, got.Object["spec"], want)
		}
		if !reflect.DeepEqual(crd, crdWith(schema)) {
			t.Errorf("%s: the CRD itself has changed", schema)
		}
	}
}
