package match

import (
	"cmp"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// offerer is an instance that is there once the changes are made.
type offerer struct {
	key     state.Key
	release pkgformat.Manifest
	// busy says that it has an unfinished change, which this command doesn't take over.
	busy bool
}

// answers reports whether a release is a package, or provides a name, within a range.
func answers(release pkgformat.Manifest, name, versions string) bool {
	if release.Name == name && pkgformat.InRange(release.Version, versions) {
		return true
	}
	return release.Provides[name] != "" && pkgformat.InRange(release.Provides[name], versions)
}

// SuggestionFor returns the first of a dependent's suggestions that a release meets, if any does.
func SuggestionFor(relations state.Relations, release pkgformat.Manifest) (name string, found bool) {
	for _, name := range slices.Sorted(maps.Keys(relations.Suggests)) {
		if answers(release, name, relations.Suggests[name]) {
			return name, true
		}
	}
	return "", false
}

// Suggestions gives each new revision the instances that it suggests, as far as they are there. Suggestions bring
// nothing and hold nothing back, so the resolver doesn't know of them.
func Suggestions(changes []*txn.Change, set installed.Set) (notices []string) {
	s := newScene(changes, set)
	offerers := s.offerers()
	for _, c := range changes {
		switch {
		case c.Op.Removes() && c.Current != nil:
			s.adviseLeft(c)
		case c.Target != nil && !c.Op.Removes():
			for name, versions := range c.Relations.Suggests {
				if provider, found := suggested(c, name, versions, offerers); found {
					c.Relations.Suggested = collect.With(c.Relations.Suggested, name, provider)
				}
			}
			if c.Current == nil {
				s.adviseSuggesting(c)
			}
		}
	}
	return s.notices
}

func (s *scene) offerers() []offerer {
	var offerers []offerer
	for _, c := range s.changes {
		abandonsInstall := c.Op == state.OpAbandon && c.Current == nil
		if serving := c.Serving(); serving != nil && !c.Op.Removes() && !abandonsInstall {
			offerers = append(offerers, offerer{key: c.Key, release: serving.Manifest()})
		}
	}
	for _, summary := range s.untouched {
		if summary.Revision > 0 && !summary.Operation.Removes() {
			busy := summary.Operation != "" && summary.Operation != state.OpBind
			offerers = append(offerers, offerer{summary.Key(), installed.ManifestOf(summary), busy})
		}
	}
	return offerers
}

// suggested picks the instance that the change has used so far, or else the nearest.
func suggested(c *txn.Change, name, versions string, offerers []offerer) (provider state.Key, found bool) {
	used := c.Record.Summary().Relations.Suggested[name]
	var fitting []state.Key
	for _, o := range offerers {
		available := o.key == used || !o.busy
		if available && o.key != c.Key && o.key.Within(c.Namespace) && answers(o.release, name, versions) {
			fitting = append(fitting, o.key)
		}
	}
	if len(fitting) == 0 {
		return provider, false
	}
	rank := func(key state.Key) int {
		switch {
		case key == used:
			return 0
		case !key.ClusterScoped():
			return 1
		}
		return 2
	}
	return slices.MinFunc(fitting, func(a, b state.Key) int { return cmp.Or(rank(a)-rank(b), a.Compare(b)) }), true
}

// adviseSuggesting names the instances that would use a provider which is being installed.
func (s *scene) adviseSuggesting(provider *txn.Change) {
	for _, other := range s.untouched {
		name, suggests := SuggestionFor(other.Relations, provider.Target.Manifest())
		if !suggests || !provider.Key.Within(other.Namespace) {
			continue
		}
		used := s.installed.Find(other.Relations.Suggested[name])
		if used == nil || used.Revision == 0 {
			s.notice("%s can use %s for %s. For that, run `kpkg reinstall %[1]s%[4]s` afterwards.",
				other.Name, provider.Key.Name, name, other.Key().NamespaceFlag())
		}
	}
}

// adviseLeft names the instances that lose a provider which they only suggest.
func (s *scene) adviseLeft(provider *txn.Change) {
	for _, other := range s.untouched {
		if slices.Contains(slices.Collect(maps.Values(other.Relations.Suggested)), provider.Key) {
			s.notice("%s uses %s, and can do without it. To set it up for that, run `kpkg reinstall %[1]s%[3]s` afterwards.",
				other.Name, provider.Key.Name, other.Key().NamespaceFlag())
		}
	}
}
