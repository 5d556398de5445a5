package codec

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"kpkg.dev/kpkg/sdk/k8s"
)

type inner struct {
	Inlined string `json:"inlined,omitempty"`
}

type quoted struct {
	N int `json:"n,string"`
}

type sample struct {
	inner
	Text    string
	Big     int64             `json:"big,omitzero"`
	Small   uint8             `json:"small"`
	Flag    *bool             `json:"flag,omitempty"`
	Bytes   []byte            `json:"bytes"`
	List    []inner           `json:"list,omitzero"`
	Map     map[string][]byte `json:"map"`
	Quoted  quoted            `json:"quoted"`
	Numbers map[int]string    `json:"numbers"`
}

func decoded[T any](t rapid.TB, data []byte) (v T) {
	if err := json.Unmarshal(data, &v); err != nil {
		t.Fatalf("%s: %v", data, err)
	}
	return v
}

func TestAgreesWithEncodingJSON(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a"\\]{0,30}`))
	values := rapid.Custom(func(t *rapid.T) sample {
		return sample{
			inner:   inner{text.Draw(t, "inlined")},
			Text:    text.Draw(t, "text"),
			Big:     rapid.Int64().Draw(t, "big"),
			Small:   rapid.Uint8().Draw(t, "small"),
			Flag:    rapid.Ptr(rapid.Bool(), true).Draw(t, "flag"),
			Bytes:   rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"),
			List:    rapid.Make[[]inner]().Draw(t, "list"),
			Map:     rapid.MapOf(text, rapid.SliceOf(rapid.Byte())).Draw(t, "map"),
			Quoted:  quoted{rapid.Int().Draw(t, "n")},
			Numbers: rapid.MapOf(rapid.Int(), text).Draw(t, "numbers"),
		}
	})
	for seed := range 200 {
		value := values.Example(seed)
		want, err := json.MarshalIndent(value, "", " ")
		if err != nil {
			t.Fatal(err)
		}
		got, err := Marshal(value)
		if err != nil || !reflect.DeepEqual(decoded[any](t, got), decoded[any](t, want)) {
			t.Fatalf("Marshal = %s, %v; want %s", got, err, want)
		}
		for _, data := range [][]byte{got, want} {
			var back sample
			if err := Unmarshal(data, &back); err != nil || !reflect.DeepEqual(back, decoded[sample](t, want)) {
				t.Fatalf("Unmarshal(%s) = %+v, %v", data, back, err)
			}
		}
		if err := Unmarshal(want, &struct{}{}); err != nil {
			t.Fatalf("skipping %s: %v", want, err)
		}
		if cut := got[:seed%len(got)]; Unmarshal(cut, &sample{}) == nil {
			t.Fatalf("accepted %s", cut)
		}
	}
}

func sameAsEncodingJSON[T any](t *testing.T, value T) {
	t.Helper()
	want, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := Marshal(value); err != nil || !reflect.DeepEqual(decoded[any](t, got), decoded[any](t, want)) {
		t.Fatalf("Marshal = %s, %v; want %s", got, err, want)
	}
}

func TestEveryByteAtEveryPlaceInText(t *testing.T) {
	for c := range 256 {
		for before := range 18 {
			sameAsEncodingJSON(t, strings.Repeat("a", before)+string([]byte{byte(c)})+"\n"+strings.Repeat(" ", 17-before))
		}
	}
}

func TestGeneratedTypes(t *testing.T) {
	if _, ok := generatedNames(reflect.TypeFor[k8s.Container]()); !ok {
		t.Error("a generated struct is not known as one")
	}
	for seed := range 20 {
		sameAsEncodingJSON(t, rapid.Make[k8s.Container]().Example(seed))
		sameAsEncodingJSON(t, rapid.Make[k8s.ServiceSpec]().Example(seed))
	}
	sameAsEncodingJSON(t, k8s.PodSpec{})
	sameAsEncodingJSON(t, k8s.Ref{Name: "untagged"})
}

func TestOmitZeroAsksTheValue(t *testing.T) {
	type times struct {
		Value   time.Time  `json:",omitzero"`
		Pointer *time.Time `json:",omitzero"`
	}
	zero := time.Time{}.In(time.FixedZone("elsewhere", 0))
	sameAsEncodingJSON(t, times{zero, &zero})
}

func TestMarshalersAndRawMessages(t *testing.T) {
	got, err := Marshal([]any{time.Unix(0, 0).UTC(), json.RawMessage("{\n\"a\": 1}"), json.Number("9007199254740993"), 1.5, nil})
	if want := `["1970-01-01T00:00:00Z",{"a":1},9007199254740993,1.5,null]`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestErrors(t *testing.T) {
	if err := Unmarshal([]byte(`{"list":[{"inlined":3}]}`), &sample{}); err == nil || !strings.HasPrefix(err.Error(), "list: inlined: ") {
		t.Errorf("a wrong type gave %v", err)
	}
	loop := map[string]any{}
	loop["self"] = loop
	if _, err := Marshal(loop); err == nil {
		t.Error("a value that contains itself was encoded")
	}
}

func FuzzCodec(f *testing.F) {
	f.Add(`{"inlined":"a\"\\\u00e9","text":"b","big":-1,"flag":null,"bytes":"YQ==","list":[{}],"map":{"a":null},"quoted":{"n":"1"},"numbers":{"1":""},"x":[{"]":1e9}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var got, want, back sample
		err := Unmarshal([]byte(text), &got)
		// The host writes only valid JSON in UTF-8. Anything else must just not panic.
		if !utf8.ValidString(text) || json.Unmarshal([]byte(text), &want) != nil {
			return
		}
		if err != nil || !reflect.DeepEqual(got, want) && !repeatsKey(text) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
		data, err := Marshal(got)
		if err != nil || json.Unmarshal(data, &back) != nil || !reflect.DeepEqual(back, got) {
			t.Errorf("%+v is written %s, %v", got, data, err)
		}
	})
}

// repeatsKey reports a list that is given twice, whose items encoding/json merges.
func repeatsKey(text string) bool { return strings.Count(strings.ToLower(text), `"list"`) > 1 }
