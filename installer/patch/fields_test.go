package patch

import (
	"encoding/json"
	"strings"
	"testing"

	"kpkg.dev/kpkg/state"
)

func patchesOf(t *testing.T, text string) []state.Patch {
	t.Helper()
	patches, err := Read("p.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return patches
}

func TestSecretDataIsFound(t *testing.T) {
	for text, want := range map[string]string{
		`{kind: Secret, metadata: {name: s, labels: {a: b}}, data: {k: dg==, gone: null}, stringData: {name: v, $patch: replace}}`: "/data/k(base64) /stringData/name",
		`{kind: ConfigMap, metadata: {name: s}, data: {k: v}}`:                                                                     "",
		`{target: {name: s}, patch: {data: {k: dg==}}}`:                                                                            "/data/k",
		`{target: {kind: "Sec.*"}, patch: {stringData: {a/b: v}}}`:                                                                 "/stringData/a~1b",
		`{target: {group: example.com}, patch: {data: {k: v}}}`:                                                                    "",
		`{target: {kind: Secret}, patch: [{op: add, path: /type, value: t}, {op: test, path: /data/k, value: dg==}]}`:              "/1/value(base64)",
		`{target: {kind: Secret}, patch: [{op: add, path: /stringData, value: {k: v}}, {op: remove, path: /data/k}]}`:              "/0/value/k",
		`{target: {kind: Secret}, patch: [{op: replace, path: "", value: {kind: Secret, stringData: {k: v}}}]}`:                    "/0/value/stringData/k",
		`{target: {kind: Secret}, patch: [{op: add, path: /x, value: v}, {op: move, from: /x, path: /stringData/k}]}`:              "/0/value",
	} {
		var found []string
		for _, field := range Fields(patchesOf(t, text)[0]) {
			if field.Base64 {
				field.Pointer += "(base64)"
			}
			if field.SecretData {
				found = append(found, field.Pointer)
			}
		}
		if got := strings.Join(found, " "); got != want {
			t.Errorf("%s has the secret data %q, want %q", text, got, want)
		}
	}
}

func TestStoredValueFollowsItsField(t *testing.T) {
	stored := patchesOf(t, `
- {target: {name: a}, patch: [{op: add, path: /stringData/x, value: first}, {op: add, path: /stringData/y, value: second}]}
- {target: {name: b}, patch: {env: [{name: X, value: third}, {name: Z, value: fourth}]}}
- {target: {name: a}, patch: [{op: add, path: /args/-, value: fifth}, {op: add, path: /args/-, value: sixth}]}`)
	for _, c := range []struct{ why, text, pointer, want string }{
		{"an operation has moved", `{target: {name: a}, patch: [{op: add, path: /stringData/y, value: _}]}`, "/0/value", `"second"`},
		{"an item has moved", `{target: {name: b}, patch: {env: [{name: Z, value: _}]}}`, "/env/0/value", `"fourth"`},
		{"two share a path", `{target: {name: a}, patch: [{op: add, path: /args/-, value: _}, {op: add, path: /args/-, value: _}]}`, "/1/value", `"sixth"`},
		{"a new key in an old place", `{target: {name: a}, patch: [{op: add, path: /stringData/new, value: _}]}`, "/0/value", ""},
		{"another target", `{target: {name: c}, patch: {stringData: {x: _}}}`, "/stringData/x", ""},
	} {
		if got, _ := StoredValue(stored, patchesOf(t, c.text), 0, c.pointer); string(got) != c.want {
			t.Errorf("%s: got %s, want %s", c.why, got, c.want)
		}
	}
}

func TestWithValuesChangesNothingElse(t *testing.T) {
	p := patchesOf(t, `{target: {name: a}, patch: {z: 12345678901234567890, data: {b: _, a/b: _, c: null}, list: [1.10]}}`)[0]
	changed, err := WithValues(p, map[string]json.RawMessage{"/data/a~1b": []byte(`"v"`)})
	want := strings.Replace(string(p.Body), `"a/b":"_"`, `"a/b":"v"`, 1)
	if err != nil || string(changed.Body) != want {
		t.Errorf("got %s, %v; want %s", changed.Body, err, want)
	}
}
