package pkgvalues

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const marksSchema = `{"properties": {
	"token": {"type": "string", "x-kpkg-secret": true},
	"word": {"type": "string"},
	"port": {"type": "integer"},
	"args": {"type": "array", "items": {"type": "string"}},
	"env": {"type": "object", "additionalProperties": {"type": "string"}},
	"site": {"type": "object", "x-kpkg-files": true, "additionalProperties": {"type": "string", "contentEncoding": "base64"}},
	"users": {"type": "array", "items": {"properties": {"name": {"type": "string"}, "password": {"type": "string", "x-kpkg-secret": true}}}}
}}`

func parsedMarksSchema(t *testing.T) *Schema {
	t.Helper()
	schema, err := ParseSchema([]byte(marksSchema))
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestMarkedSettingsAreSecret(t *testing.T) {
	schema := parsedMarksSchema(t)
	values := json.RawMessage(`{"args":["a","b"],"env":{"a.b":"dotted","c":"plain"},"port":8443,"token":"t"}`)
	marks := schema.Mark(values, []string{"token", "env.a.b", "port", "args", "word"})
	if want := (Marks{"args", "env[a.b]", "port"}); !slices.Equal(marks, want) {
		t.Errorf("the marks are %q, want %q", marks, want)
	}
	if got, want := schema.MarkedValues(values, marks), []string{"8443", "a", "b", "dotted"}; !slices.Equal(got, want) {
		t.Errorf("the marked values are %q, want %q", got, want)
	}
	const want = "[{args[0] (secret)} {args[1] (secret)} {env[a.b] (secret)} {env.c plain} {port (secret)} {token (secret)}]"
	if got := fmt.Sprint(schema.DisplayMarked(values, marks)); got != want {
		t.Errorf("displayed as %s, want %s", got, want)
	}
}

func TestSplitSecretsCanBeReversed(t *testing.T) {
	schema := parsedMarksSchema(t)
	holdsSecret := func(text string) bool { return strings.Contains(text, "hunter2") }
	for _, c := range []struct {
		why, values  string
		marks        Marks
		public, keys string
	}{
		{"a secret setting", `{"token":"t","word":"w"}`, nil, `{"word":"w"}`, "token"},
		{"an empty one", `{"token":""}`, nil, `{"token":""}`, ""},
		{"a marked one", `{"port":1,"word":"w"}`, Marks{"port"}, `{"word":"w"}`, "port"},
		{"a repeat in a map", `{"env":{"a.b":"x:hunter2@y"}}`, nil, `{}`, "env[a.b]"},
		{"a repeat in a map's key", `{"env":{"a":"b","x-hunter2":""},"word":"w"}`, nil, `{"word":"w"}`, "env"},
		{"a repeat in a file's name", `{"site":{"hunter2.txt":"Yg=="}}`, nil, `{}`, "site"},
		{"a repeat in a list", `{"args":["hunter2","b"]}`, nil, `{"args":["","b"]}`, "args[0]"},
		{"a repeat in a file", `{"site":{"a.js":"aHVudGVyMg==","b":"Yg=="}}`, nil, `{"site":{"b":"Yg=="}}`, "site[a.js]"},
		{"a hidden file", `{"site":{".well-known/a":"YQ==","b/.env":"Yg=="}}`, nil, `{"site":{".well-known/a":"YQ=="}}`, "site[b/.env]"},
		{"an item with only a secret", `{"users":[{"password":"p"},{"name":"b"}]}`, nil, `{"users":[{},{"name":"b"}]}`, "users[0].password"},
	} {
		public, keys, err := schema.SplitSecrets(json.RawMessage(c.values), c.marks, holdsSecret)
		if err != nil || string(public) != c.public || strings.Join(keys, " ") != c.keys {
			t.Errorf("%s: got %s and %q, %v; want %s and %q", c.why, public, keys, err, c.public, c.keys)
			continue
		}
		file, err := FromFile("values.yaml", public)
		if err != nil {
			t.Fatal(err)
		}
		edits := []Edit{file}
		for _, key := range keys {
			kept, _ := Keep(key, json.RawMessage(c.values))
			edits = append(edits, kept)
		}
		if again, err := schema.Edit(nil, edits); err != nil || string(again) != c.values {
			t.Errorf("%s: put together again it is %s, %v", c.why, again, err)
		}
	}
}

func TestSecretsInTheNamesOfSettings(t *testing.T) {
	schema, err := ParseSchema([]byte(`{"properties": {"password": {"type": "string"}}, "additionalProperties": {"type": "string"}}`))
	if err != nil {
		t.Fatal(err)
	}
	holdsSecret := func(text string) bool { return strings.Contains(text, "pass") }
	if public, _, err := schema.SplitSecrets(json.RawMessage(`{"password":"a"}`), nil, holdsSecret); err != nil || string(public) != `{"password":"a"}` {
		t.Errorf("a name from the schema gives %s, %v", public, err)
	}
	if public, _, err := schema.SplitSecrets(json.RawMessage(`{"my-pass":"a"}`), nil, holdsSecret); err == nil || strings.Contains(err.Error(), "pass") {
		t.Errorf("a name of the user's gives %s, %v", public, err)
	}
}
