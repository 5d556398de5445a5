package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/internal/expect"
)

func TestParse(t *testing.T) {
	sum, commit := "sha256:"+strings.Repeat("a", 64), strings.Repeat("b", 40)
	for arg, want := range map[string][4]string{
		"git+https://h/t/r.git":                 {"https://h/t/r.git", "", "packages.yaml", "git+https://h/t/r.git"},
		"git+https://ann:pw@h/t/r/#v1":          {"https://h/t/r", "v1", "packages.yaml", "git+https://h/t/r#v1"},
		"git+https://token@h/r#:/a/./b.yaml":    {"https://h/r", "", "a/b.yaml", "git+https://h/r#:a/b.yaml"},
		"git+ssh://git@h:2222/r#rel/1:prod/":    {"ssh://git@h:2222/r", "rel/1", "prod/packages.yaml", "git+ssh://git@h:2222/r#rel/1:prod"},
		"git+git@h:t/r.git#main":                {"git@h:t/r.git", "main", "packages.yaml", "git+git@h:t/r.git#main"},
		"oci://h:5000/t/r":                      {"oci://h:5000/t/r", "latest", "packages.yaml", "oci://h:5000/t/r:latest"},
		"oci://h/r:v1#prod/p.yaml":              {"oci://h/r", "v1", "prod/p.yaml", "oci://h/r:v1#prod/p.yaml"},
		"oci://h/r:v1@" + sum + "#:prod/p.yaml": {"oci://h/r", sum, "prod/p.yaml", "oci://h/r:v1@" + sum + "#prod/p.yaml"},
		"oci://h/r@" + sum:                      {"oci://h/r", sum, "packages.yaml", "oci://h/r@" + sum},
		"git+https://h/r#@" + commit:            {"https://h/r", commit, "packages.yaml", "git+https://h/r#@" + commit},
	} {
		a, err := Parse(arg)
		if got := [4]string{a.URL, a.target(), a.File(), a.String()}; err != nil || got != want {
			t.Errorf("%s gives %q, %v", arg, got, err)
		}
		if again, isOrigin := ParseOrigin(a.Origin()); !isOrigin || again.String() != a.String() {
			t.Errorf("the origin %s gives %s", a.Origin(), again)
		}
	}
	for arg, want := range map[string]string{
		"https://ann:hunter2@h/r": "git+https://", "git@h:t/r.git": "git+ssh://", "git+https://ann:hunter2@h": "git+https://", "git+file:///srv/r": "name the file",
		"git+git://h/r": "doesn't fetch over git", "git+ssh://git:hunter2@h/r": "with a key", "git+https://h/r#a b": "not the name",
		"git+https://h/r#main:../x.yaml": "leads out", "oci://h": "HOST/NAME", "oci://ann:hunter2@h/r": "HOST/NAME",
	} {
		_, err := Parse(arg)
		expect.Error(t, err, want)
		if !IsAddress(arg) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s is taken for a path, or quoted in %q", arg, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"git+https://a:b@h/r#v1:a/b.yaml", "git+git@h:r#:x", "oci://h/r:v1#p"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		a, err := Parse(arg)
		if err == nil && !filepath.IsLocal(a.File()) {
			t.Errorf("%q names the file %q", arg, a.File())
		}
	})
}

func archiveOf(t *testing.T, headers ...tar.Header) *bytes.Buffer {
	var data bytes.Buffer
	compressed := gzip.NewWriter(&data)
	archive := tar.NewWriter(compressed)
	for _, header := range headers {
		if err := archive.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
		expect.Must(archive.Write(make([]byte, header.Size)))
	}
	if archive.Close() != nil || compressed.Close() != nil {
		t.Fatal("can't write the archive")
	}
	return &data
}

func TestAnArchiveWritesOnlyWithinItsTree(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"../escaped", filepath.Join(dir, "escaped"), "a/../../escaped"} {
		tree := expect.Must(newTreeWriter(filepath.Join(dir, "tree")))
		expect.Error(t, untar(archiveOf(t, tar.Header{Name: name, Size: 1}), tree), "outside its root")
	}
	tree := expect.Must(newTreeWriter(filepath.Join(dir, "tree")))
	through := archiveOf(t, tar.Header{Name: "out", Typeflag: tar.TypeSymlink, Linkname: dir}, tar.Header{Name: "out/escaped", Size: 1}, tar.Header{Name: "./.GIT/config", Size: 1})
	if untar(through, tree) != nil || tree.close() != nil {
		t.Fatal("the archive is refused")
	}
	for _, name := range []string{"escaped", "tree/.GIT/config"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			t.Errorf("%s was written", name)
		}
	}
}

func TestLimits(t *testing.T) {
	tree := expect.Must(newTreeWriter(t.TempDir()))
	tree.bytes = MaxBytes - 2
	if err := tree.file("fits", strings.NewReader("12")); err != nil {
		t.Errorf("a tree at the limit gives %v", err)
	}
	expect.Error(t, tree.file("more", strings.NewReader("3")), "past the limit")
	tree.bytes, tree.files = 0, MaxFiles
	expect.Error(t, tree.file("another", strings.NewReader("")), "past the limit")
}

func TestPruneKeepsWhatMayBeInUse(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	for _, minutes := range []int{0, 1, 2, 3, 30, 400} {
		path := filepath.Join(dir, strconv.Itoa(minutes))
		write(t, path, "")
		if err := os.Chtimes(path, now, now.Add(-time.Duration(minutes)*time.Minute)); err != nil {
			t.Fatal(err)
		}
	}
	prune(dir, now)
	var left string
	for _, entry := range expect.Must(os.ReadDir(dir)) {
		left += entry.Name() + " "
	}
	if left != "0 1 2 3 " {
		t.Errorf("left are %s", left)
	}
}
