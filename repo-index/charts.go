package repoindex

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/charts/classic"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/repo-index/indexcopy"
	"kpkg.dev/kpkg/repo-index/indexfile"
)

const (
	// chartIndexCopy names the copy of a classic repository's index, which has no editions.
	chartIndexCopy = "index"
	// bundleSuffix follows the URL of an archive for its signature, as `cosign sign-blob --bundle` writes that.
	bundleSuffix   = ".sigstore.json"
	maxBundleBytes = 1 << 20
)

// isClassic reports whether the repository serves charts over HTTP.
func (r Repository) isClassic() bool { return registry.Origin{Reference: r.Address}.OnWeb() }

func isArchiveURL(origin registry.Origin) bool {
	return origin.OnWeb() && strings.HasSuffix(origin.Reference, ".tgz")
}

// withHelms adds the repositories of the user's Helm, but for those whose names are taken.
func (c *Catalog) withHelms(own []Repository) []Repository {
	known, err := classic.HelmRepositories()
	if err != nil {
		c.warn(err.Error())
	}
	for _, r := range known {
		// A file names a repository, and leaves its login to the machine.
		for i, other := range own {
			if other.Address == r.Address && other.Access == (classic.Access{}) {
				own[i].Access = r.Access
			}
		}
		if !slices.ContainsFunc(own, func(other Repository) bool { return other.Name == r.Name && !other.remembered }) {
			own = append(own, Repository{Name: r.Name, Address: r.Address, Priority: DefaultPriority, AllowUnsigned: true, Charts: true, Access: r.Access, borrowed: true, helms: true})
		}
	}
	return own
}

// unlisted returns the source for a classic repository that is named only by its URL.
func (c *Catalog) unlisted(address string) *source {
	s, _ := c.byURL.LoadOrStore(address, &source{Repository: Repository{Name: address, Address: address, AllowUnsigned: true, Charts: true, borrowed: true}, catalog: c})
	return s.(*source)
}

func (s *source) classicClient() (*classic.Client, error) {
	return classic.NewClient(s.Address, s.Access, s.catalog.options.CAFiles)
}

// refreshCharts brings the copy of a classic repository's index up to date. The caller holds s.mu.
func (s *source) refreshCharts(ctx context.Context) error {
	client, err := s.classicClient()
	if err != nil {
		return err
	}
	var known classic.Stamp
	if s.table != nil {
		known = s.table.Stamp
	}
	found, stamp, changed, err := client.Index(ctx, known)
	if err != nil {
		return err
	}
	s.checked = time.Now()
	if !changed {
		_ = os.Chtimes(s.path(), s.checked, s.checked) // at worst, the server is asked again sooner
		return nil
	}
	content := &indexcopy.Content{Stamp: stamp}
	type chart struct{ name, version string }
	listed := map[chart]bool{}
	for _, entry := range found {
		if listed[chart{entry.Name, entry.Version}] {
			continue
		}
		listed[chart{entry.Name, entry.Version}] = true
		text, err := json.Marshal(indexfile.Entry{Manifest: entry.Manifest, Digest: entry.Digest, URL: entry.URL})
		if err == nil {
			err = content.Add(entry.Manifest, text)
		}
		if err != nil {
			return err
		}
	}
	return s.replace(content)
}

