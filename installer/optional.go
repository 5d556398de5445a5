package installer

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// option is one instance's optional dependency.
type option struct {
	key  state.Key
	name string
}

// Error ends a program that asks for an option which its transaction lacks. A plan is then made again, with it.
func (o option) Error() string {
	return fmt.Sprintf("the program asks for %s only after something that the plan couldn't foresee\nIt must bind to an optional dependency first", o.name)
}

// options holds what programs have shown of their optional dependencies: whether each is asked for.
type options map[option]bool

// require returns a manifest that requires the optional dependencies which the instance
// asks for. Until its program has shown otherwise, those are the ones that it had.
func (known options) require(key state.Key, manifest pkgformat.Manifest, had state.Relations) pkgformat.Manifest {
	for name, wanted := range manifest.Optional {
		if asked, shown := known[option{key, name}]; asked || !shown && had.Requires[name] != "" {
			manifest.Requires = with(maps.Clone(manifest.Requires), name, wanted)
		}
	}
	return manifest
}

// learn takes in the outcome of planning, and reports whether it calls for another plan.
func (known options) learn(p *Plan, err error) bool {
	if asked, ok := errors.AsType[option](err); ok && !known[asked] {
		known[asked] = true
		return true
	}
	if err != nil {
		return false
	}
	again := false
	for _, m := range p.members {
		if m.target == nil || m.backward() || m.planned.cutShort {
			continue
		}
		for name := range m.target.manifest().Optional {
			if _, shown := known[option{m.key, name}]; !shown && m.relations.Requires[name] != "" && !slices.Contains(m.planned.result.asked, name) {
				known[option{m.key, name}], again = false, true
			}
		}
	}
	return again
}

// had returns the relations that the wish starts from.
func (w *wish) had() state.Relations {
	for _, rel := range []*release{w.target, w.unfinished, w.current} {
		if rel != nil && rel.stored {
			return rel.relations
		}
	}
	return state.Relations{}
}
