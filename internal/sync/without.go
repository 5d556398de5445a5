package sync

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// layWithout replaces an earlier file's list.
func (e *entry) layWithout(without yamldoc.Document) error {
	if without.Node == nil {
		return nil
	}
	e.without = nil
	if json.Unmarshal(without.JSON, &e.without) != nil {
		return without.Errorf("without must be a list of what the package recommends or suggests, such as [prometheus]")
	}
	for _, name := range e.without {
		if err := pkgformat.ValidateRelationName(name); err != nil {
			return without.Errorf("without: %w", err)
		}
	}
	return nil
}

// checkWithout refuses to do without what is required, or has a chosen provider.
func (e *entry) checkWithout(manifest pkgformat.Manifest) error {
	for _, name := range e.without {
		if _, required := manifest.Requires[name]; required {
			return fmt.Errorf("%s %s requires %s, so take that out of `without`; if it is there without kpkg, list it under `provided`", manifest.Name, manifest.Version, name)
		}
		if e.use[name] != "" {
			return fmt.Errorf("%s is under both `use` and `without`: keep one", name)
		}
	}
	return nil
}

// withoutUnwanted drops the recommendations that an entry does without, so that they aren't pinned.
func (e *entry) withoutUnwanted(manifests []pkgformat.Manifest) []pkgformat.Manifest {
	for i := range manifests {
		manifests[i].Recommends = maps.Clone(manifests[i].Recommends)
		maps.DeleteFunc(manifests[i].Recommends, func(name, _ string) bool { return slices.Contains(e.without, name) })
	}
	return manifests
}
