package lockfile

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestFormat1Lock(t *testing.T) {
	lock, err := Read("../../../testdata/formats/v1/packages.yaml", os.ReadFile, false)
	if err != nil {
		t.Fatal(err)
	}
	want := []Pin{
		{Name: "app", Version: "1.10.0", Release: 2, Request: "app@^1", Source: "oci://registry.example/team/app", Digest: "sha256:" + strings.Repeat("1", 64), Overlays: []string{"prod.yaml"}},
		{Name: "postgresql", Version: "17.10.0", Release: 1, Source: "base"},
	}
	if lock.ID != "5f0c6d1e9a3b7c24" || !reflect.DeepEqual(lock.Pins, want) {
		t.Errorf("the lock is %+v", lock)
	}
}

func TestLockIsSharedByOverlays(t *testing.T) {
	pin := func(request, version string) Pin {
		return Pin{Name: "app", Version: version, Release: 1, Request: request, Source: "base"}
	}
	var lock Lock
	for _, step := range []struct {
		why, overlay string
		needed       []Pin
		want         string
	}{
		{"the base file pins", "", []Pin{pin("app", "1.0.0")}, "1.0.0[]"},
		{"an overlay shares that", "a", []Pin{pin("app", "1.0.0")}, "1.0.0[]"},
		{"and adds its own", "a", []Pin{pin("app@2", "2.0.0")}, "1.0.0[] 2.0.0[a]"},
		{"which another shares", "b", []Pin{pin("app@2", "2.0.0")}, "1.0.0[] 2.0.0[a b]"},
		{"the base leaves theirs", "", []Pin{pin("app", "1.1.0")}, "1.1.0[] 2.0.0[a b]"},
		{"an upgrade is for all", "b", []Pin{pin("app@2", "2.1.0")}, "1.1.0[] 2.1.0[a b]"},
		{"one lets go", "a", nil, "1.1.0[] 2.1.0[b]"},
		{"and the last", "b", nil, "1.1.0[]"},
	} {
		lock.Update(step.needed, step.overlay)
		var pins []string
		for _, p := range lock.Pins {
			pins = append(pins, p.Version+fmt.Sprint(p.Overlays))
		}
		if slices.Sort(pins); strings.Join(pins, " ") != step.want {
			t.Fatalf("%s: the pins are %v, want %s", step.why, pins, step.want)
		}
	}
}

func FuzzLock(f *testing.F) {
	f.Add("format: 1\nid: 1e3\npackages:\n- {name: a, version: 1.10, release: 2, request: a@^1, source: base, overlays: [no]}\n- {name: a, version: x, source: ./a}")
	f.Fuzz(func(t *testing.T, text string) {
		lock, again := Lock{Format: currentFormat}, Lock{}
		if lock.decode([]byte(text)) != nil {
			return
		}
		if err := again.decode(lock.saved); err != nil || string(again.saved) != string(lock.saved) {
			t.Errorf("%s\nreads back as\n%s, %v", lock.saved, again.saved, err)
		}
	})
}
