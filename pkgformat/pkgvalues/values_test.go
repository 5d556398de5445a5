package pkgvalues

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

var testSchema = expect.Must(ParseSchema([]byte(`{
  "type": "object", "additionalProperties": false,
  "$defs": {"tree": {"type": "object", "properties": {"child": {"$ref": "#/$defs/tree"}}}},
  "properties": {
    "text": {"type": "string", "description": "Any text"},
    "replicas": {"type": "integer", "default": 1, "minimum": 0},
    "ratio": {"type": "number"},
    "debug": {"type": "boolean"},
    "port": {"anyOf": [{"type": "integer"}, {"type": "string"}]},
    "args": {"type": "array", "items": {"type": "string"}, "default": ["a"]},
    "labels": {"type": "object", "additionalProperties": {"type": "string"}},
    "resources": {"type": "object", "properties": {"cpu": {"type": "string", "default": "1"}, "memory": {"type": "string"}}},
    "routes": {"type": "array", "items": {"type": "object", "required": ["path"], "properties": {"path": {"type": "string"}, "port": {"type": "integer", "default": 80}}}},
    "tls": {"type": "object", "required": ["secret"], "properties": {"secret": {"type": "string", "x-kpkg-secret-name": true}, "min": {"type": "string", "default": "1.2"}}},
    "password": {"type": "string", "pattern": "^[a-z]+$", "x-kpkg-secret": true},
    "pin": {"type": "integer", "maximum": 9999, "x-kpkg-secret": true},
    "tokens": {"type": "object", "additionalProperties": {"type": "string"}, "x-kpkg-secret": true},
    "keys": {"type": "array", "items": {"type": "string", "x-kpkg-secret": true}},
    "logo": {"type": "string", "contentEncoding": "base64"},
    "site": {"type": "object", "additionalProperties": {"type": "string"}, "x-kpkg-files": true, "x-kpkg-max-bytes": 1024},
    "tree": {"$ref": "#/$defs/tree"}
  }}`)))

// edit applies steps of the form "set K=V", "unset K", "file K=PATH" and "yaml TEXT".
func edit(stored string, steps ...string) (json.RawMessage, error) {
	var edits []Edit
	for _, step := range steps {
		verb, arg, _ := strings.Cut(step, " ")
		e, err := Unset(arg), error(nil)
		switch verb {
		case "set":
			e, err = Set(arg)
		case "file":
			e, err = SetFile(arg)
		case "yaml":
			e, err = FromFile("f", []byte(arg))
		}
		if err != nil {
			return nil, err
		}
		edits = append(edits, e)
	}
	return testSchema.Edit([]byte(stored), edits)
}

var goodEdits = []struct{ stored, step, want string }{
	{"", "set text=007", `{"text":"007"}`},
	{"", "set text=a=1,b=2", `{"text":"a=1,b=2"}`},
	{"", "set text={a: <b>}", `{"text":"{a: <b>}"}`},
	{"", "set text=", `{"text":""}`},
	{"", "set replicas=9007199254740993", `{"replicas":9007199254740993}`},
	{"", "set replicas=007", `{"replicas":7}`},
	{"", "set ratio=1.10", `{"ratio":1.1}`},
	{"", "set debug=no", `{"debug":false}`},
	{"", "set port=80", `{"port":80}`},
	{"", "set port=http", `{"port":"http"}`},
	{"", "set args=[1.10, no]", `{"args":["1.10","no"]}`},
	{"", "set args[1]=b", `{"args":["a","b"]}`},
	{"", "set routes[0].path=/", `{"routes":[{"path":"/"}]}`},
	{"", "set labels.a.b/c=1", `{"labels":{"a.b/c":"1"}}`},
	{"", "set labels[a.b=c]=1", `{"labels":{"a.b=c":"1"}}`},
	{"", `set labels.a\.b=1`, `{"labels":{"a.b":"1"}}`},
	{"", "set labels[0]=1", `{"labels":{"0":"1"}}`},
	{"", "yaml text: 1.10\nlabels: {a: 007, no: no}\nport: '80'", `{"labels":{"a":"007","no":"no"},"port":"80","text":"1.10"}`},
	{"", "yaml # nothing", `{}`},
	{`{"labels":{"a":"1","b":"2"},"text":"x"}`, "yaml labels: {a: null, c: 3}\ntext:", `{"labels":{"b":"2","c":"3"}}`},
	{`{"site":{"a":""}}`, "yaml site: {b: ''}", `{"site":{"b":""}}`},
	{`{"labels":{"a.b":"1"}}`, "unset labels.a.b", `{}`},
	{`{"args":["x","y"]}`, "unset args[0]", `{"args":["y"]}`},
	{`{"gone":{"a":1},"replicas":9007199254740993}`, "unset gone", `{"replicas":9007199254740993}`},
	{`{"resources":{"gone":1}}`, "unset resources.gone", `{}`},
	{"", "unset text", `{}`},
}

