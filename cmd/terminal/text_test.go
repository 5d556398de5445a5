package terminal

import (
	"slices"
	"strings"
	"testing"
)

const (
	wide      = "日本語"                   // three characters of two cells each
	combining = "e\u0301e\u0301e\u0301" // three characters of two runes each
	family    = "👨\u200d👩\u200d👧"       // one character of five runes and two cells
)

func TestColumnsCountsCells(t *testing.T) {
	for text, want := range map[string]int{"": 0, "caddy": 5, "✓…·↩": 4, wide: 6, combining: 3, family: 2} {
		if got := Columns(text); got != want {
			t.Errorf("%q takes %d cells, want %d", text, got, want)
		}
		if got := Padded(text, 8); got != text+strings.Repeat(" ", 8-want) {
			t.Errorf("%q is padded to %q", text, got)
		}
	}
}

func TestClippingKeepsCharactersWhole(t *testing.T) {
	for _, c := range []struct {
		text  string
		width int
		want  string
	}{
		{"caddy", 5, "caddy"}, {"caddy", 4, "cad…"}, {"caddy", 1, "…"}, {"caddy", 0, ""},
		{wide, 6, wide}, {wide, 5, "日本…"}, {wide, 4, "日…"}, {wide, 2, "…"},
		{combining, 3, combining}, {combining, 2, "e\u0301…"},
		{family + family, 3, family + "…"},
	} {
		if got := Clipped(c.text, c.width); got != c.want {
			t.Errorf("%q in %d cells is %q, want %q", c.text, c.width, got, c.want)
		}
	}
}

func TestPiecesKeepCharactersWhole(t *testing.T) {
	for _, c := range []struct {
		text  string
		width int
		want  []string
	}{
		{"", 3, nil},
		{"a caddy", 3, []string{"a", "cad", "dy"}},
		{"ab", 0, []string{"a", "b"}},
		{wide, 5, []string{"日本", "語"}},
		{wide, 1, []string{"日", "本", "語"}},
		{combining, 2, []string{"e\u0301e\u0301", "e\u0301"}},
	} {
		if got := Pieces(c.text, c.width); !slices.Equal(got, c.want) {
			t.Errorf("%q in %d cells is %q, want %q", c.text, c.width, got, c.want)
		}
	}
}

func TestTableAlignsWideAndCombiningCharacters(t *testing.T) {
	var got strings.Builder
	NewScreen(&got).Table("", nil, [][]string{{wide, "a"}, {combining, "b"}, {"web", "c"}})
	if want := wide + "  a\n" + combining + "     b\nweb     c\n"; got.String() != want {
		t.Errorf("got\n%swant\n%s", got.String(), want)
	}
}
