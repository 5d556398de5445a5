package export

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSaveReplacesOnlyWhenAskedAndSaysWhat(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	write := func(name, text string) {
		noError(t, os.MkdirAll(filepath.Dir(at(name)), 0o700))
		noError(t, os.WriteFile(at(name), []byte(text), 0o600))
	}
	write("packages.yaml", "packages: [{name: old, files: {site: ./old-site}}, {name: web, files: {site: ./web-site}}]")
	write("packages.lock", "stale")
	write("old-site/index.html", "old")
	write("web-site/gone/page.html", "stale")
	write("web-site/.env", "mine")
	noError(t, os.Symlink(outside, at("web-site/css")))
	x := &File{folders: []folder{{"web-site", map[string][]byte{"css/main.css": []byte("new")}}}}

	done, err := x.Save(at("packages.yaml"), false)
	if !errors.Is(err, ErrExists) || len(done) > 0 || string(must(os.ReadFile(at("packages.lock")))) != "stale" {
		t.Fatalf("unasked, it did %q and gave %v", done, err)
	}
	said := strings.Join(must(x.Save(at("packages.yaml"), true)), "\n")
	for _, want := range []string{"doesn't have: css, gone/page.html\n", "Left " + at("old-site") + ","} {
		if !strings.Contains(said, want) {
			t.Errorf("%q lacks %q", said, want)
		}
	}
	for name, want := range map[string]string{"web-site/css/main.css": "new", "web-site/.env": "mine", "old-site/index.html": "old", "web-site/gone/page.html": "", "packages.lock": ""} {
		if got, _ := os.ReadFile(at(name)); string(got) != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}

	noError(t, os.RemoveAll(at("web-site")))
	noError(t, os.Symlink(outside, at("web-site")))
	if _, err := x.Save(at("packages.yaml"), true); err == nil {
		t.Error("a link was taken for the folder")
	}
	if _, err := (folder{files: map[string][]byte{"../up": nil}}).save(filepath.Join(outside, "in")); err == nil {
		t.Error("a name led out of its folder")
	}
	if entries := must(os.ReadDir(outside)); len(entries) != 1 {
		t.Errorf("outside, there is %v", entries)
	}
}
