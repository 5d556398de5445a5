// Package repoindex finds packages: by name in a repository's index, or by
// address in a registry or file. It is part of kpkg's implementation, and is
// not for import by other modules.
package repoindex

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/repo-index/indexcopy"
)

// Options configures a [Catalog].
type Options struct {
	// ConfigDir holds the list of repositories, and CacheDir the copies of their indexes.
	ConfigDir, CacheDir string
	// CAFiles hold certificates to trust for classic repositories, besides their own and the system's.
	CAFiles []string
	// Warn, if set, is told of faults that the catalog has worked around.
	Warn func(text string)
}

// Catalog finds packages, and opens only those that this machine's configuration
// trusts. It is safe for concurrent use.
type Catalog struct {
	client  *registry.Client
	options Options
	base    func() (fs.FS, error)

	mu     sync.Mutex
	extra  []Repository // for this process alone
	opened []*source    // by priority; nil until the configuration is read
	byURL  sync.Map     // address -> *source
}

// Build is a version of a package that can be opened.
type Build struct {
	pkgformat.Manifest
	Digest string
	Origin registry.Origin
}

// BuildOf returns the build that a package is.
func BuildOf(pkg *registry.Package) Build { return Build{pkg.Manifest, pkg.Digest, pkg.Origin} }

// NewCatalog returns a catalog of the base repository and the configured ones. It reads nothing until it is asked.
func NewCatalog(client *registry.Client, options Options) *Catalog {
	return &Catalog{client: client, options: options, base: baseFiles}
}

// Close releases the copies of the indexes. The catalog reads the configuration again if it is used later.
func (c *Catalog) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.opened {
		s.mu.Lock()
		if s.file != nil {
			_ = s.file.Close() // only read
		}
		s.mu.Unlock()
	}
	c.opened = nil
}

func (c *Catalog) warn(text string) {
	if c.options.Warn != nil {
		c.options.Warn(text)
	}
}

func (c *Catalog) sources() ([]*source, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.opened == nil {
		repositories, err := readConfig(c.options.ConfigDir)
		if err != nil {
			return nil, err
		}
		remembered, err := readConfig(c.rememberedIn())
		if err != nil {
			return nil, err
		}
		for _, repository := range c.withHelms(withRemembered(byPriority(withExtra(repositories, c.extra)), remembered)) {
			s := &source{Repository: repository, catalog: c}
			if s.Seen == "" && s.Name != Base {
				s.Seen = s.folder().Newest()
			}
			c.opened = append(c.opened, s)
		}
	}
	return c.opened, nil
}

// packages and charts tell the repositories whose packages go by bare names from those whose charts go by REPO/NAME.
func packages(s *source) bool { return !s.Charts && (!s.remembered || s.upgrading.Load()) }
func charts(s *source) bool   { return s.Charts && !s.remembered }

func (c *Catalog) sourcesOf(kind func(*source) bool) ([]*source, error) {
	sources, err := c.sources()
	return slices.DeleteFunc(slices.Clone(sources), func(s *source) bool { return !kind(s) }), err
}

// Builds returns, newest first, the builds of a package in the first repository that has its name,
// or none if an earlier one provides that name.
// A repository that can't be read is an error, since passing over it would let a later one supply its names.
func (c *Catalog) Builds(ctx context.Context, name string) ([]Build, error) {
	sources, err := c.sourcesOf(packages)
	if err != nil {
		return nil, err
	}
	for i, s := range sources {
		builds, err := s.builds(ctx, name, current)
		if err != nil {
			return nil, err
		}
		if len(builds) > 0 {
			err := eachRowIn(ctx, sources[:i], current, func(_ *source, r indexcopy.Row) {
				if slices.Contains(r.Provides, name) {
					builds = nil
				}
			})
			return builds, err
		}
	}
	return nil, nil
}

// Providers names the packages of which some build provides a capability, by priority and then by name.
// If a package has that very name, later repositories don't count: they could shadow it by providing it.
func (c *Catalog) Providers(ctx context.Context, capability string) ([]string, error) {
	var names []string
	var owner *source
	err := c.eachRow(ctx, current, func(s *source, r indexcopy.Row) {
		if r.Name == capability {
			owner = s
		}
		if (owner == nil || owner == s) && slices.Contains(r.Provides, capability) {
			names = append(names, r.Name)
		}
	})
	return names, err
}

