package pkgformat

import (
	"slices"
	"testing"
)

func TestOneWayBetween(t *testing.T) {
	for _, c := range []struct {
		from, to string
		oneWay   []string
		want     string
	}{
		{"8.0.40", "8.4.3", []string{"8.4"}, "8.4"},
		{"8.0.40", "8.4.0", []string{"8.4"}, "8.4"},
		{"8.0.40", "8.3.9", []string{"8.4"}, ""},
		{"8.4.0", "8.4.3", []string{"8.4"}, ""},
		{"8.0.40", "8.4.0-rc.1", []string{"8.4"}, "8.4"},
		{"8.4.0-rc.1", "8.4.0", []string{"8.4"}, ""},
		{"8.4.0-rc.1", "8.4.0", []string{"8.4.0-rc.2"}, "8.4.0-rc.2"},
		{"1.2.0", "3.0.0", []string{"3", "1.10", "1.1"}, "1.10"},
		{"1.0.0", "2.0.0", nil, ""},
		{"", "2.0.0", []string{"2"}, ""},
	} {
		from, to := Manifest{Version: c.from}, Manifest{Version: c.to}
		declaring := Manifest{Version: c.to, OneWay: c.oneWay}
		for name, releases := range map[string][]Manifest{"up": {from, declaring}, "down": {declaring, from}, "by another": {from, to, declaring}} {
			if got, crosses := OneWayBetween(releases[0], releases[1], releases[2:]...); got != c.want || crosses != (c.want != "") {
				t.Errorf("%+v, %s: got %q, %v", c, name, got, crosses)
			}
		}
	}
}

func TestStopsFrom(t *testing.T) {
	m := Manifest{Version: "4.2.1", UpgradeThrough: []string{">=3.13.2 <4", "3.8", "4.2", "5"}}
	for from, want := range map[string][]string{
		"3.7.9": {"3.8", ">=3.13.2 <4"}, "3.8.0-rc.1": {"3.8", ">=3.13.2 <4"},
		"3.8.0": {">=3.13.2 <4"}, "3.13.1": {">=3.13.2 <4"},
		"3.13.2": nil, "4.0.0": nil, "9.0.0": nil,
	} {
		if got := m.StopsFrom(from); !slices.Equal(got, want) {
			t.Errorf("from %s: got %q, want %q", from, got, want)
		}
	}
}

func TestStartOfRange(t *testing.T) {
	for text, want := range map[string]string{
		"8.0": "8.0.0", "8.x": "8.0.0", "^1.2.3": "1.2.3", "~1.2": "1.2.0", ">1.2.3 <2": "1.2.4", ">1.2 <2": "1.3.0", ">1": "2.0.0",
		"<3": "0.0.0", "*": "0.0.0", "3.1 || 2.5": "2.5.0", "1.2 - 1.4": "1.2.0", ">=2.0.0-rc.1": "2.0.0-rc.1", "1.2, !=1.2.0": "1.2.1",
	} {
		if got := startOf(text); got == nil || got.String() != want {
			t.Errorf("%s starts at %v, want %s", text, got, want)
		}
	}
}
