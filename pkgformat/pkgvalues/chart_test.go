package pkgvalues

import (
	"encoding/json"
	"slices"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
)

var chartSchema = expect.Must(ParseSchema(json.RawMessage(`{"type":"object","x-kpkg-chart":true}`)))

func TestChartEditsMeanWhatTheyDoInHelm(t *testing.T) {
	file := func(text string) Edit { return expect.Must(FromFile("v.yaml", []byte(text))) }
	for want, edits := range map[string][]Edit{
		`{"a":1,"b":["x","y"],"c":null,"d.e":"007"}`: {expect.Must(Set(`a=1,b={x,y},c=null,d\.e=007`))},
		`{"a":"1","b":"x,y"}`:                        {expect.Must(SetString("a=1")), expect.Must(SetLiteral("b=x,y"))},
		`{"a":"string"}`:                             {expect.Must(SetString("a=string")), expect.Must(Set("a=set")), expect.Must(SetJSON(`a="json"`))},
		`{"a":{"b":1e+00,"c":2e+00}}`:                {expect.Must(SetJSON(`{"a":{"b":1}}`)), expect.Must(SetJSON(`a.c=2`))},
		`{"a":2e+00,"drop":null,"flag":true}`:        {file("a: 1\na: 2\nflag: yes\n---\ndrop: null")},
		`{"a":{"c":2e+00}}`:                          {Unset("a.b"), file("\ufeffa: {b: 1, c: 2}\r\n")},
		`{"pin":"0123"}`:                             {expect.Must(SetSecret("pin", []byte("0123")))},
	} {
		values := expect.Must(chartSchema.EditChart(ChartValues{}, edits))
		if got := string(expect.Must(values.Typed())); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestChartIntegersOutlastStorage(t *testing.T) {
	stored := expect.Must(chartSchema.EditChart(ChartValues{}, []Edit{expect.Must(Set("big=9007199254740993"))}))
	edited := expect.Must(chartSchema.EditChart(stored, []Edit{expect.Must(SetJSON("other=3"))}))
	if got := string(expect.Must(edited.Typed())); got != `{"big":9007199254740993,"other":3e+00}` {
		t.Errorf("got %s", got)
	}

	helms := expect.Must(HelmValues(json.RawMessage(`{"set":2000000,"filed":3000000,"small":1}`), "a: 2000000\nb: 3e+06"))
	if !slices.Equal(helms.Integers, []string{"set"}) {
		t.Errorf("the integers of a Helm release are %q", helms.Integers)
	}
}

func TestSetReplacesAStoredNullOrScalar(t *testing.T) {
	stored := ChartValues{JSON: json.RawMessage(`{"a":null,"b":"text","c":null,"kept":["x",{"o":null}]}`)}
	edited := expect.Must(chartSchema.EditChart(stored, []Edit{expect.Must(Set("a.x=y,b.x=y,kept[1].o.p=q")), expect.Must(SetString("c[0]=y"))}))
	if got := string(edited.JSON); got != `{"a":{"x":"y"},"b":{"x":"y"},"c":["y"],"kept":["x",{"o":{"p":"q"}}]}` {
		t.Errorf("got %s", got)
	}
}

func TestAsIntegers(t *testing.T) {
	given := []byte(`{"a.b":[2000000],"big":9007199254740993,"half":1.5,"later":1,"other":3,"text":"4"}`)
	integers := expect.Must(AsIntegers([]string{`a\.b[0]`, "big", "half", "later", "text", "absent"}, given))
	edits := []Edit{expect.Must(FromFile("v.json", given)), integers, expect.Must(FromFile("overlay.yaml", []byte("later: 2")))}
	got := string(expect.Must(expect.Must(chartSchema.EditChart(ChartValues{}, edits)).Typed()))
	if got != `{"a.b":[2000000],"big":9007199254740993,"half":1.5e+00,"later":2,"other":3e+00,"text":"4"}` {
		t.Errorf("got %s", got)
	}
}

func TestChartSecretsAreKnownByName(t *testing.T) {
	values := json.RawMessage(`{
		"adminPassword": "s1", "auth": {"password": "s2", "existingSecret": "p", "secretKeys": {"adminPasswordKey": "p"}, "username": "p"},
		"env": [{"name": "API_TOKEN", "value": "s3"}, {"name": "MODE", "value": "p"}], "url": "postgres://a:s4@db", "s3": {"accessKey": "s5"},
		"secrets": {"anything": "s6", "name": "p"}, "topologyKey": "p", "tolerations": [{"key": "p"}], "imagePullSecrets": ["p"], "tls": {"secretName": "p"},
		"db": {"password": {"value": "t1"}}, "tokens": {"ci": "t2"}, "license": {"key": "t3"}, "passwords": ["t4"], "authSecret": {"key": "p"}
	}`)
	if got, want := chartSchema.MarkedValues(values, nil), []string{"postgres://a:s4@db", "s1", "s2", "s3", "s5", "s6", "t1", "t2", "t3", "t4"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestKeysLacking(t *testing.T) {
	got := KeysLacking(json.RawMessage(`{"a":{"b":1,"c":2},"list":[1,2],"gone":{"x":1},"empty":{},"off":{"x":1}}`), json.RawMessage(`{"a":{"b":5},"list":[],"off":null}`))
	if want := []string{"a.c", "gone.x"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInclude(t *testing.T) {
	for others, want := range map[string]bool{`{}`: true, `{"a":{"b":1.0}}`: true, `{"a":{"b":2}}`: false, `{"d":1}`: false} {
		if got := Include(json.RawMessage(`{"a":{"b":1,"c":2}}`), json.RawMessage(others)); got != want {
			t.Errorf("%s: got %v", others, got)
		}
	}
}
