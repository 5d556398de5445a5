package yamldoc

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	kubeyaml "sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/internal/expect"
)

const cleanDocument = "a: {big: 123456789012345678901234567890, url: /😀}\nb: {big: 1, url: /😀}\ntext: |\n  x\n  y\n"

var sameDocument = map[string]string{
	"CRLF":            strings.ReplaceAll(cleanDocument, "\n", "\r\n"),
	"BOM":             "\ufeff" + cleanDocument,
	"UTF-16":          expect.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cleanDocument)),
	"empty documents": "# c\n---\n---\n" + cleanDocument + "---\n# c\n",
	"merge key":       "a: &a {big: 123456789012345678901234567890, url: /😀}\nb: {<<: *a, big: 1}\ntext: \"x\\ny\\n\"",
	"JSON":            "{\n\t\"a\": {\"big\": 123456789012345678901234567890, \"url\": \"\\/\\ud83d\\ude00\"},\n\t\"b\": {\"big\":1,\"url\":\"/😀\"},\"text\":\"x\\ny\\n\"}",
}

func TestFormsOfOneDocument(t *testing.T) {
	const want = `{"a":{"big":123456789012345678901234567890,"url":"/😀"},"b":{"big":1,"url":"/😀"},"text":"x\ny\n"}`
	for form, text := range sameDocument {
		documents, err := ReadDocuments("f", []byte(text))
		if err != nil || len(documents) != 1 || string(documents[0].JSON) != want {
			t.Errorf("%s: got %+v, %v", form, documents, err)
		}
	}
}

func TestBadDocuments(t *testing.T) {
	bomb := "a0: &a0 " + strings.Repeat("x", 1000) + "\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for text, want := range map[string]string{
		"a: 1\nb: 2\na: 3":               `f:3: the key "a" is already set on line 1`,
		"{\"a\": 1,\n\"a\": 2}":          `f:2: the key "a" is already set on line 1`,
		"a:\n\tb: 1":                     "f:2: not valid YAML",
		"a: caf\xe9":                     "f is not UTF-8",
		"a: &a [*a]":                     "nested deeper than the limit",
		"a: " + strings.Repeat("[", 1e5): "nested deeper than the limit of 100",
		"a: .inf":                        "not a number that JSON can hold",
		"a: {{ .Values.x }}":             "f:1: a key must be text",
		bomb:                             "with its aliases expanded",
		strings.Repeat("[", 1e5):         "nested deeper than the limit",
	} {
		_, err := ReadDocuments("f", []byte(text))
		expect.Error(t, err, want)
	}
	for _, item := range []string{",", "{}", "[]", "-\r", "-\u2028", "? "} {
		_, err := ReadDocuments("f", []byte(strings.Repeat(item, MaxNodes+1)))
		expect.Error(t, err, "lines and items")
	}
}

func TestTheKindDecidesWhatAScalarIs(t *testing.T) {
	for text, want := range map[string]string{
		"{kind: ConfigMap, metadata: {name: 7}, data: {on: yes, 1.10: 010, a: ~}}":                                                `{"data":{"1.10":"010","a":null,"on":"yes"},"kind":"ConfigMap","metadata":{"name":"7"}}`,
		`{kind: Service, metadata: {}, spec: {ports: [{port: "80", targetPort: 80}]}}`:                                            `{"kind":"Service","metadata":{},"spec":{"ports":[{"port":80,"targetPort":80}]}}`,
		"{kind: Pod, metadata: {}, spec: {hostPID: yes, containers: [{args: [1.10], livenessProbe: {exec: {command: [true]}}}]}}": `{"kind":"Pod","metadata":{},"spec":{"containers":[{"args":["1.10"],"livenessProbe":{"exec":{"command":["true"]}}}],"hostPID":true}}`,
		"{apiVersion: a.test/v1, kind: ConfigMap, metadata: {labels: {a: 1.10}}, data: {a: 1.10}}":                                `{"apiVersion":"a.test/v1","data":{"a":1.1},"kind":"ConfigMap","metadata":{"labels":{"a":"1.10"}}}`,
	} {
		if got := expect.Must(ReadObjects("f", []byte(text)))[0].JSON; string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestObjectsReadAsKubectlDoes(t *testing.T) {
	for _, scalar := range strings.Fields(`yes No off y "yes" 0644 0o17 0x1F 089 1_000 1.10 1e3 1.0 ~ 2026-01-02 12:30 9007199254740993 -5 +5 True`) {
		text := []byte("value: " + scalar + "\non: 1")
		got, want := expect.Must(ReadObjects("f", text))[0].JSON, expect.Must(kubeyaml.YAMLToJSON(text))
		if string(got) != string(want) {
			t.Errorf("%s: got %s, want %s", scalar, got, want)
		}
	}
}

func TestListsAreFlattened(t *testing.T) {
	var got []string
	for _, d := range expect.Must(ReadObjects("f", []byte("kind: List\nitems:\n- kind: A\n- kind: PodList\n  items: [{kind: B}]\n---\nkind: AllowList\n"))) {
		got = append(got, fmt.Sprint(d.Line, string(d.JSON)))
	}
	if want := `3{"kind":"A"} 5{"kind":"B"} 7{"kind":"AllowList"}`; strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzReadDocuments(f *testing.F) {
	for _, text := range sameDocument {
		f.Add(text)
	}
	f.Add("kind: List\nitems:\n- {kind: Pod, metadata: {labels: {on: 1.10}}, spec: {priority: '1', containers: [{args: [no]}]}}")
	f.Fuzz(func(t *testing.T, text string) {
		for _, read := range []func(string, []byte) ([]Document, error){ReadDocuments, ReadObjects} {
			documents, _ := read("f", []byte(text))
			for _, d := range documents {
				var before, after any
				if !json.Valid(d.JSON) {
					t.Fatalf("not JSON: %s", d.JSON)
				}
				if json.Unmarshal(d.JSON, &before) != nil || d.Node.Kind == yaml.ScalarNode {
					continue // a number past float64, or a file that no command takes
				}
				again, err := ReadDocuments("f", d.JSON)
				if err != nil || len(again) != 1 || json.Unmarshal(again[0].JSON, &after) != nil || !reflect.DeepEqual(before, after) {
					t.Errorf("%s reads back as %v, %v", d.JSON, after, err)
				}
			}
		}
	})
}
