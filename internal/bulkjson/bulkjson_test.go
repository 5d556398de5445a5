package bulkjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
)

type sample struct {
	Text  string            `json:"text,omitempty"`
	Raw   json.RawMessage   `json:"raw,omitempty"`
	Many  []json.RawMessage `json:"many"`
	Bytes map[string][]byte `json:"bytes,omitempty"`
	Count int               `json:"count,omitempty"`
	Inner *sample           `json:"inner,omitempty"`
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, text := range []string{
		`{"text":"<\u2028\u00e9\ud800>","raw":{ "b":1.0, "a":"\u0041<é", "a":[1e400] },"count":0}`, "{\"text\":\"\xff\",\"raw\":\"\xff\"}",
		`{"TEXT":"a","text":"b","many":[null,9007199254740993],"bytes":{"b":"aGk=","a":null},"inner":{"raw":null}}`,
		`null`, `[]`, `{"count":"1"}`, `{} {}`, `{"n":[-0,1.50,{"m":1e3}]}`, ``,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var wantObject map[string]any
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		isObject := json.Valid(data) && decoder.Decode(&wantObject) == nil
		object, err := Object(data)
		if isObject != (err == nil) || isObject && !reflect.DeepEqual(object, wantObject) {
			t.Errorf("Object = %#v, %v; want %#v", object, err, wantObject)
		}

		var got, want sample
		err, wantErr := Unmarshal(data, &got), json.Unmarshal(data, &want)
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("Unmarshal = %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
		wantText, _ := json.Marshal(want)
		if text, err := Marshal(want, 0); err != nil || !bytes.Equal(text, wantText) {
			t.Errorf("Marshal = %s, %v; want %s", text, err, wantText)
		}
	})
}
