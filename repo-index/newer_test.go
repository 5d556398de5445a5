package repoindex

import (
	"testing"

	"kpkg.dev/kpkg/pkgformat"
)

func TestListNewerSeesPastARegistrysNewestFew(t *testing.T) {
	var builds []Build
	for _, version := range []string{"8.4.2", "8.4.1", "8.4.0", "8.0.2", "8.0.1"} {
		builds = append(builds, Build{Manifest: pkgformat.Manifest{Version: version}})
	}
	builds[0].OneWay = []string{"8.4"}
	newer, err := ListNewer(builds[4].Manifest, func(versionRange string) ([]Build, error) {
		found, err := Select("db", builds, versionRange, false)
		return found[:min(len(found), 2)], err
	})
	if err != nil || len(newer.Within) != 2 || len(newer.OneWay) != 2 || len(newer.Majors) != 0 {
		t.Fatalf("got %+v, %v", newer, err)
	}
	if newer.Within[0].Version != "8.0.2" || newer.OneWay[0].Version != "8.4.2" {
		t.Errorf("got %+v", newer)
	}
}
