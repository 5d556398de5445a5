package repoindex

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/repo-index/indexfile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func artifact(version string, release int) *registry.Artifact {
	manifest := must(pkgformat.ParseManifest("f", fmt.Appendf(nil, "{name: caddy, version: %s, release: %d}", version, release)))
	return must(registry.NewArtifact(pkgformat.Metadata{Manifest: manifest}, []pkgformat.Program{{Platform: pkgformat.PlatformWASM, Data: []byte(version)}}))
}

func catalogOf(cacheDir string, artifacts ...*registry.Artifact) *Catalog {
	files := fstest.MapFS{}
	var entries []indexfile.Entry
	for _, a := range artifacts {
		entries = append(entries, indexfile.Entry{Manifest: a.Manifest, Digest: a.Digest})
		for name, data := range a.Blobs() {
			files[name] = &fstest.MapFile{Data: data}
		}
	}
	files[indexfile.Name] = &fstest.MapFile{Data: must(indexfile.Encode(entries))}
	catalog := NewCatalog(registry.NewClient(registry.Options{CacheDir: cacheDir}), Options{ConfigDir: cacheDir, CacheDir: cacheDir})
	catalog.base = func() (fs.FS, error) { return files, nil }
	return catalog
}

// expect checks the version that was found or, for a longer want, the error.
func expect(t *testing.T, want string) func(*registry.Package, error) {
	return func(pkg *registry.Package, err error) {
		t.Helper()
		if err != nil && (!strings.Contains(want, " ") || !strings.Contains(err.Error(), want)) {
			t.Errorf("got error %v, want %s", err, want)
		} else if err == nil && pkg.FullVersion() != want {
			t.Errorf("got %s, want %s", pkg.FullVersion(), want)
		}
	}
}

func TestFind(t *testing.T) {
	catalog := catalogOf(t.TempDir(), artifact("1.9.0", 1), artifact("1.10.0", 2), artifact("1.10.0", 10), artifact("2.0.0", 1), artifact("3.0.0-rc.1", 1))
	for arg, want := range map[string]string{
		"caddy":            "2.0.0-1",
		"caddy@1":          "1.10.0-10",
		"caddy@<1.10":      "1.9.0-1",
		"caddy@1.10.0-2":   "1.10.0-2",
		"caddy@3.0.0-rc.1": "3.0.0-rc.1-1",
		"caddy@^4":         "no such version: caddy@^4; choose from 3.0.0-rc.1-1, 2.0.0-1, 1.10.0-10,",
		"cady":             `no such package: cady; did you mean "caddy"?`,
		"nginx":            "the base repository has caddy; name any other as oci://HOST/PATH/nginx",
	} {
		expect(t, want)(catalog.Find(t.Context(), must(ParseSpec(arg))))
	}
}

func TestReopen(t *testing.T) {
	ctx, base, cache := t.Context(), registry.Origin{Repository: Base}, t.TempDir()
	old, newer, next := artifact("1.0.0", 1), artifact("1.1.0", 1), artifact("2.0.0", 1)
	expect(t, "1.0.0-1")(catalogOf(t.TempDir(), old, newer).Reopen(ctx, base, "caddy", "1.0.0", old.Digest))
	expect(t, "1.1.0-1")(catalogOf(t.TempDir(), newer, next).Reopen(ctx, base, "caddy", "1.0.0", old.Digest))
	expect(t, "no such version")(catalogOf(t.TempDir(), next).Reopen(ctx, base, "caddy", "1.0.0", old.Digest))

	must(must(catalogOf(cache, old).FindAt(ctx, base, "caddy", "")).Program(ctx))
	expect(t, "1.0.0-1")(catalogOf(cache, newer).Reopen(ctx, base, "caddy", "1.0.0", old.Digest))
	expect(t, "1.0.0-2")(catalogOf(cache, artifact("1.0.0", 2), newer).Reopen(ctx, base, "caddy", "1.0.0", old.Digest))
	expect(t, "holds the package caddy, not other")(catalogOf(cache).Reopen(ctx, base, "other", "1.0.0", old.Digest))
}

func TestAnInstanceStaysWithItsOrigin(t *testing.T) {
	ctx, dir, catalog := t.Context(), t.TempDir(), catalogOf(t.TempDir(), artifact("1.5.0", 1))
	file := registry.Origin{Reference: filepath.Join(dir, "caddy.kpkg")}
	expect(t, "there is no file")(catalog.FindAt(ctx, file, "caddy", "1"))
	if err := artifact("1.0.0", 1).WriteFile(file.Reference); err != nil {
		t.Fatal(err)
	}
	expect(t, "1.0.0-1")(catalog.FindAt(ctx, file, "caddy", "1"))
	expect(t, "no such version")(catalog.FindAt(ctx, file, "caddy", "1.5"))
	expect(t, "which this kpkg doesn't have")(catalog.FindAt(ctx, registry.Origin{Repository: "team"}, "caddy", ""))
	if _, err := catalog.FindAt(ctx, registry.Origin{Reference: dir}, "caddy", ""); !errors.Is(err, ErrSourceOrigin) {
		t.Errorf("got %v", err)
	}
}

