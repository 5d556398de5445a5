package crds

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/expect"
)

func TestADetachedCRDServesOnlyWhatNeedsNoConversion(t *testing.T) {
	for stored, want := range map[string]string{"[v1]": "v0", "[v1, v2]": "v0", "[v0, v1]": "v0 v1 v2"} {
		crd := expect.Must(object.Decode(expect.Must(yaml.YAMLToJSON([]byte(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a},
			status: {storedVersions: ` + stored + `}, spec: {versions: [
				{name: v0, served: true, schema: {a: old}}, {name: v1, served: true, storage: true, schema: {a: new}}, {name: v2, served: true, schema: {a: new}}]}}`)))))
		patch, unserved, err := detach(crd)
		if err != nil || strings.Join(unserved, " ") != want || strings.Count(string(patch), `"served":false`) != len(unserved) {
			t.Errorf("with %s stored, got %s, %v and %v", stored, patch, unserved, err)
		}
	}
}
