package hop

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/pkgformat"
)

// release reads "VERSION[, from RANGE][, through RANGE]...".
func release(text string) pkgformat.Manifest {
	parts := strings.Split(text, ", ")
	m := pkgformat.Manifest{Version: parts[0]}
	for _, part := range parts[1:] {
		if key, versions, _ := strings.Cut(part, " "); key == "from" {
			m.UpgradeFrom = versions
		} else {
			m.UpgradeThrough = append(m.UpgradeThrough, versions)
		}
	}
	return m
}

func TestStops(t *testing.T) {
	for _, c := range []struct{ name, from, target, offer, want string }{
		{"no rule", "1.0.0", "3.0.0", "2.0.0", ""},
		{"already at the stop", "2.0.0", "3.0.0, through 2", "2.1.0; 2.0.0", ""},
		{"already past it", "2.5.0", "3.0.0, through 2.1", "2.1.0", ""},
		{"the newest in the range", "1.0.0", "3.0.0, through 2", "2.1.0; 2.0.0", "2.1.0"},
		{"two ranges", "1.0.0", "4.0.0, through 3, through 2", "3.0.0; 2.0.0", "2.0.0 3.0.0"},
		{"one release for two ranges", "1.0.0", "4.0.0, through 2, through >=2.1 <4", "3.0.0; 2.1.0; 2.0.0", "2.1.0"},
		{"no way round by a release with no rules", "1.0.0", "4.0.0, through 2", "3.0.0; 2.0.0", "2.0.0"},
		{"a chain of upgradeFrom", "1.0.0", "4.0.0, from >=3", "3.0.0, from >=2; 2.0.0", "2.0.0 3.0.0"},
		{"a stop's own stop", "1.0.0", "4.0.0, from >=3", "3.0.0, through 1.5; 2.0.0; 1.5.0", "1.5.0 3.0.0"},
		{"fewer hops before newer ones", "1.0.0", "4.0.0, from >=3", "3.1.0, from >=2; 3.0.0; 2.0.0", "3.0.0"},
		{"both rules", "1.0.0", "4.0.0, from >=3, through 2", "3.0.0; 2.0.0", "2.0.0 3.0.0"},
		{"a missing stop", "1.0.0", "4.0.0, through 2", "3.0.0", "4.0.0 can be reached only through a release in 2, and there is none"},
		{"a stop's missing stop", "1.0.0", "4.0.0, from >=3", "3.0.0, from 2", "3.0.0 can be reached only through a release in 2, and there is none"},
		{"never down", "2.0.0", "3.0.0, from 1", "1.0.0", "3.0.0 can be reached only through a release in 1, and there is none"},
		{"rules that contradict each other", "1.0.0", "4.0.0, from 2, through 3", "3.0.0; 2.0.0", "no chain of releases meets all that 4.0.0 and those before it ask of an upgrade"},
	} {
		var offer []pkgformat.Manifest
		for text := range strings.SplitSeq(c.offer, "; ") {
			offer = append(offer, release(text))
		}
		stops, err := Stops(c.from, release(c.target), offer)
		var versions []string
		for _, i := range stops {
			versions = append(versions, offer[i].Version)
		}
		got := strings.Join(versions, " ")
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
