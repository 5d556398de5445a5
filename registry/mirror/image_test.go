package mirror

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

func TestNestedPaths(t *testing.T) {
	sum := digest.FromString("image").String()
	for name, want := range map[string]string{
		"busybox":                      "images/docker.io/library/busybox:latest",
		"index.docker.io/team/app:1":   "images/docker.io/team/app:1",
		"Example.test:5000/a/b:v1":     "images/example.test-5000/a/b:v1",
		"example.test/app@" + sum:      "images/example.test/app",
		"example.test/app:2@" + sum:    "images/example.test/app:2",
		"example.test/../other:1":      "",
		"example.test/app@sha256:1234": "",
	} {
		got := ""
		if i, err := parseImage(name); err == nil {
			got = i.nestedPath() + i.tagSuffix()
		}
		if got != want {
			t.Errorf("%s goes to %q, want %q", name, got, want)
		}
	}
}

func TestFlatPathsNeverCollide(t *testing.T) {
	owners := map[string]string{}
	long := strings.Repeat("x", maxFlatNameLength-1)
	for _, name := range []string{
		"a.test/app", "b.test/app", "a.test:5000/app", "a.test-5000/app", "a.test/x/app", "a.test/x-app", "a.test/x_app", "a.test/x.app",
		"a.test/x/y-app", "a.test/x-y/app", "a.test/" + long + "--one", "a.test/" + long + "--two",
	} {
		path := expect.Must(parseImage(name)).flatPath()
		if strings.Contains(path, "/") || registry.ValidateAddress("oci://r.test/"+path) != nil || pkgformat.ValidateName(path) == nil {
			t.Errorf("%s goes to %s, which is deep, invalid or a package's name", name, path)
		}
		if owners[path] != "" {
			t.Errorf("%s and %s share %s", name, owners[path], path)
		}
		owners[path] = name
	}
	if short, full := expect.Must(parseImage("busybox:1")), expect.Must(parseImage("index.docker.io/library/busybox:2")); short.flatPath() != full.flatPath() {
		t.Errorf("one image goes to %s and %s", short.flatPath(), full.flatPath())
	}
}
