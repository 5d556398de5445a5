package author

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func treeOf(t *testing.T, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		tree[name] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func scaffolded(t *testing.T, name string) string {
	t.Helper()
	dir := t.TempDir()
	if err := (Scaffold{Name: name}).Write(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestScaffoldCarriesTheCheckoutsSDK(t *testing.T) {
	for _, folder := range []string{"sdk", "hooks/protocol"} {
		want := treeOf(t, "../../"+folder)
		maps.DeleteFunc(want, func(name, _ string) bool {
			return strings.HasSuffix(name, "_test.go") || strings.Contains(name, "testdata/") || filepath.Base(name)[0] == '.'
		})
		if got := treeOf(t, filepath.Join(scaffolded(t, "app"), SDKFolder, folder)); len(got) == 0 || !maps.Equal(got, want) {
			t.Errorf("the copy of %s differs: it has %v", folder, slices.Sorted(maps.Keys(got)))
		}
	}
}

func TestScaffoldNameStaysText(t *testing.T) {
	for _, name := range []string{"null", "true", "no"} {
		if manifest, err := ReadManifest(scaffolded(t, name)); err != nil || manifest.Name != name {
			t.Errorf("%s is read as %q: %v", name, manifest.Name, err)
		}
	}
}

func TestUpdateSDK(t *testing.T) {
	dir := scaffolded(t, "app")
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, SDKFolder, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	write("notes.txt", "the author's")
	want := treeOf(t, dir)
	// As an older kpkg would have left it, but for one edit.
	write("sdk/run.go", "old")
	write("sdk/gone.go", "edited")
	write(sumsFile, checksum([]byte("old"))+"  sdk/run.go\n"+checksum([]byte("old"))+"  sdk/gone.go\n")
	before := treeOf(t, dir)
	if _, err := UpdateSDK(dir); err == nil || !strings.Contains(err.Error(), "sdk/gone.go has edits") || !maps.Equal(treeOf(t, dir), before) {
		t.Fatalf("an edit was not protected: %v", err)
	}
	write("sdk/gone.go", "old")
	if changed, err := UpdateSDK(dir); changed != 2 || err != nil || !maps.Equal(treeOf(t, dir), want) {
		t.Errorf("changed %d files, want 2 and a fresh SDK: %v", changed, err)
	}
}
