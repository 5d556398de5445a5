package crdtypes_test

import (
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/author/crdtypes"
	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

//go:generate go run kpkg.dev/kpkg/cmd/kpkg types testdata/widget.yaml --package crdtypes_test -o widget_gen_test.go

func TestWidgetIsUpToDate(t *testing.T) {
	got, _, err := crdtypes.Generate(readFiles(t, "testdata/widget.yaml"), crdtypes.Options{Package: "crdtypes_test"})
	if err != nil || string(got) != string(expect.Must(os.ReadFile("widget_gen_test.go"))) {
		t.Errorf("widget_gen_test.go differs, %v: run `go generate`, and read the change", err)
	}
}

func sameJSON(t *testing.T, got []byte, want string) {
	t.Helper()
	values := make([]any, 2)
	for i, text := range []string{string(got), want} {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&values[i]); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	}
	if !reflect.DeepEqual(values[0], values[1]) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func widget(spec string) string {
	return `{"apiVersion":"types.example.com/v1","kind":"Widget","metadata":{"name":"w"},"spec":{` + spec + `}}`
}

func TestWhatIsSent(t *testing.T) {
	const required = `"group":"","count":0`
	configMap := expect.Must(sdk.Marshal(k8s.ConfigMap{Metadata: k8s.ObjectMeta{Name: "c"}}))
	for want, spec := range map[string]WidgetSpec{
		`"name":"a"`: {Name: "a"},
		`"enabled":false,"replicas":0,"ratio":0,"class":"","medium":"","owner":""`: {
			Enabled: new(false), Replicas: new(int32(0)), Ratio: new(0.0), Class: new(""), Medium: new(WidgetMediumEmpty), Owner: new(""),
		},
		`"selfSigned":{},"labels":{},"sources":[]`:                                 {SelfSigned: &WidgetSelfSigned{}, Labels: map[string]string{}, Sources: []WidgetSources{}},
		`"targetPort":80,"size":"1","mode":"read-only","caBundle":"YQ==","port":1`: {TargetPort: k8s.Int(80), Size: "1", Mode: WidgetModeReadOnly, CABundle: []byte("a"), Port: 1},
		`"targetPort":"http","limits":{"a":null}`:                                  {TargetPort: "http", Limits: map[string]*int64{"a": nil}},
		`"max-age":"1","maxAge":"2","otherFields":"3","-":"4"`:                     {MaxAge: "1", MaxAge_2: "2", OtherFields_2: "3", X: "4"},
		`"note":"","a,b":"x","name":"set"`: {Name: "set", OtherFields: k8s.OtherFields{
			"note": []byte(`""`), "a,b": []byte(`"x"`), "name": []byte(`"loses"`),
		}},
		`"manifest":{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c"}}`: {Manifest: configMap},
		`"template":{"apiVersion":"v1","kind":"ConfigMap"}`:                         {Template: &WidgetTemplate{APIVersion: "v1", Kind: "ConfigMap"}},
		`"fallback":{"url":"https://a"}`:                                            {Fallback: &WidgetSources{URL: "https://a"}},
	} {
		sameJSON(t, expect.Must(sdk.Marshal(Widget{Metadata: k8s.ObjectMeta{Name: "w"}, Spec: spec})), widget(required+","+want))
	}
}

func TestOtherFieldsMustBeJSON(t *testing.T) {
	if got, err := sdk.Marshal(WidgetSpec{OtherFields: k8s.OtherFields{"a": []byte(`1,"name":"forged"`)}}); err == nil {
		t.Errorf("got %s", got)
	}
}

const richSpec = `"name":"a","group":"","count":9007199254740993,"note":"","Note":"other","owner":null,"labels":null,"a,b":"x","newer":{"a":[1]},
	"config":{"level":"","extra":1.50},"anything":null,"sources":[{"url":"https://a","newer":1},{"url":"https://b","weight":0,"newer":2}]`

func TestNothingIsLostInARoundTrip(t *testing.T) {
	var w Widget
	if err := sdk.Unmarshal([]byte(widget(richSpec)), &w); err != nil {
		t.Fatal(err)
	}
	if w.OtherFields != nil || w.Spec.Note != "" || w.Spec.Count != 9007199254740993 {
		t.Errorf("read as %+v", w)
	}
	sameJSON(t, expect.Must(sdk.Marshal(w)), widget(richSpec))
}

func TestEditKeepsUnknownFieldsWithTheirItems(t *testing.T) {
	chart := &sdk.Chart{Objects: []json.RawMessage{[]byte(widget(richSpec))}}
	err := sdk.Edit(chart, "w", func(w *Widget) { w.Spec.Sources, w.Spec.Note = w.Spec.Sources[1:], "set" })
	if err != nil {
		t.Fatal(err)
	}
	sameJSON(t, chart.Objects[0], widget(strings.NewReplacer(`{"url":"https://a","newer":1},`, "", `"note":""`, `"note":"set"`).Replace(richSpec)))
}

func TestAProgramAppliesAndReadsIt(t *testing.T) {
	in := sdktest.New(t, sdk.Package[struct{}]{Install: func(c *sdk.Context, _ struct{}) error {
		w := &Widget{Metadata: k8s.ObjectMeta{Name: "w"}, Spec: WidgetSpec{Name: "a", Enabled: new(false)}}
		if err := errors.Join(c.Apply(w), c.Wait(w)); err != nil {
			return err
		}
		got, getErr := sdk.Get[Widget](c, "w")
		listed, listErr := sdk.List[Widget](c, "")
		if getErr == nil && (!reflect.DeepEqual(got.Spec, w.Spec) || len(listed) != 1 || listed[0].Spec.Name != "a") {
			t.Errorf("got %+v, and listed %+v", got, listed)
		}
		return errors.Join(getErr, listErr)
	}})
	if err := in.Install(nil); err != nil {
		t.Fatal(err)
	}
	if got := sdktest.Get[Widget](in, "w"); *got.Spec.Enabled {
		t.Errorf("got %+v", got)
	}
}
