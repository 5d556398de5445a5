package plan

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/permit"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// findProblems gathers the members' problems, and every permission that the user lacks.
func (pl Planner) findProblems(ctx context.Context, p *Plan) error {
	changing := p.Changing()
	if len(changing) == 0 {
		return nil
	}
	needed := sets.New[object.Permission]()
	if len(p.Namespaces) > 0 {
		needed.Insert(object.Namespaces.Permissions("", "create")...)
	}
	for _, m := range changing {
		found := m.recorder.found
		found.need(statePermissions(m.Change)...)
		if slices.Contains(p.Namespaces, m.Change.Namespace) || slices.Contains(p.Namespaces, m.Change.Key.Namespace) {
			found.need(object.Namespaces.Permissions("", "create")...)
		}
		maps.Copy(needed, found.permissions)
	}
	go pl.Store.User() // the run will need it, and it can be asked for meanwhile
	missing, err := cluster.MissingPermissions(ctx, pl.Access, needed.UnsortedList())
	if err != nil {
		return err
	}
	if len(missing) > 0 && !pl.Options.DiffOnly {
		p.Problems = append(p.Problems, permit.DescribeMissing(pl.Store.User(), missing))
	}
	for _, m := range changing {
		lacking := slices.DeleteFunc(slices.Clone(missing), func(permission object.Permission) bool { return !m.recorder.found.permissions.Has(permission) })
		if len(lacking) > 0 && !pl.Options.DiffOnly {
			p.ProblemsOf = collect.With(p.ProblemsOf, m.Change.Key, []string{permit.DescribeMissing(pl.Store.User(), lacking)})
		}
		var texts []string
		for _, problem := range m.recorder.found.problems {
			alsoPatch := problem.unless
			alsoPatch.Verb = "patch"
			if !slices.Contains(missing, problem.unless) && !slices.Contains(missing, alsoPatch) {
				texts = append(texts, pl.Store.Redactor.Text(m.Label+": "+problem.err.Error()))
			}
		}
		slices.Sort(texts)
		for _, text := range slices.Compact(texts) {
			p.Refuse(m.Change.Key, text)
		}
	}
	return nil
}

// statePermissions lists what keeping a member's record and lock takes.
func statePermissions(c *txn.Change) []object.Permission {
	permissions := slices.Concat(
		object.Secrets.Permissions(c.Key.Namespace, "get", "list", "create", "update", "delete"),
		object.Leases.Permissions(c.Key.Namespace, "get", "list", "create", "update", "delete"),
	)
	if !c.Key.ClusterScoped() {
		return permissions
	}
	return append(permissions, object.ConfigMaps.Permissions(state.SystemNamespace, "create", "patch")...)
}
