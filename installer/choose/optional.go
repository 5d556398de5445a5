package choose

import (
	"maps"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// Optional is one instance's optional dependency.
type Optional struct {
	Instance state.Key
	Name     string
}

// Optionals holds what programs have shown of their optional dependencies: whether each is asked for.
type Optionals map[Optional]bool

// require returns a manifest that requires the optional dependencies which the instance asks for.
// Until its program has shown otherwise, those are the ones that it had.
func (known Optionals) require(key state.Key, manifest pkgformat.Manifest, had state.Relations) pkgformat.Manifest {
	for name, wanted := range manifest.Options() {
		asked, shown := known[Optional{key, name}]
		if !shown {
			asked = had.Requires[name] != ""
		}
		if asked {
			manifest.Requires = collect.With(maps.Clone(manifest.Requires), name, wanted)
		}
	}
	return manifest
}

// had returns the relations that the goal starts from.
func (goal *Goal) had() state.Relations {
	for _, rel := range []*instance.Release{goal.Target, goal.Unfinished, goal.Current} {
		if rel != nil && rel.Stored {
			return rel.Relations
		}
	}
	return state.Relations{}
}
