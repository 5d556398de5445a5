package sync

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/sync/lockfile"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

func buildOf(version string, release int, repository string) repoindex.Build {
	return repoindex.Build{Manifest: pkgformat.Manifest{Name: "db", Version: version, Release: release}, Origin: registry.Origin{Repository: repository}}
}

func TestOnlyTheEntryCrossesAMajor(t *testing.T) {
	for _, c := range []struct {
		entry, running, target string
		allowed                bool
	}{
		{`package: db`, "16.4.0", "16.9.0", true},
		{`package: db`, "16.4.0", "17.0.0", false},
		{`package: db`, "17.0.0", "16.4.0", false},
		{`version: "*"`, "16.4.0", "17.0.0", false},
		{`version: ">=15"`, "16.4.0", "17.0.0", false},
		{`version: ">16.4.0"`, "16.4.0", "17.0.0", false},
		{`version: "16.2.1 || 17"`, "16.4.0", "17.0.0", false},
		{`version: ">16.2.1 <16.3 || 17"`, "16.4.0", "17.0.0", false},
		{`version: "<=17.1"`, "17.5.0", "16.4.0", false},
		{`version: "17"`, "16.4.0", "17.0.0", true},
		{`version: ">16"`, "16.4.0", "17.0.0", true},
		{`version: ">=17.0.0-0"`, "16.4.0", "17.0.0", true},
		{`version: 17.0.0-1`, "16.4.0", "17.0.0", true},
		{`version: "<17"`, "17.0.0", "16.4.0", true},
		{`package: "oci://h/p/db@sha256:` + strings.Repeat("1", 64) + `"`, "16.4.0", "17.0.0", true},
		{`package: ./db`, "16.4.0", "17.0.0", false},
		{`package: ./db.kpkg`, "16.4.0", "17.0.0", false},
		{`package: ./db, version: "17"`, "16.4.0", "17.0.0", true},
		{`package: ./db-17.0.0.kpkg`, "16.4.0", "17.0.0", true},
	} {
		f, err := readTexts(t, "packages: [{name: db, "+c.entry+"}]")
		if err != nil {
			t.Fatal(err)
		}
		if err := f.entries[0].checkMove(buildOf(c.target, 1, ""), pkgformat.Manifest{Version: c.running}, nil); (err == nil) != c.allowed {
			t.Errorf("{%s} from %s to %s: got %v, want allowed = %v", c.entry, c.running, c.target, err, c.allowed)
		}
	}
}

func TestPreferredBuild(t *testing.T) {
	const base = repoindex.Base
	builds := []repoindex.Build{buildOf("17.1.0", 2, base), buildOf("16.9.0", 2, base), buildOf("16.4.0", 2, base)}
	runs := func(version string) []state.Release {
		return []state.Release{{Package: "db", Version: version, Release: 1, Origin: registry.Origin{Repository: base}}}
	}
	pin := func(version string, release int, source string) []lockfile.Pin {
		return []lockfile.Pin{{Name: "db", Version: version, Release: release, Source: source}}
	}
	for _, c := range []struct {
		why     string
		pins    []lockfile.Pin
		running []state.Release
		pinned  []string
		want    string
	}{
		{"nothing is known", nil, nil, nil, "17.1.0-2"},
		{"the running version has a new release", nil, runs("16.4.0"), nil, "16.4.0-2"},
		{"the running version is gone", nil, runs("16.1.0"), nil, "16.9.0-2"},
		{"an upgrade", nil, nil, []string{"16.4.0"}, "16.9.0-2"},
		{"a base pin of an earlier release", pin("16.4.0", 1, base), nil, nil, "16.4.0-2"},
		{"a base pin of a later release", pin("16.4.0", 3, base), nil, nil, ""},
		{"a base pin of another version", pin("16.3.0", 1, base), nil, nil, ""},
		{"another source's earlier release", pin("16.4.0", 1, "oci://h/p/db"), nil, nil, ""},
	} {
		got := ""
		ordered, err := (&chooser{Job: &Job{Lock: &lockfile.Lock{}}}).prefer(builds, c.pins, c.running, c.pinned)
		if err == nil {
			got = ordered[0].FullVersion()
		}
		if got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.why, got, err, c.want)
		}
	}
}

func oneWayBuild(version string) repoindex.Build {
	build := buildOf(version, 1, "team")
	build.OneWay = []string{"8.4"}
	return build
}

func TestOnlyTheEntryCrossesABoundary(t *testing.T) {
	for _, c := range []struct{ entry, running, target, want string }{
		{`package: db`, "8.4.0", "8.5.0", ""},
		{`package: db`, "8.0.1", "8.4.0", "write `version: \">=8.0.0 <8.4.0\"` to stay, or `version: \">=8.4.0 <9.0.0\"` to move"},
		{`version: "8"`, "8.0.1", "8.4.0", "across the one-way boundary at 8.4"},
		{`version: ">=8.1"`, "8.0.1", "8.4.0", "across the one-way boundary at 8.4"},
		{`version: "8.4"`, "8.0.1", "8.4.0", ""},
		{`version: ">=8.4"`, "8.0.1", "9.0.0", "another major version"},
		{`version: "8"`, "8.4.0", "8.0.1", "it can't go back"},
	} {
		f, err := readTexts(t, "packages: [{name: db, "+c.entry+"}]")
		if err != nil {
			t.Fatal(err)
		}
		err = f.entries[0].checkMove(oneWayBuild(c.target), pkgformat.Manifest{Version: c.running}, nil)
		if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("{%s} from %s to %s: got %v, want %q", c.entry, c.running, c.target, err, c.want)
		}
	}
}

func TestLockKeepsToASeries(t *testing.T) {
	builds := []repoindex.Build{oneWayBuild("8.4.0"), buildOf("8.0.2", 1, "team"), buildOf("8.0.1", 1, "team")}
	c := &chooser{Job: &Job{Lock: &lockfile.Lock{}}}
	if ordered, err := c.prefer(builds, nil, nil, []string{"8.0.1"}); err != nil || ordered[0].Version != "8.0.2" {
		t.Errorf("an upgrade of the lock takes %v, %v", ordered, err)
	}
	pins := []lockfile.Pin{pinOf(builds[0], nil), pinOf(builds[1], nil)}
	if ordered, err := c.prefer(builds, pins, []state.Release{{Package: "db", Version: "8.0.1"}}, nil); err != nil || ordered[0].Version != "8.0.2" {
		t.Errorf("of two pins, it takes %v, %v", ordered, err)
	}
	var chosen choices
	c.pin(&chosen, builds[0], builds, nil)
	c.pin(&chosen, builds[1], builds, nil)
	if old := pinOf(builds[2], nil); chosen.pins[0].Replaces(old) || !chosen.pins[1].Replaces(old) {
		t.Error("only a pin of its own series replaces another cluster's")
	}
}