func TestEdit(t *testing.T) {
	for _, c := range goodEdits {
		if got, err := edit(c.stored, c.step); err != nil || string(got) != c.want {
			t.Errorf("%s: got %s, %v; want %s", c.step, got, err, c.want)
		}
	}
}

func TestBadValues(t *testing.T) {
	for _, c := range []struct{ stored, step, want string }{
		{"", "set replcias=2", `there is no setting "replcias": did you mean "replicas"?`},
		{"", "set resources.memroy=2", `did you mean "resources.memory"?`},
		{"", "set cert-manager.acme.email=a@example.com", "If cert-manager is a dependency, write cert-manager:acme.email"},
		{"", "set password=S3CRET,replicas=2", "the value of password goes on to another, replicas: give each a --set of its own"},
		{"", "set text=a,resources.cpu=1", "goes on to another, resources"},
		{"", "unset replcias", `did you mean "replicas"?`},
		{"", "yaml text: a\nreplcias: 2", `f:2: there is no setting "replcias"`},
		{"", "yaml resources.cpu: 2", "nest the rest of the key under resources"},
		{"", "yaml text: [a]", "f:1: text must be text"},
		{"", "set replicas=two", `replicas must be a whole number, not "two"`},
		{"", "set replicas=010", "octal or decimal"},
		{"", "set replicas=-1", "replicas must be at least 0"},
		{"", "set replicas.x=1", `has no part "x"`},
		{"", "set args=a,b", "args must be a list"},
		{"", "set args[999999999]=x", "the next would be args[1]"},
		{"", "set site=./public", "--set-file site=PATH"},
		{"", "set site[../x]=", "must be a relative path"},
		{"", "yaml site: {a: YWJj, b: " + strings.Repeat("YWJj", 341) + "}", "site has 1026 bytes, and the limit is 1 KiB"},
		{"", "set logo=%", "logo must be base64"},
		{"", "set tls.min=1.3", "tls.secret is required: add --set tls.secret=VALUE"},
		{`{"gone":1}`, "set text=a", "add --unset gone"},
		{`{"text":1}`, "set debug=true", "text must be text, but is of type number"},
		{"", "set password=S3CRET", `password breaks the schema's "pattern" rule`},
		{"", "set pin=S3CRET", "pin must be a whole number"},
		{"", "set password:S3CRET", "--set takes KEY=VALUE"},
		{"", "yaml password: *S3CRET", "f:1: not valid YAML: the value of password has characters that YAML reads as syntax: quote it"},
		{"", "yaml password: !S3CRET", "quote it"},
	} {
		overrides, err := edit(c.stored, c.step)
		if err == nil {
			_, err = testSchema.Resolve(overrides)
		}
		if expect.Error(t, err, c.want); strings.Contains(fmt.Sprint(err), "S3CRET") {
			t.Errorf("%s shows the secret: %v", c.step, err)
		}
	}
}

