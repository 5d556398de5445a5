package repoindex

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/mockregistry"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/registry/cosign"
)

// machine starts commands that share a configuration, and a base repository with caddy 1.0.0.
type machine struct {
	t        *testing.T
	home     string
	warnings []string
}

func (m *machine) command(fromFile ...Repository) *Catalog {
	catalog := catalogOf(m.home, artifact("1.0.0", 1))
	catalog.options.Warn = func(text string) { m.warnings = append(m.warnings, text) }
	m.t.Cleanup(catalog.Close)
	for _, r := range fromFile {
		if err := catalog.Use(r); err != nil {
			m.t.Fatal(err)
		}
	}
	return catalog
}

func (m *machine) sync(fromFile Repository) { must(m.command(fromFile).Remember(m.t.Context())) }

func TestRememberedRepositoryServesOnlyItsInstances(t *testing.T) {
	server := mockregistry.Start(mockregistry.Quirks{})
	defer server.Close()
	ctx, m, key := t.Context(), &machine{t: t, home: t.TempDir()}, must(cosign.GenerateKey())
	team := Repository{Name: "team", Address: registry.Scheme + server.Host + "/team", Priority: 10, Key: string(key.Public().PEM())}
	must(m.command().Publish(ctx, artifact("1.5.0", 1), team.Address, PublishOptions{Key: &key}))
	unsigned := must(registry.NewClient(registry.Options{CacheDir: t.TempDir()}).Push(ctx, artifact("1.6.0", 1), team.Address))
	origin := registry.Origin{Repository: "any-name", Reference: team.Address + "/caddy"}

	expect(t, "kpkg repo trust")(m.command().FindAt(ctx, origin, "caddy", ""))
	m.sync(team)
	catalog := m.command()
	expect(t, "1.5.0-1")(catalog.FindAt(ctx, origin, "caddy", ""))
	// For all its priority, it hides no name, even in a command that has used it.
	expect(t, "1.0.0-1")(catalog.Find(ctx, must(ParseSpec("caddy"))))
	expect(t, "there is no repository")(catalog.Find(ctx, must(ParseSpec("team/caddy"))))

	// Neither a record nor a later file lifts the signature check, or changes the key.
	lax, rekeyed := team, team
	lax.Key, lax.AllowUnsigned = "", true
	rekeyed.Key = string(must(cosign.GenerateKey()).Public().PEM())
	m.sync(lax)
	m.sync(rekeyed)
	if len(m.warnings) != 1 || !strings.Contains(m.warnings[0], "kpkg repo remove team") {
		t.Errorf("another key gave the warnings %q", m.warnings)
	}
	for _, catalog := range []*Catalog{m.command(), m.command(lax)} {
		for _, forged := range []registry.Origin{origin, {Reference: origin.Reference}} {
			expect(t, "can't trust caddy 1.6.0-1")(catalog.Reopen(ctx, forged, "caddy", "1.6.0", unsigned.Digest))
		}
		expect(t, "1.5.0-1")(catalog.FindAt(ctx, origin, "caddy", ""))
	}

	if err := m.command().Remove(ctx, "team"); err != nil {
		t.Fatal(err)
	}
	expect(t, "this machine doesn't have")(m.command().FindAt(ctx, origin, "caddy", ""))
	// One that was remembered without a key gains one.
	m.sync(lax)
	m.sync(team)
	if got := must(m.command().RepositoryOf(origin)); got.Key != team.Key {
		t.Errorf("the repository is %+v, without the later file's key", got)
	}
}

func TestRememberedRepositoriesOfOneName(t *testing.T) {
	m := &machine{t: t, home: t.TempDir()}
	for _, address := range []string{"oci://registry.example.com/a", "oci://registry.example.com/b"} {
		m.sync(Repository{Name: "team", Address: address, AllowUnsigned: true})
	}
	for path, want := range map[string]string{"a": "team", "b": "team-2"} {
		got := must(m.command().RepositoryOf(registry.Origin{Repository: "team", Reference: "oci://registry.example.com/" + path + "/app"}))
		if got.Name != want {
			t.Errorf("the repository at %s is called %s, want %s", path, got.Name, want)
		}
	}
}

func TestStoredRememberedRepositories(t *testing.T) {
	catalog := NewCatalog(nil, Options{ConfigDir: "../testdata/formats/v1", CacheDir: t.TempDir()})
	defer catalog.Close()
	r := must(catalog.RepositoryOf(registry.Origin{Repository: "shop", Reference: "oci://registry.example.com/shop/app"}))
	if !r.remembered || r.Signer() == "" {
		t.Errorf("got %+v, want a remembered repository with a key", r)
	}
}
