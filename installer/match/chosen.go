package match

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// Wish is what is known of an instance that a command names, before versions are chosen.
type Wish struct {
	*txn.Change
	// Chosen maps its dependencies to the providers that the user has chosen, now or earlier.
	Chosen map[string]state.Key
	// Release is its best candidate. It is zero if it is to have no new revision.
	Release pkgformat.Manifest
	// Serves says that it is to serve other namespaces.
	Serves bool
}

// remoteProviders lists the instances in other namespaces that it uses, is to use, or may have left data with.
func (w Wish) remoteProviders() []state.Key {
	keys := slices.Concat(slices.Collect(maps.Values(w.Chosen)), w.ProviderKeys(), w.Record.RemoteProviders)
	return slices.DeleteFunc(keys, func(key state.Key) bool { return key.Within(w.Namespace) })
}

// Rules settles who serves whom, for one command.
type Rules struct {
	Store *instance.Store
	// NoHooks lets a purge go on without a provider that keeps some of the data.
	NoHooks bool
	// Notify is told what the plan should say.
	Notify func(string)

	installed installed.Set
	// hidden holds the providers in other namespaces whose records the user may not read.
	hidden []state.Key
}

func (r *Rules) notice(format string, args ...any) { r.Notify(fmt.Sprintf(format, args...)) }

// List is [installed.List], with the namespaces that the wishes lead to. It refuses a wish for a provider that isn't to be had.
// Call it before the other methods.
func (r *Rules) List(ctx context.Context, place installed.Place, wide bool, wishes []Wish) (_ installed.Set, err error) {
	var remote []state.Key
	for _, w := range wishes {
		remote = collect.Union(remote, w.remoteProviders())
		// A first install is told of the providers elsewhere that it could use.
		mayBeAdvised := w.Current == nil && len(w.Release.Suggests) > 0
		wide = wide || mayBeAdvised || w.Serves || len(w.Record.Summary().Relations.Serves) > 0
	}
	for _, key := range remote {
		_, err := r.Store.Records.Load(ctx, key)
		switch {
		case apierrors.IsForbidden(err):
			r.hidden = append(r.hidden, key)
		case err != nil && !state.Unreadable(err):
			return installed.Set{}, err
		case key.Namespace != place.Namespace:
			place.Others = collect.Union(slices.Clone(place.Others), []string{key.Namespace})
		}
	}
	r.installed, err = installed.List(ctx, r.Store, place, wide)
	for _, w := range wishes {
		if err == nil {
			err = r.checkChosenAreThere(w, wishes)
		}
	}
	return r.installed, err
}

func (r *Rules) checkChosenAreThere(w Wish, wishes []Wish) error {
	for _, name := range slices.Sorted(maps.Keys(w.Chosen)) {
		key := w.Chosen[name]
		needed := w.Release.Requires[name]+w.Release.Recommends[name] != ""
		switch isHidden := slices.Contains(r.hidden, key); {
		case isHidden && needed:
			return instance.NoAccessError(w.Key, key)
		case isHidden && w.Release.Suggests[name] != "":
			return fmt.Errorf("%w\nTo go on without it, add --use %s=", instance.NoAccessError(w.Key, key), name)
		case !needed:
			continue
		}
		summary := r.installed.Find(key)
		if summary != nil && summary.Status.Unreadable() {
			return summary.Fault()
		}
		var release pkgformat.Manifest
		if i := slices.IndexFunc(wishes, func(other Wish) bool { return other.Key == key }); i >= 0 {
			release = wishes[i].Release
		} else if summary != nil && installed.IsPresent(*summary) && !summary.Operation.Removes() {
			release = installed.ManifestOf(*summary)
		}
		switch {
		case release.Name == "":
			return fmt.Errorf("%s is to use %s as its %s, which isn't installed or is being removed\n%s", w.Key.Name, key, name, chooseAnother(name))
		case release.Name != name && release.Provides[name] == "":
			return fmt.Errorf("%s is to use %s as its %s, and %s doesn't provide that\n%s", w.Key.Name, key, name, release.Name, chooseAnother(name))
		}
	}
	return nil
}

func chooseAnother(name string) string {
	return fmt.Sprintf("Name another with --use %s=NAMESPACE/NAME, or leave the choice to kpkg with --use %[1]s=", name)
}

// describeDependencies gives the names that --use takes for a release.
func describeDependencies(m pkgformat.Manifest) string {
	var names []string
	for _, ranges := range []map[string]string{m.Requires, m.Recommends, m.Optional, m.Suggests} {
		names = slices.AppendSeq(names, maps.Keys(ranges))
	}
	if len(names) == 0 {
		return "It has no dependencies"
	}
	slices.Sort(names)
	return "Its dependencies are: " + strings.Join(slices.Compact(names), ", ")
}

// checkChoices refuses a change that doesn't use what the user has chosen, or that leaves its data unasked.
func (r *Rules) checkChoices(c *txn.Change) error {
	chosen := c.Target.Input.Use.Keys(c.Namespace)
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		if c.Target.Manifest().RangeOf(name) == "" {
			return fmt.Errorf("%s is to use %s as its %s, and %s %s has no dependency of that name\n%s\nIf the choice is a stored one, drop it with --use %[3]s=",
				c.Key.Name, chosen[name], name, c.Target.Package, c.Target.Version, describeDependencies(c.Target.Manifest()))
		}
		needed := c.Relations.Requires[name]+c.Relations.Recommends[name] != ""
		if needed && c.Relations.Uses[name] != chosen[name] {
			return fmt.Errorf("%s is to use %s as its %s, which doesn't fit here\nInstall it by name. %s", c.Key.Name, chosen[name], name, chooseAnother(name))
		}
	}
	if c.Latest == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(c.Relations.Uses)) {
		from, to := c.Latest.Relations.Uses[name], c.Relations.Uses[name]
		named := slices.Contains(c.Target.NamedProviders, name)
		hasData := slices.Contains(c.Latest.Output.Bound, from.From(c.Namespace))
		byChoice := named || !from.Within(c.Namespace) || !to.Within(c.Namespace)
		switch {
		case from == to || !hasData || !byChoice:
		case c.Backup != "":
			r.notice("warning: %s moves from %s to %s, which gets its data from the backup.", c.Key.Name, from, to)
		case named || c.Target.Stored:
			r.notice("warning: %s moves from %s to %s, and its data doesn't: that stays in %[2]s until a purge. To take it along, back %[1]s up, and restore it with --use.", c.Key.Name, from, to)
		default:
			return fmt.Errorf("%s has its data in %s, and would move to %s without it\nTo stay, say --use %s=%[2]s; to move, --use %[4]s=. In a packages.yaml, write that under `use`",
				c.Key.Name, from, to, name)
		}
	}
	return nil
}