func TestResolve(t *testing.T) {
	for overrides, want := range map[string]string{
		``: `{"args":["a"],"replicas":1,"resources":{"cpu":"1"}}`,
		`{"args":[],"replicas":9007199254740993,"resources":{"memory":"1Gi"},"routes":[{"path":"/"}],"tls":{"secret":"s"}}`: `{"args":[],"replicas":9007199254740993,"resources":{"cpu":"1","memory":"1Gi"},"routes":[{"path":"/","port":80}],"tls":{"min":"1.2","secret":"s"}}`,
	} {
		if got, err := testSchema.Resolve([]byte(overrides)); err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestNoSchemaMeansNoSettings(t *testing.T) {
	schema := expect.Must(ParseSchema(nil))
	_, err := schema.Edit(nil, []Edit{expect.Must(Set("a=1"))})
	expect.Error(t, err, "this package has no settings")
	if got := expect.Must(schema.Resolve(nil)); string(got) != "{}" {
		t.Errorf("got %s", got)
	}
}

func TestSchemaLoadsNothing(t *testing.T) {
	file := writeTree(t, map[string]string{"s.json": "{}"}) + "/s.json"
	_, err := expect.Must(ParseSchema(fmt.Appendf(nil, `{"$ref":%q}`, "file://"+file))).Resolve(nil)
	expect.Error(t, err, "must point within the schema")
}

func TestShowingValues(t *testing.T) {
	values := []byte(`{"gone":"x","labels":{"a.b":"\u001b"},"password":"pw","pin":1234,"site":{"a":"YWJj","b":"YQ=="},"text":"a\nb\n","tls":{"secret":"cert"}}`)
	got := fmt.Sprint(testSchema.Display(values), testSchema.SecretValues(values), testSchema.SecretNames(values))
	want := `[{gone (secret)} {labels[a.b] "\x1b"} {password (secret)} {pin (secret)} {site (2 files, 4 bytes)} {text (2 lines, 4 bytes)} {tls.secret cert}] [1234 pw] [cert]`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	for _, want := range []SettingDoc{
		{Key: "text", Type: "string", Doc: "Any text"},
		{Key: "args", Type: "list of string", Default: `["a"]`},
		{Key: "routes[].port", Type: "integer", Default: "80"},
		{Key: "password", Type: "string", Secret: true},
		{Key: "site", Type: "files"},
		{Key: "tree.child", Type: "map"},
	} {
		if !slices.Contains(testSchema.Settings(), want) {
			t.Errorf("%+v is not in %+v", want, testSchema.Settings())
		}
	}
}

func TestAnyKeyAndTextArriveWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	word := func() (text string) {
		alphabet := []rune("a0.,=[]{}\"'\\ \n#:é-")
		for range random.IntN(6) {
			text += string(alphabet[random.IntN(len(alphabet))])
		}
		return text
	}
	for range 2000 {
		name, text := word(), word()
		key := yamldoc.KeyPath{}.Member("labels").Member(name).String()
		got, err := edit("", "set "+key+"="+text)
		want := expect.Must(yamldoc.EncodeJSON(map[string]map[string]string{"labels": {name: text}}))
		if err != nil || string(got) != string(want) {
			t.Fatalf("--set %s=%s: got %s, %v; want %s", key, text, got, err, want)
		}
		if left, err := edit(string(got), "unset "+key); err != nil || string(left) != "{}" {
			t.Fatalf("--unset %s left %s, %v", key, left, err)
		}
	}
}

func FuzzEdit(f *testing.F) {
	for _, c := range goodEdits {
		f.Add(c.stored, c.step)
	}
	f.Fuzz(func(t *testing.T, stored, step string) {
		if strings.HasPrefix(step, "file ") {
			return
		}
		overrides, err := edit(stored, step)
		if err != nil {
			return
		}
		if again, err := edit(string(overrides)); err != nil || string(again) != string(overrides) {
			t.Errorf("%s is not stable: %s, %v", overrides, again, err)
		}
		if config, err := testSchema.Resolve(overrides); err == nil && len(testSchema.Display(config)) == 0 {
			t.Errorf("%s shows as nothing", config)
		}
	})
}

func TestSettingsOfAMapsEntries(t *testing.T) {
	schema := expect.Must(ParseSchema([]byte(`{"properties": {"workers": {"type": "object", "additionalProperties": {"properties": {"command": {"type": "string"}}}}}}`)))
	want := []SettingDoc{{Key: "workers", Type: "map"}, {Key: "workers.NAME.command", Type: "string"}}
	if got := schema.Settings(); !slices.Equal(got, want) {
		t.Errorf("the settings are %+v, want %+v", got, want)
	}
}
