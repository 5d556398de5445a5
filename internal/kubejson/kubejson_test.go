package kubejson

import (
	"io"
	"reflect"
	"strings"
	"testing"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

func FuzzObjectAgreesWithKubernetes(f *testing.F) {
	for _, text := range []string{
		`{"a": [1, -0, 1.0, 1e3, 9223372036854775807, 9223372036854775808, true, false, null, [], {}], "": ""}`,
		`{"a": {"b": 1}, "a": {"c": 2}}`, `{"a": "\ud800 \u00e9 \n"}`, "{\"\xff\": \"\xfe\xc3\"}", " {} \n", "null",
		"", "[]", "1", `"a"`, "{}{}", "{} x", `{"a"}`, `{"a": 1,}`, `{"a": [1,]}`, `{"a": [}`, `{"a": 1e999}`, `{"a": 01}`, `{1: 1}`, `{"a": "`,
		`{"a":` + strings.Repeat("[", 20_000),
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var want map[string]any
		wantErr := utiljson.Unmarshal(data, &want)
		original := string(data)
		got, err := Object(data)
		if (err == nil) != (wantErr == nil) {
			t.Fatalf("got the error %v, want %v", err, wantErr)
		}
		if err == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, want %#v", got, want)
		}
		if string(data) != original {
			t.Errorf("the text has changed to %q", data)
		}
	})
}

// A watch sends nothing after an event, perhaps for minutes.
func TestAStreamDoesNotReadPastAnObject(t *testing.T) {
	reader, writer := io.Pipe()
	stream := NewStream(reader)
	for _, name := range []string{"first", "second"} {
		go func() { _, _ = io.WriteString(writer, `{"name": "`+name+`"}`) }()
		if got, err := stream.Next(); err != nil || got["name"] != name {
			t.Fatalf("got %v and %v, want %s", got, err, name)
		}
	}
}
