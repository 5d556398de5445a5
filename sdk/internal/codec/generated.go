package codec

import (
	"reflect"
	"strings"
)

// generatedPackage is where a struct with tags has `json:"name,omitzero"` on every field, and no type has an IsZero method.
const generatedPackage = "kpkg.dev/kpkg/sdk/k8s"

// lazyNames holds the JSON names of a generated struct's fields. Few of them are
// ever set, and reading all their tags would be a third of an interpreted run.
type lazyNames []string

var generated = map[reflect.Type]lazyNames{} // guarded by layoutsMu

// generatedNames reports false for a struct that is not generated.
func generatedNames(t reflect.Type) (lazyNames, bool) {
	layoutsMu.Lock()
	defer layoutsMu.Unlock()
	names, known := generated[t]
	if !known {
		if t.PkgPath() == generatedPackage && t.NumField() > 0 && t.Field(0).Tag != "" {
			names = make(lazyNames, t.NumField())
		}
		generated[t] = names
	}
	return names, names != nil
}

func (names lazyNames) of(t reflect.Type, field int) string {
	layoutsMu.Lock()
	defer layoutsMu.Unlock()
	if names[field] == "" {
		names[field] = strings.TrimSuffix(strings.TrimPrefix(string(t.Field(field).Tag), `json:"`), `,omitzero"`)
	}
	return names[field]
}
