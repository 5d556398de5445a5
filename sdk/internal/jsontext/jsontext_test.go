package jsontext

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

// The bytes must be the same, since sdk/kube hashes them to know when pods must restart.
func FuzzQuote(f *testing.F) {
	for c := range 256 {
		f.Add("a" + string([]byte{byte(c)}) + "b")
	}
	f.Add("é\u2028\u2029\ufffd😀\xf0\x9f")
	f.Fuzz(func(t *testing.T, text string) {
		want, err := json.Marshal(text)
		if got := AppendQuote(nil, text); err != nil || string(got) != string(want) {
			t.Errorf("got %s; want %s, %v", got, want, err)
		}
	})
}

func FuzzUnquote(f *testing.F) {
	for _, seed := range []string{
		``, `a`, `\"\\\/\b\f\n\r\t`, `é\u00E9\u0000`, `\ud83d\ude00`, `\ud83d`, `\ud83dx`, `\ude00\ud83d\ude00`, `\ud83d\u0041`,
		`\`, `\u12`, `\u+123`, `\u1_23`, `\x41`, `\'`, `"`, "\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, inside string) {
		token := []byte(`"` + inside + `"`)
		got, err := Unquote(token)
		var want string
		wantErr := json.Unmarshal(token, &want)
		if utf8.ValidString(inside) && ((err == nil) != (wantErr == nil) || string(got) != want) {
			t.Errorf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
	})
}

func TestUnquoteWantsQuotes(t *testing.T) {
	for token := range strings.SplitSeq(`,",1,null,"a,a"`, ",") {
		if _, err := Unquote([]byte(token)); err == nil {
			t.Errorf("accepted %s", token)
		}
	}
}
