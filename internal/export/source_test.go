package export

import (
	"testing"

	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
)

func TestRanges(t *testing.T) {
	for _, row := range []struct {
		version    string
		boundaries []string
		want       string
		refused    []string
	}{
		{"1.2.3", nil, "^1.2.3", []string{"1.2.2", "2.0.0", "1.3.0-rc.1"}},
		{"0.3.1", nil, "^0.3.1", []string{"0.4.0"}},
		{"0.0.3", nil, "^0.0.3", []string{"0.0.4"}},
		{"1.2.3+up4", nil, "^1.2.3+up4", nil},
		{"2.0.0-rc.1", nil, "2.0.0-rc.1 || ^2.0.0", []string{"2.1.0-beta", "3.0.0"}},
		{"8.0.40", []string{"8.4", "8.6", "7.5"}, ">=8.0.40 <8.4.0", []string{"8.4.0", "8.4.0-rc.1"}},
		{"8.4.1", []string{"8.4", "9.0"}, "^8.4.1", []string{"9.0.0"}},
		{"8.4.0-rc.1", []string{"8.4"}, "8.4.0-rc.1 || ^8.4.0", nil},
		{"0.3.1", []string{"0.3.5"}, ">=0.3.1 <0.3.5", nil},
		{"0.3.1", []string{"0.7"}, "^0.3.1", nil},
	} {
		got := rangeFrom(pkgformat.Manifest{Version: row.version}, []pkgformat.Manifest{{OneWay: row.boundaries}})
		if got != row.want {
			t.Errorf("%s with the boundaries %v has the range %q, want %q", row.version, row.boundaries, got, row.want)
		}
		for _, version := range append(row.refused, row.version) {
			_, err := repoindex.Select("app", []repoindex.Build{{Manifest: pkgformat.Manifest{Version: version}}}, got, false)
			if admitted := err == nil; admitted != (version == row.version) {
				t.Errorf("whether %q admits %s is %v", got, version, admitted)
			}
		}
	}
}
