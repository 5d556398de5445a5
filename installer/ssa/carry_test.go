package ssa

import (
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

func TestWithEdits(t *testing.T) {
	scope := object.Scope{Key: state.Key{Namespace: "shop", Name: "web"}}
	entry := func(manager, fields string) string {
		return "{manager: " + manager + ", operation: Update, fieldsType: FieldsV1, fieldsV1: {" + fields + "}}"
	}
	own := func(fields string) string { return entry(scope.Manager(), fields) }
	hand := func(fields string) string { return entry("kubectl-edit", fields) }
	read := func(content, managers string) *object.Object {
		t.Helper()
		encoded, err := yaml.YAMLToJSON([]byte("{apiVersion: v1, kind: Thing, metadata: {name: x, managedFields: [" + managers + "]}, " + content + "}"))
		if err != nil {
			t.Fatal(err)
		}
		obj, err := object.Decode(encoded)
		if err != nil {
			t.Fatal(err)
		}
		return obj
	}
	const itemA, itemB = `'k:{"name":"a"}'`, `'k:{"name":"b"}'`
	for name, c := range map[string]struct{ base, baseBy, edited, editedBy, want, wantBy string }{
		"an added key stays, and the instance's own go back": {
			"data: {v: old}", own("'f:data': {'f:v': {}}"),
			"data: {v: new, w: new, later: mine}", own("'f:data': {'f:v': {}, 'f:w': {}}") + "," + hand("'f:data': {'f:later': {}}"),
			"data: {v: old, later: mine}", own("'f:data': {'f:v': {}}") + "," + hand("'f:data': {'f:later': {}}"),
		},
		"a changed value is its editor's alone": {
			"data: {v: old}", own("'f:data': {'f:v': {}}"),
			"data: {v: mine}", hand("'f:data': {'f:v': {}}"),
			"data: {v: mine}", hand("'f:data': {'f:v': {}}"),
		},
		"an earlier edit and a later one add up": {
			"data: {v: first}", hand("'f:data': {'f:v': {}}"),
			"data: {v: new, later: second}", own("'f:data': {'f:v': {}}") + "," + hand("'f:data': {'f:later': {}}"),
			"data: {v: first, later: second}", hand("'f:data': {'f:later': {}, 'f:v': {}}"),
		},
		"a map that an editor began is not all theirs": {
			"data: {v: old}", own("'f:data': {'f:v': {}}"),
			"data: {v: new}", own("'f:data': {'f:v': {}}") + "," + hand("'f:data': {}"),
			"data: {v: old}", own("'f:data': {'f:v': {}}") + "," + hand("'f:data': {}"),
		},
		"an added item stays": {
			"env: [{name: a, value: old}]", own("'f:env': {" + itemA + ": {'.': {}, 'f:value': {}}}"),
			"env: [{name: a, value: new}, {name: b, value: mine}]", own("'f:env': {"+itemA+": {'.': {}, 'f:value': {}}}") + "," + hand("'f:env': {"+itemB+": {'.': {}, 'f:value': {}}}"),
			"env: [{name: a, value: old}, {name: b, value: mine}]", own("'f:env': {"+itemA+": {'.': {}, 'f:value': {}}}") + "," + hand("'f:env': {"+itemB+": {'.': {}, 'f:value': {}}}"),
		},
		"an edit goes with the part that it was made in": {
			"spec: {a: old}", own("'f:spec': {'f:a': {}}"),
			"spec: {a: new, probe: {path: /, timeout: 5}}", own("'f:spec': {'f:a': {}, 'f:probe': {'f:path': {}}}") + "," + hand("'f:spec': {'f:probe': {'f:timeout': {}}}"),
			"spec: {a: old}", own("'f:spec': {'f:a': {}}") + "," + hand("'f:spec': {'f:probe': {'f:timeout': {}}}"),
		},
	} {
		got, err := WithEdits(read(c.base, c.baseBy), read(c.edited, c.editedBy), scope)
		if want := read(c.want, c.wantBy); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v\n got: %v\nwant: %v", name, err, got, want)
		}
	}
}
