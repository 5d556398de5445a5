package mirror

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/internal/mockregistry"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

var manyPlatforms = []string{"linux/amd64", "linux/arm64", "linux/arm/v6", "linux/arm/v7", "windows/amd64"}

// route is a machine that mirrors from a mock of Docker Hub to another registry.
type route struct {
	t         *testing.T
	hub, site *mockregistry.Registry
	client    *registry.Client
	// images is what the site's index would have.
	images   map[string]string
	warnings []string
}

func newRoute(t *testing.T, hub, site mockregistry.Quirks) *route {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	r := &route{t: t, hub: mockregistry.Start(hub), site: mockregistry.Start(site), client: registry.NewClient(registry.Options{CacheDir: t.TempDir()})}
	t.Cleanup(r.hub.Close)
	t.Cleanup(r.site.Close)
	return r
}

func (r *route) warn(text string) { r.warnings = append(r.warnings, text) }

func (r *route) collector(platforms string) *Collector {
	return &Collector{Client: r.client, Standins: map[string]string{"docker.io": r.hub.Host}, Platforms: expect.Must(ParsePlatforms(strings.Fields(platforms))), Warn: r.warn}
}

// collect bundles a package that has some images.
func (r *route) collect(platforms string, images ...string) (Bundle, error) {
	manifest := expect.Must(pkgformat.ParseManifest("f", []byte("{name: app, version: 1.0.0}")))
	artifact := expect.Must(registry.NewArtifact(pkgformat.Metadata{Manifest: manifest}, []pkgformat.Program{{Platform: pkgformat.PlatformWASM, Data: []byte("code")}}))
	pkg := expect.Must(r.client.Add(r.t.Context(), artifact, registry.Origin{}))
	pkg.Images = images
	c := r.collector(platforms)
	err := c.AddPackage(r.t.Context(), pkg)
	return c.Bundle, err
}

func (r *route) push(bundle Bundle) error {
	target := Target{Client: r.client, Address: registry.Scheme + r.site.Host + "/site", Images: r.images, Starting: func(string) {}, Warn: r.warn}
	images, err := target.Push(r.t.Context(), bundle)
	if err == nil {
		r.images = images
	}
	return err
}

func (r *route) mirror(platforms string, images ...string) {
	r.t.Helper()
	if err := r.push(expect.Must(r.collect(platforms, images...))); err != nil {
		r.t.Fatal(err)
	}
}

// copyOf returns the repository and the digest that a node would pull for an image.
func (r *route) copyOf(image string) (repository, sum string) {
	path, sum, _ := strings.Cut(r.images[image], "@")
	path, _, _ = strings.Cut(path, ":")
	return "site/" + path, sum
}

// serves wants the site's copy of an image to have these platforms, each with its attestation.
func (r *route) serves(image, want string) {
	r.t.Helper()
	data, exists := r.site.Manifest(r.copyOf(image))
	var index ocispec.Index
	if !exists || json.Unmarshal(data, &index) != nil {
		r.t.Fatalf("the copy of %s, %s, is %q", image, r.images[image], data)
	}
	var got []string
	for _, entry := range index.Manifests {
		got = append(got, platformOf(*entry.Platform).String())
	}
	if want := strings.ReplaceAll(want+" ", " ", " unknown/unknown "); strings.Join(got, " ")+" " != want {
		r.t.Errorf("the copy of %s has %q, want %q", image, got, want)
	}
}

func (r *route) warned(want ...string) {
	r.t.Helper()
	if !slices.EqualFunc(r.warnings, want, strings.Contains) {
		r.t.Errorf("the warnings are %q, want %q", r.warnings, want)
	}
	r.warnings = nil
}

func count(requests []mockregistry.Request, method, kind string) int {
	return len(slices.DeleteFunc(slices.Clone(requests), func(r mockregistry.Request) bool { return r.Method != method || r.Kind != kind }))
}

func TestPlatforms(t *testing.T) {
	for choice, want := range map[string]string{
		"":                       "linux/amd64 linux/arm64 linux/arm/v6 linux/arm/v7",
		"all":                    strings.Join(manyPlatforms, " "),
		"linux windows":          strings.Join(manyPlatforms, " "),
		"linux/arm":              "linux/arm/v6 linux/arm/v7",
		"linux/arm/v7":           "linux/arm/v7",
		"linux/arm64/v8":         "linux/arm64",
		"Linux/x86_64 windows":   "linux/amd64 windows/amd64",
		"linux/amd64 linux/mips": "linux/amd64",
	} {
		r := newRoute(t, mockregistry.Quirks{}, mockregistry.Quirks{})
		original := r.hub.AddImage("library/web", "1", manyPlatforms...)
		r.mirror(choice, "web:1")
		r.serves("web:1", want)
		if _, sum := r.copyOf("web:1"); (sum == original) != (want == strings.Join(manyPlatforms, " ")) {
			t.Errorf("%q: the digest is to change if, and only if, a platform is left out", choice)
		}
	}
	for _, text := range []string{"", "linux/", "/amd64", "a/b/c/d", "linux amd64"} {
		_, err := ParsePlatforms([]string{text})
		expect.Error(t, err, "is not a platform")
	}
}

func TestImageWithoutThePlatform(t *testing.T) {
	r := newRoute(t, mockregistry.Quirks{}, mockregistry.Quirks{})
	r.hub.AddImage("library/single", "1", "linux/amd64")
	r.hub.AddImage("library/windows", "1", "windows/amd64", "windows/arm64")
	_, err := r.collect("linux/arm64", "single:1")
	expect.Error(t, err, "single:1 has nothing for linux/arm64, but only for linux/amd64")
	_, err = r.collect("linux", "windows:1")
	expect.Error(t, err, "but only for windows/amd64, windows/arm64")
	r.mirror("linux/amd64 linux/arm64", "single:1")
	r.warned("single:1 has nothing for linux/arm64")
	r.mirror("", "windows:1")
	r.serves("windows:1", "windows/amd64 windows/arm64")
}

