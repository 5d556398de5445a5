package main

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestWindowsGetsCopies(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.CopyFS(".", fstest.MapFS{"README.md": {}, outputDir: {Mode: fs.ModeDir}}); err != nil {
		t.Fatal(err)
	}
	r := release{version: "v1.2.3", plugins: []string{"kubectl-install"}, sums: map[string]string{}}
	if err := r.writeArchive(platform{"windows", "arm64"}, []entry{{name: "kpkg.exe", data: []byte("program")}}); err != nil {
		t.Fatal(err)
	}
	archive, err := zip.OpenReader("dist/kpkg_v1.2.3_windows_arm64.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = archive.Close() }()
	for _, name := range []string{"kpkg.exe", "kubectl-install.exe"} {
		if data, err := fs.ReadFile(archive, "kpkg_v1.2.3_windows_arm64/"+name); string(data) != "program" {
			t.Errorf("%s holds %q: %v", name, data, err)
		}
	}
}

func TestKrewVersions(t *testing.T) {
	for release, want := range map[string]string{
		"v1.2.3": "v1.2.3", "1.2.3": "v1.2.3", "v1.2.3-4-gabcdef0-dirty": "v1.2.3-4-gabcdef0-dirty",
		"0123456": "v0.0.0+0123456", "abcdef0-dirty": "v0.0.0+abcdef0-dirty",
	} {
		if plugin, err := newKrewPlugin(release, "https://example.com"); err != nil || plugin.Spec.Version != want {
			t.Errorf("%s gives %+v, %v; want %s", release, plugin, err, want)
		}
	}
}

func TestEarlierFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.CopyFS(outputDir, fstest.MapFS{"kpkg_old.zip": {}, "krew-kpkg_old.tar.gz": {}, checksumsFile: {}, "kpkg-image.tar": {}}); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ version, url, platforms, want string }{
		{"v1.0.0", "https://example.com", "linux", "PLATFORMS"},
		{"v1.0.0", "https://example.com", " ", "PLATFORMS"},
		{"release/1", "https://example.com", "host", "VERSION"},
		{"my_build", "https://example.com", "host", "VERSION"},
		{"v1.0.0", "example.com/kpkg", "host", "DIST_URL"},
	} {
		r := release{version: c.version, url: c.url}
		if err := r.make(c.platforms); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
	if _, err := os.Stat("dist/kpkg_old.zip"); err != nil {
		t.Errorf("a bad variable cost the earlier release: %v", err)
	}
	err := removeEarlier()
	if left, _ := os.ReadDir(outputDir); err != nil || len(left) != 1 || left[0].Name() != "kpkg-image.tar" {
		t.Errorf("%v is left, want only the image: %v", left, err)
	}
}

func TestNotices(t *testing.T) {
	root := t.TempDir()
	tree := fstest.MapFS{}
	for name, text := range map[string]string{
		"a/LICENSE": "shared terms", "a/NOTICE": "a's notice", "a/fork/License.txt": "fork's terms",
		"a/fork/used/license.go": "source code", "a/unused/LICENSE": "unused terms",
		"b/COPYING": "shared terms", "bare/NOTICE": "only a notice",
	} {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(root, tree); err != nil {
		t.Fatal(err)
	}
	pkg := func(module, dir string) goPackage {
		return goPackage{Root: filepath.Join(root, module), Dir: filepath.Join(root, module, dir), Module: &goModule{Path: module, Version: "v1"}}
	}
	got, err := notices([]goPackage{pkg("b", ""), pkg("a", "fork/used"), pkg("a", "")})
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{
		"a v1: LICENSE\nb v1: COPYING\n": 1, "shared terms": 1, "a's notice": 1, "fork's terms": 1, "source code": 0, "unused terms": 0,
	} {
		if n := bytes.Count(got, []byte(text)); n != want {
			t.Errorf("%q is there %d times, want %d:\n%s", text, n, want, got)
		}
	}
	if _, err := notices([]goPackage{pkg("bare", "")}); err == nil || !strings.Contains(err.Error(), "bare v1 has no licence") {
		t.Errorf("a module with no licence: %v", err)
	}
}
