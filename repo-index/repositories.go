package repoindex

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/registry"
)

// Status describes a repository and this machine's copy of its index.
type Status struct {
	Name     string `json:"name"`
	Address  string `json:"address"`
	Priority int    `json:"priority"`
	Signer   string `json:"signer"`
	Packages int    `json:"packages"`
	// Charts says that it has Helm charts, and FromHelm that it is in Helm's configuration.
	Charts   bool `json:"charts,omitempty"`
	FromHelm bool `json:"fromHelm,omitempty"`
	// FromFile says that it came with a packages.yaml, and serves only what is installed from it.
	FromFile bool `json:"fromFile,omitempty"`
	// Checked is when the registry last confirmed the copy. It is zero if that isn't known.
	Checked time.Time `json:"checked,omitzero"`
}

func (s *source) status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.load()
	status := Status{Name: s.Name, Address: s.Address, Priority: s.Priority, Signer: s.Signer(), Charts: s.Charts, FromHelm: s.helms, FromFile: s.remembered}
	if s.table != nil {
		status.Packages = len(s.table.Rows)
	}
	if s.checked.After(expired) {
		status.Checked = s.checked
	}
	return status
}

// Repositories lists the repositories by priority. It asks no registry.
func (c *Catalog) Repositories(ctx context.Context) ([]Status, error) {
	sources, err := c.sources()
	if err != nil {
		return nil, err
	}
	var all []Status
	for _, s := range sources {
		if s.Name == Base {
			if _, err := s.index(ctx, anyAge); err != nil {
				return nil, err
			}
		}
		all = append(all, s.status())
	}
	return all, nil
}

// Add configures a repository, once its index has been fetched and verified.
// Adding one again, with the same address and key, sets its priority.
func (c *Catalog) Add(ctx context.Context, repository Repository) (Status, error) {
	defer c.Close()
	join := func(all []Repository) ([]Repository, error) {
		var err error
		repository, err = repository.clean(nil)
		if err != nil {
			return nil, err
		}
		for i, other := range all {
			if other.Name == repository.Name && other.Address == repository.Address && other.Signer() == repository.Signer() {
				repository.Seen = max(repository.Seen, other.Seen)
				all[i] = repository
				return all, nil
			}
		}
		_, err = repository.clean(all)
		return append(all, repository), err
	}
	all, err := readConfig(c.options.ConfigDir)
	if err == nil {
		_, err = join(all)
	}
	if err != nil {
		return Status{}, err
	}
	s := &source{Repository: repository, catalog: c}
	_, err = s.update(ctx)
	if s.file != nil {
		_ = s.file.Close() // only read
	}
	if err != nil {
		return Status{}, fmt.Errorf("can't add the repository %s: %w", s.Name, err)
	}
	repository = s.Repository
	return s.status(), editConfig(ctx, c.options.ConfigDir, join)
}

// Use adds a repository for this process alone, in the place of any configured one of its name or address.
func (c *Catalog) Use(repository Repository) error {
	c.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	repository, err := repository.clean(nil)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(c.extra, func(other Repository) bool { return other.Address == repository.Address }); i >= 0 {
		return fmt.Errorf("%s is also the address of the repository %s", repository.Address, c.extra[i].Name)
	}
	repository.borrowed = true
	c.extra = append(c.extra, repository)
	return nil
}

// withExtra never drops a key that the machine has for an address, nor forgets what it has seen there.
func withExtra(configured, extra []Repository) []Repository {
	for _, repository := range extra {
		for _, own := range configured {
			if own.Address == repository.Address {
				repository.Access = own.Access
			}
			if own.Address == repository.Address && (repository.AllowUnsigned || own.Signer() == repository.Signer()) {
				own.Name, own.Priority = repository.Name, repository.Priority
				repository = own
			}
		}
		configured = slices.DeleteFunc(configured, func(own Repository) bool { return own.Name == repository.Name || own.Address == repository.Address })
		configured = append(configured, repository)
	}
	return configured
}

// RepositoryOf returns the repository that an origin is in. It is zero if it is in none.
func (c *Catalog) RepositoryOf(origin registry.Origin) (Repository, error) {
	s, err := c.sourceOf(origin)
	if s == nil {
		return Repository{}, err
	}
	return s.Repository, nil
}

// Remove forgets a repository, its key, its index and which edition was last seen.
func (c *Catalog) Remove(ctx context.Context, name string) error {
	s, err := c.namedOrRemembered(name)
	if err != nil {
		return err
	}
	if name == Base {
		return fmt.Errorf("base is built in, and can't be removed: to prefer another repository, add it with a --priority below %d", BasePriority)
	}
	if s.helms {
		return fmt.Errorf("%s is one of Helm's repositories, which kpkg only reads: run `helm repo remove %[1]s`", name)
	}
	c.Close()
	err = editConfig(ctx, c.options.ConfigDir, func(all []Repository) ([]Repository, error) {
		return slices.DeleteFunc(all, func(r Repository) bool { return r.Name == name }), nil
	})
	return errors.Join(err, c.forget(ctx, s.Address), os.RemoveAll(string(s.folder())))
}

// Update fetches a repository's index if it has changed, and reports whether it had.
func (c *Catalog) Update(ctx context.Context, name string) (status Status, changed bool, err error) {
	s, err := c.namedOrRemembered(name)
	if err != nil {
		return Status{}, false, err
	}
	if name == Base {
		_, err = s.index(ctx, anyAge)
		return s.status(), false, err
	}
	changed, err = s.update(ctx)
	if err != nil {
		err = fmt.Errorf("can't update the repository %s: %w", name, err)
	}
	return s.status(), changed, err
}

var errNoRepository = errors.New("there is no repository")

func (c *Catalog) named(name string) (*source, error) {
	sources, err := c.sources()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, s := range sources {
		if s.remembered {
			continue
		}
		if s.Name == name {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return nil, fmt.Errorf("%w %.60q: choose from %s", errNoRepository, name, strings.Join(names, ", "))
}

// expired is the time of a copy that is known to be behind.
var expired = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// expire makes the next search ask the registry, if the address is a configured repository's.
func (c *Catalog) expire(address string) {
	sources, _ := c.sources() // publishing doesn't need the configuration
	for _, s := range sources {
		if s.mu.Lock(); s.Address == address {
			s.asked, s.checked = false, expired
			_ = os.Chtimes(s.path(), expired, expired) // there may be no copy
		}
		s.mu.Unlock()
	}
}
