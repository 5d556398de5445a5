package secret

import (
	"maps"
	"strings"
	"testing"
)

func TestMatchSecrets(t *testing.T) {
	a, b, c := referencePrefix+strings.Repeat("a", 24), referencePrefix+strings.Repeat("b", 24), referencePrefix+strings.Repeat("c", 24)
	lengths, known := map[string]int{a: 4, b: 2}, map[string]string{c: "KNOWN"}
	for _, test := range []struct {
		name, template, filled string
		want                   map[string]string
	}{
		{"whole", a, "ABCD", map[string]string{a: "ABCD"}},
		{"another length", a, "abcdef1", map[string]string{a: "abcdef1"}},
		{"in a URL", "sql://u:" + a + "@db/\xff", "sql://u:ABCD@db/\xff", map[string]string{a: "ABCD"}},
		{"twice", a + "," + a, "ABC,ABC", map[string]string{a: "ABC"}},
		{"two side by side", a + b, "ABCDEF", map[string]string{a: "ABCD", b: "EF"}},
		{"beside a known one", c + a, "KNOWNAB", map[string]string{a: "AB"}},
		{"twice, and edited once", a + "," + a, "ABC,ABD", nil},
		{"two of other lengths", a + b, "ABCDEFG", nil},
		{"other text", "sql://u:" + a + "@db", "sql://v:ABCD@db", nil},
		{"not letters and digits", a, "AB'D", nil},
		{"missing", a, "", nil},
		{"no reference", "text", "text", nil},
	} {
		if got := matchSecrets(test.template, test.filled, lengths, known); !maps.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", test.name, got, test.want)
		}
	}
}
