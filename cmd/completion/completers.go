package completion

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

func (t typing) flagIsSet(name string) bool {
	set, err := t.command.Flags().GetBool(name)
	return set && err == nil
}

func commandNames(t typing) (o offer) {
	if command, rest, err := t.command.Root().Find(t.args); err == nil && len(rest) == 0 {
		for _, sub := range command.Commands() {
			if !sub.Hidden {
				o.choices = append(o.choices, choice{sub.Name(), sub.Short})
			}
		}
	}
	return o
}

func packageNames(t typing) (o offer) {
	listings, _ := t.app.Packages().Known(t.ctx)
	for _, listing := range listings {
		o.choices = append(o.choices, choice{listing.Name, listing.Summary})
	}
	return o
}

func packagesOrPaths(t typing) (o offer) {
	name, _, versioned := strings.Cut(t.word, "@")
	if !versioned {
		return offer{packageNames(t).choices, anyPath}
	}
	var builds []repoindex.Build
	if spec, err := repoindex.ParseSpec(name); err == nil && spec.Kind == repoindex.SpecChart {
		builds, _ = t.app.Packages().Named(t.ctx, spec, true)
	} else {
		builds, _ = t.app.Packages().Builds(t.ctx, name)
	}
	for _, build := range builds {
		o.choices = append(o.choices, choice{text: name + "@" + build.Version})
	}
	o.choices = slices.Compact(o.choices)
	return o
}

func repositoryNames(t typing) (o offer) {
	repositories, _ := t.app.Packages().Repositories(t.ctx)
	for _, repository := range repositories {
		if repository.Name != repoindex.Base {
			o.choices = append(o.choices, choice{repository.Name, repository.Address})
		}
	}
	return o
}

func contextNames(t typing) offer {
	config, err := t.app.KubeconfigRules().Load()
	if err != nil {
		return offer{}
	}
	return words(slices.Sorted(maps.Keys(config.Contexts))...)(t)
}

func namespaceNames(t typing) (o offer) {
	// The namespace that is half typed need not be a valid one.
	t.app.Overrides.Context.Namespace = ""
	target, err := t.app.Connect(t.ctx, installer.Options{})
	if err != nil {
		return o
	}
	namespaces, _ := target.Cluster.ListMetadata(t.ctx, cluster.Query{Resource: object.Namespaces})
	for _, namespace := range namespaces {
		o.choices = append(o.choices, choice{text: namespace.Name})
	}
	return o
}

func instanceNames(t typing) (o offer) {
	target, err := t.app.Connect(t.ctx, installer.Options{})
	if err != nil {
		return o
	}
	scope := cli.ScopeFlags{All: t.flagIsSet("all-namespaces")}
	// What was removed still has a history, and data to purge.
	removedToo := t.flagIsSet("purge") || slices.Contains([]string{"history", "forget"}, cli.PathOf(t.command))
	summaries, _ := target.Installer.Store().Records.List(t.ctx, scope.Namespace(target))
	for _, s := range summaries {
		if s.Status != state.StatusRemoved || removedToo {
			o.choices = append(o.choices, choice{s.Name, s.Release.Package + " " + s.Release.Version})
		}
	}
	return o
}

// stored reads an instance. It is zero if that fails.
func (t typing) stored(name string) instance.Instance {
	target, err := t.app.Connect(t.ctx, installer.Options{})
	if err != nil {
		return instance.Instance{}
	}
	summary, err := installed.Locate(t.ctx, target.Installer.Store(), target.Place, name)
	if err != nil {
		return instance.Instance{}
	}
	inst, _ := target.Installer.Store().Read(t.ctx, summary.Key())
	return inst
}

func actionNames(t typing) (o offer) {
	if rel := t.stored(t.args[0]).Latest; rel != nil {
		for _, action := range rel.Actions() {
			o.choices = append(o.choices, choice{action.Name, action.Summary})
		}
	}
	return o
}

func stepNames(t typing) (o offer) {
	target, err := t.app.Connect(t.ctx, installer.Options{})
	if err != nil {
		return o
	}
	steps, _ := target.Installer.Inspector().Steps(t.ctx, target.Place, t.args[0])
	for _, step := range steps {
		o.choices = append(o.choices, choice{step.Name, step.Detail})
	}
	return o
}

func revisionNumbers(t typing) (o offer) {
	if inst := t.stored(t.args[0]); inst.Latest != nil {
		for _, revision := range inst.Record.Revisions[:len(inst.Record.Revisions)-1] {
			o.choices = append(o.choices, choice{strconv.Itoa(revision.Number), revision.Release.Version})
		}
	}
	return o
}

func transactionIDs(t typing) (o offer) {
	transactions, _ := t.app.Transactions(t.ctx, cli.ScopeFlags{All: t.flagIsSet("all-namespaces"), Offline: t.flagIsSet("offline")})
	for _, tx := range transactions {
		o.choices = append(o.choices, choice{tx.ID, view.TimeText(tx.Time) + " " + string(tx.Parts[0].Operation) + " " + tx.Parts[0].Name})
	}
	return o
}