func TestPinnedImageKeepsItsDigest(t *testing.T) {
	r := newRoute(t, mockregistry.Quirks{}, mockregistry.Quirks{ImmutableTags: true})
	sum := r.hub.AddImage("library/web", "1", manyPlatforms...)
	for range 2 {
		r.mirror("linux/amd64", "web:1", "web:1@"+sum, "web@"+sum)
		r.warned("to keep the digest", "to keep the digest")
		r.serves("web:1", "linux/amd64")
		for _, pinned := range []string{"web:1@" + sum, "web@" + sum} {
			r.serves(pinned, strings.Join(manyPlatforms, " "))
			if _, got := r.copyOf(pinned); got != sum {
				t.Errorf("%s became %s", pinned, got)
			}
		}
	}
}

func TestFileKeepsOrNarrowsPlatforms(t *testing.T) {
	r := newRoute(t, mockregistry.Quirks{}, mockregistry.Quirks{})
	r.hub.AddImage("library/web", "1", manyPlatforms...)
	name := filepath.Join(t.TempDir(), "site.tar")
	if err := expect.Must(r.collect("linux/arm64 windows", "web:1")).WriteFile(t.Context(), name, func(string) {}); err != nil {
		t.Fatal(err)
	}
	r.hub.Close()
	file := expect.Must(os.Open(name))
	defer func() { _ = file.Close() }()
	for choice, want := range map[string]string{"": "linux/arm64 windows/amd64", "linux": "linux/arm64"} {
		expect.Must(file.Seek(0, io.SeekStart))
		c := r.collector(choice)
		if err := c.AddFile(t.Context(), file); err != nil {
			t.Fatal(err)
		}
		if err := r.push(c.Bundle); err != nil {
			t.Fatal(err)
		}
		r.serves("web:1", want)
	}
}

func TestEachManifestIsPulledOnce(t *testing.T) {
	r := newRoute(t, mockregistry.Quirks{}, mockregistry.Quirks{ImmutableTags: true})
	r.hub.AddImage("library/web", "1", manyPlatforms...)
	r.mirror("", "web:1")
	if got, want := count(r.hub.TakeRequests(), http.MethodGet, "manifests"), 1+2*4; got != want {
		t.Errorf("%d pulls, want %d: the index, and an image and an attestation for each Linux platform", got, want)
	}
	r.site.TakeRequests()
	r.mirror("", "web:1")
	pulls, writes := count(r.hub.TakeRequests(), http.MethodGet, "manifests"), count(r.site.TakeRequests(), http.MethodPut, "manifests")
	if pulls+writes > 0 {
		t.Errorf("a second run made %d pulls and %d writes", pulls, writes)
	}
}

func TestRunsAddUpUnderAPullLimit(t *testing.T) {
	r := newRoute(t, mockregistry.Quirks{PullLimit: 6}, mockregistry.Quirks{})
	r.hub.AddImage("library/web", "1", manyPlatforms...)
	write := func() error {
		return expect.Must(r.collect("", "web:1")).WriteFile(t.Context(), filepath.Join(t.TempDir(), "site.tar"), func(string) {})
	}
	expect.Error(t, write(), "You have reached your pull rate limit")
	r.hub.Expire()
	if err := write(); err != nil {
		t.Error(err)
	}
}

func TestMovedTag(t *testing.T) {
	for _, immutable := range []bool{false, true} {
		r := newRoute(t, mockregistry.Quirks{}, mockregistry.Quirks{ImmutableTags: immutable})
		old := r.hub.AddImage("library/web", "1", "linux/amd64", "linux/arm64")
		r.mirror("", "web:1")
		moved := r.hub.AddImage("library/web", "1", "linux/amd64", "linux/arm64")
		r.mirror("", "web:1")
		r.mirror("", "web:1")
		repository, sum := r.copyOf("web:1")
		if sum != moved {
			t.Errorf("the image is mapped to %s, want %s", sum, moved)
		}
		want := map[string]string{"1": moved, "pinned-" + old[7:39]: old, "pinned-" + moved[7:39]: moved}
		if immutable {
			want["1"] = old
			r.warned("won't move the tag 1")
		}
		r.warned()
		for tag, sum := range want {
			if data, _ := r.site.Manifest(repository, tag); digest.FromBytes(data).String() != sum {
				t.Errorf("immutable = %v: the tag %s doesn't name %s", immutable, tag, sum)
			}
		}
	}
}

func TestDeepPathsAreFlattened(t *testing.T) {
	r := newRoute(t, mockregistry.Quirks{}, mockregistry.Quirks{MaxDepth: 2})
	r.hub.AddImage("a/web", "1", "linux/amd64", "windows/amd64")
	r.hub.AddImage("b/web", "1", "linux/arm64", "windows/amd64")
	r.mirror("", "a/web:1", "b/web:1")
	r.warned("as with --flatten")
	r.mirror("", "a/web:1", "b/web:1")
	r.warned()
	r.serves("a/web:1", "linux/amd64")
	r.serves("b/web:1", "linux/arm64")
}

func TestLackOfPermissionDoesNotFlattenAMirror(t *testing.T) {
	r := newRoute(t, mockregistry.Quirks{}, mockregistry.Quirks{ReadOnly: "locked"})
	r.hub.AddImage("library/web", "1", "linux/amd64")
	r.hub.AddImage("library/locked", "1", "linux/amd64")
	r.mirror("", "web:1")
	expect.Error(t, r.push(expect.Must(r.collect("", "locked:1"))), "permission_denied: write_package")
	r.warned()
}
