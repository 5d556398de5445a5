package installer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// findProblems gathers the members' problems, and every right that the user lacks.
func (in *Installer) findProblems(ctx context.Context, p *Plan) error {
	if len(p.changing) == 0 {
		return nil
	}
	needed := map[object.Permission]bool{}
	if len(p.Namespaces) > 0 {
		needed[object.Namespaces.Permissions("", "create")[0]] = true
	}
	for _, m := range p.changing {
		maps.Copy(needed, m.planned.rights)
		maps.Copy(needed, setOf(stateRights(m)))
	}
	var missing []object.Permission
	err := parallel.Each(ctx, []func() error{
		func() (err error) {
			missing, err = in.Cluster.MissingPermissions(ctx, slices.Collect(maps.Keys(needed)))
			return err
		},
		func() error { in.user(); return nil },
	}, func(_ int, ask func() error) error { return ask() })
	if err != nil {
		return err
	}
	if len(missing) > 0 && !in.Looking {
		p.Problems = append(p.Problems, describeMissing(in.user(), missing))
	}
	for _, m := range p.changing {
		var texts []string
		for _, problem := range m.planned.problems {
			alsoPatch := problem.unless
			alsoPatch.Verb = "patch"
			if !slices.Contains(missing, problem.unless) && !slices.Contains(missing, alsoPatch) {
				texts = append(texts, in.secrets.text(m.key.Name+": "+problem.err.Error()))
			}
		}
		slices.Sort(texts)
		p.Problems = append(p.Problems, slices.Compact(texts)...)
	}
	return nil
}

// stateRights lists what keeping a member's record and lock takes.
func stateRights(m *member) []object.Permission {
	permissions := slices.Concat(
		object.Secrets.Permissions(m.key.Namespace, "get", "list", "create", "update", "delete"),
		object.Leases.Permissions(m.key.Namespace, "get", "create", "update", "delete"),
	)
	if !m.key.ClusterScoped() {
		return permissions
	}
	return append(permissions, object.ConfigMaps.Permissions(state.SystemNamespace, "create", "patch")...)
}

func describeMissing(user string, missing []object.Permission) string {
	verbs := map[string][]string{}
	for _, permission := range missing {
		where := "cluster-wide"
		if permission.Namespace != "" {
			where = "in namespace " + permission.Namespace
		}
		verbs[permission.Object()+" "+where] = append(verbs[permission.Object()+" "+where], permission.Verb)
	}
	text := fmt.Sprintf("%s lacks rights that this needs:", cmp.Or(user, "the user"))
	for _, obj := range slices.Sorted(maps.Keys(verbs)) {
		slices.Sort(verbs[obj])
		text += fmt.Sprintf("\n  %s %s", strings.Join(verbs[obj], ", "), obj)
	}
	return text + "\nAsk an administrator to grant them"
}
