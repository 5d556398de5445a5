package codec

import (
	"encoding/json"
	"math"
	"net/netip"
	"reflect"
	"testing"
	"time"
	"unicode/utf8"

	"kpkg.dev/kpkg/sdk/k8s"
)

type (
	Left struct {
		Tie, Shadowed int
		Won           int `json:"Tagged"`
	}
	Right struct {
		Tie, Tagged, Own int
		*Right
	}
	named struct{ In int }
)

// rare has the shapes that Kubernetes objects don't have, but that an author's types may.
type rare struct {
	Left
	*Right
	named    `json:"named"`
	Shadowed string
	Any      any
	Stringer interface{ String() string }
	Pair     [2]int8
	Float    float64
	Single   float32
	Unsigned *uint16
	Number   json.Number
	Time     time.Time
	When     *time.Time
	Address  netip.Addr
	Hosts    map[netip.Addr]bool
	Ports    map[uint8]string
	Port     k8s.IntOrString
	Raw      *json.RawMessage
	Text     string `json:",string"`
	Flag     *bool  `json:",string"`
	List     []int  `json:",string"` //nolint:staticcheck // the option must be ignored here
}

func FuzzRareShapes(f *testing.F) {
	for _, seed := range []string{
		`{}`, `null`, `[]`,
		`{"Tie":1,"Tagged":2,"Shadowed":"s","named":{"In":3}}`, `{"Own":4}`,
		`{"Any":{"a":[1.5,true,null,"\u00e9<",{},[]]}}`, `{"Any":1e999}`, `{"Stringer":"a"}`, `{"Stringer":null}`,
		`{"Pair":[1]}`, `{"Pair":[1,2,{}]}`, `{"Pair":[128]}`, `{"Pair":{}}`,
		`{"Float":1e21,"Single":0.1}`, `{"Float":-1e-7,"Single":1e20}`, `{"Single":1e39}`, `{"Float":"1"}`, `{"Float":true}`,
		`{"Unsigned":65535}`, `{"Unsigned":-1}`, `{"Unsigned":1.0}`, `{"Unsigned":null,"Float":null,"Address":null,"Time":null,"Number":null}`,
		`{"Number":1e999}`, `{"Number":"12"}`, `{"Number":"0x1"}`, `{"Number":false}`,
		`{"Time":"2020-01-02T03:04:05Z","When":"2020-01-02T03:04:05Z"}`, `{"Time":"noon"}`, `{"When":null}`,
		`{"Address":"::1","Hosts":{"127.0.0.1":true}}`, `{"Address":1}`, `{"Address":"x"}`, `{"Hosts":{"x":true}}`,
		`{"Ports":{"80":"a","9":"b"}}`, `{"Ports":{"256":""}}`,
		`{"Port":80}`, `{"Port":"a\"b"}`, `{"Port":null}`, `{"Port":[]}`, `{"Raw":[1]}`, `{"Raw":null}`,
		`{"Text":"\"a\"","Flag":"true","List":[1]}`, `{"Flag":null}`, `{"Flag":true}`, `{"Text":"a"}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got, want rare
		err := Unmarshal([]byte(text), &got)
		if !utf8.ValidString(text) || !json.Valid([]byte(text)) {
			return
		}
		wantErr := json.Unmarshal([]byte(text), &want)
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
		if err == nil && got.Number != "1e999" {
			sameAsEncodingJSON(t, got)
		}
	})
}

func TestReadsIntoWhatAnInterfacePointsTo(t *testing.T) {
	var target inner
	var into any = &target
	if err := Unmarshal([]byte(`{"inlined":"a"}`), &into); err != nil || target.Inlined != "a" {
		t.Errorf("got %+v, %v", target, err)
	}
}

func TestWholeFloatsAreWrittenAsIntegers(t *testing.T) {
	got, err := Marshal([]any{1e6, 1e20, float32(0.1), 1e21})
	if want := `[1000000,100000000000000000000,0.1,1e+21]`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

type malformed struct{}

func (malformed) MarshalJSON() ([]byte, error) { return []byte("{"), nil }

func TestRefusesWhatJSONCannotHold(t *testing.T) {
	for _, value := range []any{
		math.NaN(), math.Inf(1), json.Number("1x"), json.RawMessage{}, make(chan int), map[bool]int{true: 1},
		malformed{}, time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC),
	} {
		if got, err := Marshal(map[string]any{"a": value, "b": 1}); err == nil {
			t.Errorf("a %T gave %s", value, got)
		}
	}
	for _, text := range []string{`nul`, `tru`, `+1`, `01`, `"\x"`, `[1,]`} {
		if err := Unmarshal([]byte(text), new(any)); err == nil {
			t.Errorf("accepted %s", text)
		}
	}
	if err := Unmarshal([]byte(`{"inlined":"a"}`), &struct{ *inner }{}); err == nil {
		t.Error("an embedded pointer that can't be set was accepted")
	}
}
