package pkgvalues

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestMaskKeepsTheShapeAndHidesSecrets(t *testing.T) {
	schema, err := ParseSchema(json.RawMessage(`{"type":"object","properties":{
		"password":{"type":"string","x-kpkg-secret":true},"url":{"type":"string"},"pin":{"type":"integer"},"replicas":{"type":"integer"},
		"env":{"type":"object","additionalProperties":{"type":"string"}},
		"site":{"type":"object","x-kpkg-files":true},
		"users":{"type":"array","items":{"type":"object","properties":{"name":{"type":"string"},"key":{"type":"string","x-kpkg-secret":true}}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	values := `{"password":"sesame","url":"db://me:sesame@db","pin":4711,"replicas":2,"env":{"A":"plain","B":"marked","sesame":"x"},
		"site":{".env":"c2VzYW1l"},"users":[{"name":"ann","key":"k"}],"dropped":"old"}`
	got, err := schema.Mask(json.RawMessage(values), Marks{"env.B"}, strings.NewReplacer("sesame", "***", "4711", "***").Replace)
	want := `{"dropped":"(secret)","env":{"***":"x","A":"plain","B":"(secret)"},"password":"(secret)","pin":"(secret)","replicas":2,` +
		`"site":"(1 file, 6 bytes)","url":"db://me:***@db","users":[{"key":"(secret)","name":"ann"}]}`
	if err != nil || string(got) != want {
		t.Errorf("got  %s (%v)\nwant %s", got, err, want)
	}
}