// chartsNamed is [Catalog.Named] for a [SpecChart].
func (c *Catalog) chartsNamed(ctx context.Context, spec Spec, prereleases bool) ([]Build, error) {
	origin := registry.Origin{Reference: spec.Location}
	if isArchiveURL(origin) {
		builds, err := c.listAt(ctx, origin, "", spec.Range)
		if err != nil {
			return nil, err
		}
		return Select(spec.Location, builds, spec.Range, true)
	}
	place, name := path.Split(spec.Location)
	s, err := c.sourceOf(origin)
	if !origin.OnWeb() {
		s, err = c.repositoryIn(spec.Location, strings.TrimSuffix(place, "/"))
	}
	if err != nil {
		return nil, err
	}
	name = pkgformat.NameFrom(name)
	builds, err := c.BuildsAt(ctx, s.origin(name), name, spec.Range)
	if errors.Is(err, errNotListed) {
		return nil, s.lacks(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	return Select(spec.Location, builds, spec.Range, prereleases)
}

// repositoryIn returns the repository that REPO/NAME names. That may as well be a mistyped path, or an address with no scheme.
func (c *Catalog) repositoryIn(location, name string) (*source, error) {
	s, err := c.named(name)
	if !errors.Is(err, errNoRepository) {
		return s, err
	}
	if strings.ContainsAny(name, ".:") {
		return nil, fmt.Errorf("there is no file or folder %s: for a package in a registry, write %s%[1]s", location, registry.Scheme)
	}
	return nil, fmt.Errorf("there is no folder %s, and %w\nAdd it with `kpkg repo add %s URL`", location, err, name)
}

// openChart opens a chart on the web. The digest may be empty. As in a registry, being in the cache earns a chart nothing.
func (c *Catalog) openChart(ctx context.Context, origin registry.Origin, name, version, digest string) (*registry.Package, error) {
	s, err := c.sourceOf(origin)
	if err != nil {
		return nil, err
	}
	location := func() (string, error) { return s.locate(ctx, origin, name, version) }
	pkg, err := c.client.Cached(ctx, digest)
	if err != nil {
		pkg, err = s.download(ctx, origin, location)
	}
	if err != nil {
		return nil, err
	}
	if digest != "" && pkg.Digest != digest {
		return nil, fmt.Errorf("%s %s should have the digest %.19s, and %s now serves %.19s: ask its publisher why", name, version, digest, s.Name, pkg.Digest)
	}
	pkg.Origin = origin
	if err := s.verifyChart(ctx, pkg, location); err != nil {
		return nil, fmt.Errorf("can't trust %s %s of the repository %s: %w", pkg.Name, pkg.Version, s.Name, err)
	}
	return pkg, nil
}

// locate returns the URL of a chart's archive.
func (s *source) locate(ctx context.Context, origin registry.Origin, name, version string) (string, error) {
	if isArchiveURL(origin) {
		return origin.Reference, nil
	}
	for _, maxAge := range []time.Duration{anyAge, current} {
		t, err := s.index(ctx, maxAge)
		if err != nil {
			return "", err
		}
		entries, _ := indexfile.EntriesIn(t, name) // a damaged copy has none
		if i := slices.IndexFunc(entries, func(e indexfile.Entry) bool { return e.Version == version }); i >= 0 {
			return entries[i].URL, nil
		}
	}
	return "", fmt.Errorf("%w: %s no longer has %s %s", registry.ErrNoVersion, s.Name, name, version)
}

func (s *source) download(ctx context.Context, origin registry.Origin, locate func() (string, error)) (*registry.Package, error) {
	location, err := locate()
	if err != nil {
		return nil, err
	}
	var archive []byte
	if strings.HasPrefix(location, registry.Scheme) {
		archive, err = s.pullArchive(ctx, location)
	} else {
		archive, err = s.get(ctx, location, pkgformat.MaxChartBytes)
	}
	if err != nil {
		return nil, err
	}
	return s.catalog.client.AddChart(archive, origin)
}

func (s *source) get(ctx context.Context, location string, limit int) ([]byte, error) {
	client, err := s.classicClient()
	if err != nil {
		return nil, err
	}
	return client.Download(ctx, location, limit)
}

// pullArchive is for an index that has its charts in a registry. It checks the signature there, if the repository has a key.
func (s *source) pullArchive(ctx context.Context, location string) ([]byte, error) {
	colon := strings.LastIndex(location, ":")
	if colon < strings.LastIndex(location, "/") {
		return nil, fmt.Errorf("the index of %s names %.200s, which has no tag", s.Name, location)
	}
	address, client := location[:colon], s.catalog.client
	pkg, err := client.Pull(ctx, address, strings.TrimPrefix(location[colon+1:], "v"))
	if keys, _ := s.keys(); err == nil && len(keys) > 0 { // checked when it was read
		_, err = client.Verify(ctx, address, pkg.Digest, keys)
	}
	if err != nil {
		return nil, err
	}
	return pkg.Program(ctx)
}

// verifyChart requires a signature if the repository has a key, and sets the package's Signer.
func (s *source) verifyChart(ctx context.Context, pkg *registry.Package, locate func() (string, error)) error {
	keys, err := s.keys()
	if err != nil || len(keys) == 0 {
		return err
	}
	errInRegistry := errors.New("its signature is in a registry")
	var location string
	err = s.catalog.client.VerifyArchive(pkg.Digest, keys[0], func() (bundle []byte, err error) {
		location, err = locate()
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(location, registry.Scheme) {
			return nil, errInRegistry
		}
		return s.get(ctx, location+bundleSuffix, maxBundleBytes)
	})
	switch {
	case errors.Is(err, classic.ErrNotFound):
		return fmt.Errorf("it %w: ask its publisher for %s%s, from `cosign sign-blob --bundle`", registry.ErrUnsigned, path.Base(location), bundleSuffix)
	case errors.Is(err, errInRegistry):
		var signed *registry.Package
		signed, err = s.download(ctx, pkg.Origin, locate)
		if err == nil && signed.Digest != pkg.Digest {
			err = fmt.Errorf("it %w", registry.ErrBadSignature)
		}
	}
	if err == nil {
		pkg.Signer = keys[0].Fingerprint()
	}
	return err
}
