package repoindex

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/repo-index/indexcopy"
)

// rememberedDir, in the configuration's folder, has a list like the configured one, with the repositories of the files that
// this machine has synced. Each is found only by its address, and so serves just the instances that came from it.
const rememberedDir = "synced"

func (c *Catalog) rememberedIn() string { return filepath.Join(c.options.ConfigDir, rememberedDir) }

// Remember keeps the repositories that were given to [Catalog.Use] for later commands, and returns those that are new.
// A key that the machine has for an address stays, with a warning if the file's is another.
func (c *Catalog) Remember(ctx context.Context) (added []Repository, err error) {
	c.mu.Lock()
	used := slices.Clone(c.extra)
	c.mu.Unlock()
	configured, err := readConfig(c.options.ConfigDir)
	if err != nil {
		return nil, err
	}
	remembered, err := readConfig(c.rememberedIn())
	if err != nil {
		return nil, err
	}
	used = slices.DeleteFunc(used, func(r Repository) bool {
		known := slices.Concat(configured, remembered)
		i := indexOfAddress(known, r.Address)
		if i < 0 {
			// The instances of unsigned charts need only their address.
			return r.Charts && r.AllowUnsigned
		}
		gainsKey := i >= len(configured) && known[i].AllowUnsigned && !r.AllowUnsigned
		if !gainsKey && !r.AllowUnsigned && known[i].Signer() != r.Signer() {
			c.warn(fmt.Sprintf("the file's key for %s is not this machine's, and other commands don't use it\nTo change that, run `kpkg repo remove %s`, and then this command again", r.Address, known[i].Name))
		}
		return !gainsKey
	})
	if len(used) == 0 {
		return nil, nil
	}
	err = editConfig(ctx, c.rememberedIn(), func(all []Repository) ([]Repository, error) {
		for _, r := range used {
			switch i := indexOfAddress(all, r.Address); {
			case i < 0:
				r.Name = freeName(r, slices.Concat(configured, all))
				all = append(all, r)
			case all[i].AllowUnsigned:
				r.Name = all[i].Name
				all[i] = r
			default:
				continue // another command has just given it a key
			}
			added = append(added, r)
		}
		return all, nil
	})
	if err != nil {
		return nil, err
	}
	return added, nil
}

func indexOfAddress(repositories []Repository, address string) int {
	return slices.IndexFunc(repositories, func(r Repository) bool { return r.Address == address })
}

// freeName numbers a repository's name if another has it.
func freeName(r Repository, others []Repository) string {
	name := r.Name
	for n := 2; slices.ContainsFunc(others, func(other Repository) bool { return other.Name == name }); n++ {
		suffix := fmt.Sprintf("-%d", n)
		name = r.Name[:min(len(r.Name), pkgformat.MaxNameLength-len(suffix))] + suffix
	}
	return name
}

// withRemembered adds the remembered repositories at other addresses, after the rest.
// A file's unsigned one at the same address gets the remembered key.
func withRemembered(own, remembered []Repository) []Repository {
	for _, r := range remembered {
		switch i := indexOfAddress(own, r.Address); {
		case i < 0:
			r.borrowed, r.remembered = true, true
			own = append(own, r)
		case own[i].borrowed && own[i].AllowUnsigned:
			own[i].Key, own[i].AllowUnsigned = r.Key, r.AllowUnsigned
		}
	}
	return own
}

// forget drops the remembered repository at an address, if there is one.
func (c *Catalog) forget(ctx context.Context, address string) error {
	remembered, err := readConfig(c.rememberedIn())
	if err != nil || indexOfAddress(remembered, address) < 0 {
		return err
	}
	return editConfig(ctx, c.rememberedIn(), func(all []Repository) ([]Repository, error) {
		return slices.DeleteFunc(all, func(r Repository) bool { return r.Address == address }), nil
	})
}

// namedOrRemembered is for the commands that look after repositories.
func (c *Catalog) namedOrRemembered(name string) (*source, error) {
	s, err := c.named(name)
	sources, _ := c.sources() // named has reported a fault
	i := slices.IndexFunc(sources, func(s *source) bool { return s.remembered && s.Name == name })
	// Helm's can't be removed or harmed here, so a remembered one of that name comes first.
	if i >= 0 && (err != nil || s.helms) {
		return sources[i], nil
	}
	return s, err
}

// OfferedElsewhere reports whether another repository than r has or provides a name, so that the bare name may not mean r's package.
// It passes over those that can't be read.
func (c *Catalog) OfferedElsewhere(ctx context.Context, r Repository, name string) bool {
	sources, _ := c.sourcesOf(packages) // r is from the same list
	offers := func(row indexcopy.Row) bool { return row.Name == name || slices.Contains(row.Provides, name) }
	return slices.ContainsFunc(sources, func(s *source) bool {
		// Nothing moves the base repository ahead of, or behind, another.
		behindBase := r.Name == Base && s.Priority >= BasePriority
		if s.Address == r.Address || behindBase {
			return false
		}
		t, err := s.index(ctx, recent)
		return err == nil && slices.ContainsFunc(t.Rows, offers)
	})
}

// rememberedWith says how to install a name that only a remembered repository's copy of its index has. It is empty if none has it.
func (c *Catalog) rememberedWith(ctx context.Context, name string) string {
	sources, _ := c.sources() // the caller has read the configuration
	for _, s := range sources {
		if !s.remembered || s.Charts || s.status().Packages == 0 {
			continue
		}
		if builds, _ := s.builds(ctx, name, anyAge); len(builds) > 0 { // it is only a hint
			return fmt.Sprintf("%s has it, but came with a file, and serves only what is installed from it\nName it as %s/%s, or add that repository with `kpkg repo add`", s.Name, s.Address, name)
		}
	}
	return ""
}
