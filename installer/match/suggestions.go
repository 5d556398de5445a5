package match

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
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

// suggestionFor returns the first of a dependent's suggestions that a release meets, if any does.
func suggestionFor(relations state.Relations, release pkgformat.Manifest) (name string, found bool) {
	for _, name := range slices.Sorted(maps.Keys(relations.Suggests)) {
		if answers(release, name, relations.Suggests[name]) {
			return name, true
		}
	}
	return "", false
}

// MeetSuggestions gives each new revision the instances that it suggests, as far as they are there.
// Suggestions bring nothing and hold nothing back, so the resolver doesn't know of them.
func (r *Rules) MeetSuggestions(changes []*txn.Change) error {
	s := r.newScene(changes)
	for _, c := range changes {
		if c.Op.Removes() && c.Current != nil {
			s.adviseLeft(c)
		}
		if c.Target == nil || c.Op.Removes() {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(c.Relations.Suggests)) {
			if err := s.meet(c, name); err != nil {
				return err
			}
		}
		s.adviseLeft(c)
		s.adviseSuggesting(c)
	}
	return nil
}

// offerers lists, sorted, the instances that answer to one of a change's suggestions, in any namespace.
func (s *scene) offerers(dependent *txn.Change, name string) []offerer {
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
	offerers = slices.DeleteFunc(offerers, func(o offerer) bool {
		return o.key == dependent.Key || !answers(o.release, name, dependent.Relations.Suggests[name])
	})
	slices.SortFunc(offerers, func(a, b offerer) int { return a.key.Compare(b.key) })
	return offerers
}

// meet takes the provider that the user has chosen, or else the one used so far, or the nearest.
// One in another namespace is never taken unasked: anyone could offer it.
func (s *scene) meet(c *txn.Change, name string) error {
	if chosen, hasChoice := c.Target.Input.Use.Keys(c.Namespace)[name]; hasChoice {
		return s.meetChosen(c, name, chosen)
	}
	used := c.Record.Summary().Relations.Suggested[name]
	var near, far []state.Key
	for _, o := range s.offerers(c, name) {
		switch {
		case o.busy && o.key != used:
		case o.key.Within(c.Namespace):
			near = append(near, o.key)
		case s.consentOf(o.key).Admits(c.Namespace):
			far = append(far, o.key)
		}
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
	if len(near) > 0 {
		c.Relations.Suggested = collect.With(c.Relations.Suggested, name, slices.MinFunc(near, func(a, b state.Key) int { return cmp.Compare(rank(a), rank(b)) }))
	} else if len(far) > 0 && (c.Current == nil || s.decides(far[0]) && s.changes[far[0]].Current == nil) {
		s.adviseUse(c.Key, c.Namespace, name, far[0])
	}
	return nil
}

// meetChosen lets an instance go on without a provider that it had chosen, unless this command names that one.
func (s *scene) meetChosen(c *txn.Change, name string, chosen state.Key) error {
	var obstacle error
	switch {
	case !slices.ContainsFunc(s.offerers(c, name), func(o offerer) bool { return o.key == chosen }):
		obstacle = fmt.Errorf("%s is not an installed instance that provides %s %s\n%s", chosen, name, c.Relations.Suggests[name], chooseAnother(name))
	case !chosen.Within(c.Namespace) && !s.consentOf(chosen).Admits(c.Namespace):
		obstacle = instance.NotServedError(chosen, c.Namespace)
	default:
		c.Relations.Suggested = collect.With(c.Relations.Suggested, name, chosen)
		return nil
	}
	if slices.Contains(c.Target.NamedProviders, name) {
		return fmt.Errorf("%s: %w", c.Key.Name, obstacle)
	}
	s.notice("%s goes without %s, as %v", c.Key.Name, name, obstacle)
	return nil
}

// adviseSuggesting names the instances that could use a provider which is being installed, or which comes to serve their namespace.
func (s *scene) adviseSuggesting(provider *txn.Change) {
	serves := func(rel *instance.Release, namespace string) bool {
		return rel != nil && (provider.Key.ClusterScoped() || rel.Serves(provider.Namespace, namespace))
	}
	for _, other := range s.untouched {
		name, suggests := suggestionFor(other.Relations, provider.Target.Manifest())
		if !suggests || serves(provider.Current, other.Namespace) || !serves(provider.Target, other.Namespace) {
			continue
		}
		if used := s.installed.Find(other.Relations.Suggested[name]); used == nil || used.Revision == 0 {
			s.adviseUse(other.Key(), other.Namespace, name, provider.Key)
		}
	}
}

func (s *scene) adviseUse(dependent state.Key, namespace, name string, provider state.Key) {
	command := "kpkg reinstall " + dependent.Name + dependent.NamespaceFlag()
	if !provider.Within(namespace) {
		command += " --use " + name + "=" + provider.String()
	}
	s.notice("%s can use %s for %s. For that, run `%s` afterwards.", dependent.Name, provider.From(namespace), name, command)
}

// adviseLeft names the instances that lose a provider which they only suggest, as it goes or stops serving them.
func (s *scene) adviseLeft(provider *txn.Change) {
	for _, other := range s.untouched {
		goesOn := !provider.Op.Removes() && (provider.Key.ClusterScoped() || provider.Target.Serves(provider.Namespace, other.Namespace))
		if !goesOn && slices.Contains(slices.Collect(maps.Values(other.Relations.Suggested)), provider.Key) {
			s.notice("%s uses %s, and can do without it. To set it up for that, run `kpkg reinstall %[1]s%[3]s` afterwards.",
				other.Name, provider.Key.From(other.Namespace), other.Key().NamespaceFlag())
		}
	}
}