// Unknown returns the error for a name that no repository has.
func (c *Catalog) Unknown(ctx context.Context, name string) error {
	var known []string
	var similar []indexcopy.Row
	err := c.eachRow(ctx, current, func(_ *source, r indexcopy.Row) {
		known = append(known, r.Name)
		if slices.Contains(r.Keywords, name) {
			similar = append(similar, r)
		}
	})
	if err != nil {
		return err
	}
	if hint := c.rememberedWith(ctx, name); hint != "" {
		return fmt.Errorf("%w: %s; %s", registry.ErrNoPackage, name, hint)
	}
	if inRepositories := c.chartsCalled(ctx, name); len(inRepositories) > 0 {
		return fmt.Errorf("%w: %s; a chart is named with its repository: %s%s", registry.ErrNoPackage, name, strings.Join(inRepositories, " or "), offer(similar))
	}
	if len(similar) > 0 {
		return fmt.Errorf("%w: %s%s", registry.ErrNoPackage, name, offer(similar))
	}
	if near := message.Suggest(name, known); near != "" {
		return fmt.Errorf("%w: %s; did you mean %q?", registry.ErrNoPackage, name, near)
	}
	if _, err := c.base(); err != nil {
		return fmt.Errorf("%w: %s; %w", registry.ErrNoPackage, name, err)
	}
	hint := "look with `kpkg search`"
	if sources, err := c.sources(); err == nil && len(sources) == 1 {
		hint = "the base repository has " + strings.Join(known, ", ")
	}
	return fmt.Errorf("%w: %s; %s; name any other as oci://HOST/PATH/%[2]s, FILE.kpkg or ./%[2]s, or add its repository with `kpkg repo add`",
		registry.ErrNoPackage, name, hint)
}

// offer ends a message with the packages that have a name as a keyword, if there are any.
func offer(similar []indexcopy.Row) string {
	const most = 5
	if len(similar) == 0 {
		return ""
	}
	text := "\nYou may want:"
	for _, r := range similar[:min(len(similar), most)] {
		text += "\n  " + r.Name
		if r.Summary != "" {
			text += ": " + message.Shorten(strings.Join(strings.Fields(r.Summary), " "), 100)
		}
	}
	if len(similar) > most {
		text += fmt.Sprintf("\n  and %d more, which `kpkg search` lists", len(similar)-most)
	}
	return text
}

// Offline reports whether the copy of the index has stood in for the registry of an origin's repository.
func (c *Catalog) Offline(origin registry.Origin) bool {
	s, err := c.sourceOf(origin)
	if err != nil || s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offline
}

// sourceOf returns the repository that an origin is in, or nil if it is in none.
// It goes by the address, as whoever wrote the origin may have other names and keys.
func (c *Catalog) sourceOf(origin registry.Origin) (*source, error) {
	sources, err := c.sources()
	if err != nil {
		return nil, err
	}
	address := ""
	switch {
	case origin.Repository == Base:
	case origin.InRegistry():
		if err := registry.ValidateAddress(origin.Reference); err != nil {
			return nil, err
		}
		address, err = registry.CleanRepository(origin.Reference[:strings.LastIndex(origin.Reference, "/")])
		if err != nil {
			return nil, err
		}
	case origin.OnWeb():
		address = origin.Reference[:strings.LastIndex(origin.Reference, "/")]
	case origin.Repository != "":
		return nil, fmt.Errorf("it came from the repository %q, which this kpkg doesn't have: install it again by its oci:// address", origin.Repository)
	default:
		return nil, nil
	}
	if i := slices.IndexFunc(sources, func(s *source) bool { return s.Address == address }); i >= 0 {
		return sources[i], nil
	}
	if origin.Repository != "" {
		return nil, fmt.Errorf("%s is in a repository that this machine doesn't have: if you trust it, run `kpkg repo add %s %s --key FILE`\n"+
			"If a packages.yaml names it, run `kpkg repo trust -f FILE` instead",
			origin.Reference, origin.Repository, address)
	}
	if origin.OnWeb() {
		return c.unlisted(address), nil
	}
	return nil, nil
}
