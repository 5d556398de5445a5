package reconcile

import (
	"slices"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// OnlyTakesOver reports whether all that the plan does is take over, just as they are, instances that no file keeps.
// The cluster is then as the file says, so a check finds no difference. A sync still needs the yes.
func (p *Plan) OnlyTakesOver() bool {
	alters := func(t TakeOver) bool {
		return t.From != "" || len(t.DroppedValues)+len(t.ReplacedValues)+len(t.DroppedPatches) > 0
	}
	return len(p.TakeOvers) > 0 && len(p.Changes)+len(p.HeldBack) == 0 && !slices.ContainsFunc(p.TakeOvers, alters)
}

// underStoredOrigin returns an entry's package with the origin that its instance has, if that is the same build at the same address.
// A repository's name is one machine's word for it, and an instance must not leave its repository because a file gives only the address.
func (r *reconciler) underStoredOrigin(entry DesiredInstance, namespace string) *registry.Package {
	pkg := entry.Package
	key := instance.KeyFor(pkg.Manifest, namespace, entry.Name)
	i := slices.IndexFunc(r.present, func(s state.Summary) bool { return s.Key() == key })
	if i < 0 {
		return pkg
	}
	stored := r.present[i].Release
	sameBuild := stored.Digest == pkg.Digest && stored.Origin.Reference == pkg.Origin.Reference
	inRepository := stored.Origin.Repository != "" && stored.Origin.Repository != repoindex.Base
	if !sameBuild || !inRepository {
		return pkg
	}
	renamed := *pkg
	renamed.Origin = stored.Origin
	return &renamed
}

// inStoredOrder returns the patches in the stored order and under the stored files' names, if they have the same effect as
// those. A file lists its objects after its patches, and how the two are interleaved changes nothing.
func inStoredOrder(stored, given []state.Patch) []state.Patch {
	if len(stored) != len(given) {
		return given
	}
	rest, ordered := slices.Clone(given), make([]state.Patch, len(stored))
	for i, p := range stored {
		next := slices.IndexFunc(rest, func(q state.Patch) bool { return q.Adds == p.Adds })
		if next < 0 || !sameEffect(p, rest[next]) {
			return given
		}
		ordered[i] = rest[next]
		ordered[i].File, ordered[i].Body = p.File, p.Body
		rest = slices.Delete(rest, next, next+1)
	}
	return ordered
}
