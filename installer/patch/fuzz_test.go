package patch

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/object"
)

func deployment(t *testing.T) *object.Object {
	obj, err := object.Decode([]byte(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "labels": {"a": "b"}},
		"spec": {"replicas": 1, "template": {"spec": {"containers": [{"name": "main", "args": ["x"], "ports": [{"containerPort": 80}]}]}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	return obj
}

func patched(text string, obj *object.Object) (*object.Object, error) {
	patches, err := Read("f", []byte(text))
	if err != nil {
		return nil, err
	}
	set, err := NewSet(patches, "shop")
	if err != nil {
		return nil, err
	}
	return set.Apply(obj)
}

func TestCopiesAreBounded(t *testing.T) {
	text := "target: {kind: Deployment}\npatch:\n"
	for i := range 18 {
		text += fmt.Sprintf("- {op: copy, from: /spec, path: /spec/a%d}\n", i)
	}
	if _, err := patched(text, deployment(t)); err == nil || !strings.Contains(err.Error(), "past the limit of 3 MiB") {
		t.Errorf("got %v", err)
	}
}

// elsewhere matches a path that could lead out of this folder.
var elsewhere = regexp.MustCompile(`\.\.|\\|\x00|/(dev|proc|sys)`)

func FuzzPatch(f *testing.F) {
	f.Add("{kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: main, ports: [{containerPort: 80, $patch: delete}]}]}}}}")
	f.Add("{kind: Deployment, metadata: {name: web}, spec: {$retainKeys: [template], template: {spec: {$setElementOrder/containers: [{name: main}]}}}}")
	f.Add("patches:\n- target: {kind: Dep.*, labelSelector: a=b}\n  patch: |\n    - {op: move, from: /spec/replicas, path: /spec/x}\n    - {op: test, path: /spec/x, value: 1}")
	f.Add("{kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: {}}, {name: {}}]}}}}")
	f.Add("{kind: Deployment, metadata: {name: web}, spec: {$retainKeys: [{}]}}")
	f.Add("{target: {}, patch: [{op: replace, path: /metadata/name, value: other}]}")
	f.Fuzz(func(t *testing.T, text string) {
		if elsewhere.MatchString(text) {
			return
		}
		obj := deployment(t)
		result, err := patched(text, obj)
		if !reflect.DeepEqual(obj, deployment(t)) {
			t.Errorf("the original became %v", obj)
		}
		if err == nil && result != nil && object.IDOf(result) != object.IDOf(obj) {
			t.Errorf("the object became %s", object.IDOf(result))
		}
	})
}
