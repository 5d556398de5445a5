package installer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/state"
)

// findProblems gathers the members' problems, and every right that the user lacks.
func (in *Installer) findProblems(ctx context.Context, p *Plan) error {
	if len(p.changing) == 0 {
		return nil
	}
	needed := map[kube.Right]bool{}
	if len(p.Namespaces) > 0 {
		needed[kube.Namespaces.Rights("", "create")[0]] = true
	}
	for _, m := range p.changing {
		maps.Copy(needed, m.planned.rights)
		maps.Copy(needed, setOf(stateRights(m)))
	}
	var missing []kube.Right
	err := kube.Each(ctx, []func() error{
		func() (err error) {
			missing, err = in.Cluster.MissingRights(ctx, slices.Collect(maps.Keys(needed)))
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
func stateRights(m *member) []kube.Right {
	rights := slices.Concat(
		kube.Secrets.Rights(m.key.Namespace, "get", "list", "create", "update", "delete"),
		kube.Leases.Rights(m.key.Namespace, "get", "create", "update", "delete"),
	)
	if !m.key.ClusterScoped() {
		return rights
	}
	return append(rights, kube.ConfigMaps.Rights(state.SystemNamespace, "create", "patch")...)
}

func describeMissing(user string, missing []kube.Right) string {
	verbs := map[string][]string{}
	for _, right := range missing {
		where := "cluster-wide"
		if right.Namespace != "" {
			where = "in namespace " + right.Namespace
		}
		verbs[right.Object()+" "+where] = append(verbs[right.Object()+" "+where], right.Verb)
	}
	text := fmt.Sprintf("%s lacks rights that this needs:", cmp.Or(user, "the user"))
	for _, object := range slices.Sorted(maps.Keys(verbs)) {
		slices.Sort(verbs[object])
		text += fmt.Sprintf("\n  %s %s", strings.Join(verbs[object], ", "), object)
	}
	return text + "\nAsk an administrator to grant them"
}
