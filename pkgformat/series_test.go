package pkgformat

import "testing"

func TestSeries(t *testing.T) {
	declaring := Manifest{Version: "9.0.0", OneWay: []string{"8.4", "8.6", "9"}}
	for _, c := range []struct {
		version, wantRange, holds, lacks, overlaps, misses string
	}{
		{"7.1.0", "7.x", "7.9.0", "8.0.0", "<=7.0", ">7"},
		{"8.0.3", ">=8.0.0 <8.4.0", "8.3.9", "8.4.0-rc.1", "8", ">=8.4"},
		{"8.4.0", ">=8.4.0 <8.6.0", "8.5.0", "8.3.9", "<8.4.1", "8.0 || >=8.6"},
		{"8.7.0", ">=8.6.0 <9.0.0", "8.6.0", "9.0.0", ">8.9 <8.11", "<8.6"},
		{"9.1.0", "9.x", "9.0.0", "10.0.0", "*", "8"},
		{"8.4.0-rc.1", ">=8.4.0-0 <8.6.0-0", "8.4.0", "8.0.0", "8.4", "8.6"},
	} {
		s := SeriesOf(Manifest{Version: c.version}, declaring)
		if got := s.Range(); got != c.wantRange {
			t.Errorf("the series of %s is %s, want %s", c.version, got, c.wantRange)
		}
		if !s.Holds(Manifest{Version: c.holds}) || s.Holds(Manifest{Version: c.lacks}) {
			t.Errorf("the series of %s should hold %s, and not %s", c.version, c.holds, c.lacks)
		}
		if !s.Overlaps(c.overlaps) || s.Overlaps(c.misses) {
			t.Errorf("the series of %s should overlap %s, and not %s", c.version, c.overlaps, c.misses)
		}
	}
}
