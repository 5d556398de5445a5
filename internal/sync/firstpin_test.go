package sync

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"kpkg.dev/kpkg/internal/sync/fault"
)

func TestAPinCountsWhileTheRangeStartsAtIt(t *testing.T) {
	for _, row := range []struct {
		versions, pin string
		counts        bool
	}{
		{"^1.2.3", "1.2.3-4", true},
		{"^1.2.3", "1.2.3", true},
		{">=8.0.1 <8.4.0", "8.0.1-1", true},
		{"1.0.0-1 || ^1.0.0", "1.0.0-1", true},
		{"1.0.0-rc.1 || ^1.0.0", "1.0.0-rc.1-2", true},
		{"1", "1.2.3-4", false},
		{"^1.2.30", "1.2.3-4", false},
		{"^1.5.0", "1.2.3-4", false},
		{"^1.2.3", "", false},
		{"", "", false},
	} {
		release, counts := (&entry{versions: row.versions, pin: row.pin}).ownPin()
		if counts != row.counts || counts && release.FullVersion() != row.pin {
			t.Errorf("%q with the pin %q gave %s, %v", row.versions, row.pin, release.FullVersion(), counts)
		}
	}
}

func TestStoredExport(t *testing.T) {
	f, err := Read(Inputs{}, []string{"../../testdata/formats/v1/export.yaml"})
	if err != nil {
		t.Fatal(err)
	}
	var pins []string
	for _, e := range f.entries {
		release, _ := e.ownPin()
		pins = append(pins, release.Name+" "+release.Tag())
	}
	if want := []string{"caddy 2.11.2_r1", "app 1.0.0-rc.1"}; !slices.Equal(pins, want) {
		t.Errorf("the pins are %q, want %q", pins, want)
	}
}

func TestEveryBadEntryIsReported(t *testing.T) {
	path := filepath.Join(t.TempDir(), "packages.yaml")
	if err := os.WriteFile(path, []byte("packages:\n- {name: a, colour: red}\n- name: sound\n- name: b\n  secrets:\n    token: plain\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Read(Inputs{}, []string{path})
	faults, _ := errors.AsType[fault.EntryErrors](err)
	if len(faults) != 2 || faults[0].Position != (fault.Position{Name: "a", File: path, Line: 2}) || faults[1].Position != (fault.Position{Name: "b", File: path, Line: 6}) {
		t.Errorf("got %v, want faults of a on line 2 and of b on line 6", err)
	}
}
