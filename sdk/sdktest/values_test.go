package sdktest

import (
	"encoding/json"
	"reflect"
	"testing"

	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/sdk"
)

type limits struct {
	CPU    string `json:"cpu" default:"1"`
	Memory string `json:"memory"`
}

type login struct {
	User string `json:"user" required:"true"`
	Port int    `json:"port" default:"22"`
}

type settings struct {
	Name    string            `json:"name" required:"true"`
	Big     int64             `json:"big" default:"9007199254740993"`
	On      bool              `json:"on" default:"true"`
	Limits  limits            `json:"limits"`
	Preset  limits            `json:"preset" default:"{\"memory\":\"1Gi\"}"`
	Login   *login            `json:"login"`
	Logins  []login           `json:"logins"`
	Workers map[string]limits `json:"workers" default:"{\"a\":{}}"`
	Site    sdk.Files         `json:"site" default:"{\"index.html\":\"aGk=\"}"`
}

func TestValuesResolveAsInKpkg(t *testing.T) {
	in := New(t, sdk.Package[settings]{Install: func(*sdk.Context, settings) error { return nil }})
	schema, err := pkgvalues.ParseSchema(in.description.Schema)
	if err != nil {
		t.Fatal(err)
	}
	for _, values := range []Values{
		nil,
		{"name": "a"},
		{"name": "a", "on": false, "big": 0},
		{"name": "a", "limits": Values{"memory": "2Gi"}, "preset": Values{"cpu": "2"}},
		{"name": "a", "login": Values{"user": "u"}, "logins": []Values{{"user": "v"}}},
		{"name": "a", "workers": Values{"b": Values{"memory": "1"}}},
		{"name": "a", "site": sdk.Files{"a.txt": []byte("a")}},
		{"name": "a", "login": Values{"port": 1}},
		{"name": "a", "logins": []Values{{}}},
		{"name": "a", "title": "a"},
		{"name": "a", "workers": Values{"b": Values{"disk": "1"}}},
		{"name": "a", "big": "text"},
		{"name": 7},
	} {
		given := json.RawMessage("{}")
		if values != nil {
			given = in.encode(values)
		}
		want, wantErr := schema.Resolve(given)
		err := in.Install(values)
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(decode(in.config), decode(want)) {
			t.Errorf("%s:\n got %s, %v\nwant %s, %v", given, in.config, err, want, wantErr)
		}
	}
}