func TestIndex(t *testing.T) {
	a := artifact("1.0.0", 1)
	if _, err := indexfile.Encode([]indexfile.Entry{{Manifest: a.Manifest, Digest: a.Digest}, {Manifest: a.Manifest, Digest: a.Digest}}); err == nil {
		t.Error("one version was listed twice")
	}
	if _, err := indexfile.Parse([]byte(`{"packages":{},"format":3}`)); !errors.Is(err, pkgformat.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
	if _, err := indexfile.Parse([]byte(`{"format":1,"packages":[{"name":"a","digest":"../x"}]}`)); err == nil {
		t.Error("a bad digest was accepted")
	}
}

func TestParseSpec(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("caddy", 0o755); err != nil {
		t.Fatal(err)
	}
	sum := artifact("1.0.0", 1).Digest
	for arg, want := range map[string]Spec{
		"caddy":                       {SpecName, "caddy", ""},
		"caddy@>=1 <2":                {SpecName, "caddy", ">=1 <2"},
		"oci://r.test:5000/a/b@^1":    {SpecOCI, "oci://r.test:5000/a/b", "^1"},
		"oci://r.test/a/":             {SpecOCI, "oci://r.test/a", ""},
		"oci://r.test/a@" + sum:       {SpecOCI, "oci://r.test/a", sum},
		"team/app@^2":                 {SpecChart, "team/app", "^2"},
		"https://r.test/charts/app@1": {SpecChart, "https://r.test/charts/app", "1"},
		"app-1.0.0.tgz":               {SpecFile, must(filepath.Abs("app-1.0.0.tgz")), ""},
		"a@1.kpkg":                    {SpecFile, must(filepath.Abs("a@1.kpkg")), ""},
		"caddy/":                      {SpecSource, must(filepath.Abs("caddy")), ""},
		".":                           {SpecSource, must(os.Getwd()), ""},
	} {
		if got, err := ParseSpec(arg); err != nil || got != want {
			t.Errorf("%s: got %#v, %v", arg, got, err)
		}
	}
	for arg, want := range map[string]string{
		"":                        "can't be empty",
		"caddy@":                  "not a version range",
		"caddy:2":                 `"caddy@2"`,
		"oci://r.test":            "oci://HOST/PATH/NAME",
		"oci://r.test/a:1.0":      "oci://r.test/a@VERSION",
		"oci://me:pw@r.test/a":    "can't hold a user name or password",
		"oci://r.test/a@sha256:1": "not a digest",
		"ftp://r.test/a":          "starts with oci://",
		"https://r.test":          "names no chart",
		"r.test/team/a":           "write oci://r.test/team/a",
	} {
		if _, err := ParseSpec(arg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", arg, err, want)
		}
	}
}

func FuzzParseSpec(f *testing.F) {
	for _, arg := range []string{"a@^1", "oci://r.test/a/b@1.x", "oci://", "oci:///@", "./a"} {
		f.Add(arg)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		if spec, err := ParseSpec(arg); err == nil {
			if again, err := ParseSpec(spec.String()); err != nil || again != spec {
				t.Errorf("%#v reads back as %#v, %v", spec, again, err)
			}
		}
	})
}

func TestStandInIsOfTheSameSeries(t *testing.T) {
	manifest := must(pkgformat.ParseManifest("f", []byte("{name: caddy, version: 1.4.0, oneWay: [1.4]}")))
	oneWay := must(registry.NewArtifact(pkgformat.Metadata{Manifest: manifest}, []pkgformat.Program{{Platform: pkgformat.PlatformWASM, Data: []byte("1.4")}}))
	catalog := catalogOf(t.TempDir(), artifact("1.2.0", 1), oneWay, artifact("1.5.0", 1))
	for lost, want := range map[string]string{"1.0.0": "1.2.0-1", "1.4.1": "1.5.0-1"} {
		expect(t, want)(catalog.Reopen(t.Context(), registry.Origin{Repository: Base}, "caddy", lost, artifact(lost, 1).Digest))
	}
}

func TestKeywordsSuggestAndNeverChoose(t *testing.T) {
	var artifacts []*registry.Artifact
	for _, yaml := range []string{
		"{name: valkey, version: 1.0.0, summary: Key-value store, keywords: [redis, cache]}",
		"{name: cache, version: 2.0.0}",
		"{name: redis-tools, version: 1.0.0}",
		"{name: caddy, version: 1.0.0, keywords: [httpd]}",
		"{name: caddy, version: 2.0.0, keywords: [nginx]}",
		"{name: traefik, version: 1.0.0, keywords: [nginx, ingress-nginx]}",
	} {
		metadata := pkgformat.Metadata{Manifest: must(pkgformat.ParseManifest("f", []byte(yaml)))}
		artifacts = append(artifacts, must(registry.NewArtifact(metadata, []pkgformat.Program{{Platform: pkgformat.PlatformWASM, Data: []byte(yaml)}})))
	}
	catalog := catalogOf(t.TempDir(), artifacts...)
	for arg, want := range map[string]string{
		"redis":   "no such package: redis\nYou may want:\n  valkey: Key-value store",
		"redis@7": "You may want:\n  valkey",
		"nginx":   "You may want:\n  caddy\n  traefik",
		"httpd":   "the base repository has",
		"cache":   "2.0.0-1",
	} {
		expect(t, want)(catalog.Find(t.Context(), must(ParseSpec(arg))))
	}
	for text, want := range map[string]string{"Redis": "valkey redis-tools", "cache": "cache valkey", "ingress nginx": "traefik"} {
		var names []string
		for _, listing := range must(catalog.Search(t.Context(), text)) {
			names = append(names, listing.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("a search for %q found %q, want %q", text, got, want)
		}
	}
}
