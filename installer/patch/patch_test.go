package patch

import (
	"encoding/json"
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/object"
)

const (
	settings = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"web"},"data":{"a":"b"}}`
	web      = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{"template":{
		"metadata":{"annotations":{"` + configAnnotation + `":"first"}},
		"spec":{"containers":[{"name":"main","image":"web","args":["x","y"],"envFrom":[{"configMapRef":{"name":"web"}}]}]}}}}`
)

// lastPatched passes the objects through a file's patches, and returns the last as JSON, or the error.
func lastPatched(t *testing.T, file string, objects ...string) string {
	t.Helper()
	patches, err := Read("p.yaml", []byte(file))
	if err != nil {
		return err.Error()
	}
	set, err := NewSet(patches, "shop")
	if err != nil {
		t.Fatal(err)
	}
	var obj *object.Object
	for _, text := range objects {
		if obj, err = object.Decode([]byte(text)); err != nil {
			t.Fatal(err)
		}
		if obj, err = set.Apply(obj); err != nil {
			return err.Error()
		}
	}
	encoded, _ := json.Marshal(obj.Object)
	return string(encoded)
}

func TestPatchesAsKustomizeUsersWriteThem(t *testing.T) {
	operation := func(text string) string { return "{target: {kind: Deployment}, patch: [{" + text + "}]}" }
	for file, want := range map[string]string{
		operation("op: replace, path: /spec/replicas, value: 2"):                          `"replicas":2`,
		operation("op: replace, path: /spec/template/spec/containers/0/args/0, value: z"): `"args":["z","y"]`,
		operation("op: add, path: /metadata/annotations/a.io~1b, value: c"):               `"annotations":{"a.io/b":"c"}`,
		operation("op: add, path: /metadata/annotations/a.io/b, value: c"):                "slash within a key as ~1",
		operation("op: replace, path: /spec/strategy/type, value: Recreate"):              "add its parent first",
		operation("op: replace, path: spec.replicas, value: 2"):                           `p.yaml:1: the path "spec.replicas" must have a slash`,
		operation("op: add, path: /spec/replicas"):                                        "to add or replace, value",
		"patchesJson6902: []": "list those under patches",
		"{target: {name: web}, options: {allowNameChange: true}, patch: {spec: {paused: true}}}":                      `"paused":true`,
		"{kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: web, tty: true}]}}}}": `"web" with no image: to change one that is there, name main`,
	} {
		if got := lastPatched(t, file, web); !strings.Contains(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", file, got, want)
		}
	}
}

func TestPatchedDataRollsItsPods(t *testing.T) {
	const head = "{kind: ConfigMap, metadata: {name: web"
	one, two := lastPatched(t, head+"}, data: {a: one}}", settings, web), lastPatched(t, head+"}, data: {a: two}}", settings, web)
	if one == two || strings.Contains(one, "first") {
		t.Errorf("the stamp doesn't follow the data:\n%s\n%s", one, two)
	}
	if again := lastPatched(t, head+"}, data: {a: one}}", settings, settings, web); again != one {
		t.Errorf("the same data gave another stamp:\n%s\n%s", one, again)
	}
	if labelled := lastPatched(t, head+", labels: {a: b}}}", settings, web); !strings.Contains(labelled, "first") {
		t.Errorf("a label rolled the pods: %s", labelled)
	}
}
