package instance

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/permit"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/state"
)

// configureChart applies edits as Helm would, and gives the config the types that Helm's templates see.
func (rel *Release) configureChart(edits []pkgvalues.Edit) (err error) {
	values := pkgvalues.ChartValues{JSON: rel.Input.Values, Integers: rel.Input.Integers}
	if !rel.Stored {
		values, err = rel.Schema.EditChart(values, edits)
		if err != nil {
			return err
		}
		rel.Input.Values, rel.Input.Integers = values.JSON, values.Integers
	}
	rel.Config, err = values.Typed()
	return err
}

// keepIntegers is for a file that replaces a chart's stored values. A number that was an integer stays one, or a million would turn into 1e+06.
func (rel *Release) keepIntegers(stored state.Input) error {
	if len(stored.Integers) == 0 {
		return nil
	}
	edit, err := pkgvalues.AsIntegers(stored.Integers, stored.Values)
	if err != nil {
		return err
	}
	return rel.configureChart([]pkgvalues.Edit{edit})
}

// Hooks returns a stored release's hooks for an event. A nil release has none.
func (rel *Release) Hooks(event object.HookEvent) ([]*object.Object, error) {
	if rel == nil || rel.Output.Chart == nil {
		return nil, nil
	}
	hooks, err := object.DecodeStored(rel.Output.Chart.Hooks)
	return object.HooksFor(event, hooks), err
}

// Actions returns what `kpkg run` can ask of a stored release.
func (rel *Release) Actions() []pkgformat.Action {
	if tests, _ := rel.Hooks(object.TestEvent); len(tests) > 0 && !rel.HasOwnAction(pkgformat.TestAction.Name) {
		return append(slices.Clone(rel.Input.Metadata.Actions), pkgformat.TestAction)
	}
	return rel.Input.Metadata.Actions
}

// HasOwnAction reports whether the release's program has an action.
func (rel *Release) HasOwnAction(name string) bool {
	return slices.ContainsFunc(rel.Input.Metadata.Actions, func(action pkgformat.Action) bool { return action.Name == name })
}

// HelmRelease returns the Helm release that has the instance's name, or nil.
func (inst *Instance) HelmRelease(ctx context.Context, reader cluster.Reader) (*helm.Revision, error) {
	pending := inst.Record.Pending
	begunToRetire := pending != nil && pending.NoReturn != ""
	return helm.Find(ctx, reader, helm.Release{Namespace: inst.Namespace, Name: inst.Key.Name}, begunToRetire)
}

// Rights returns what the release's package may do.
func (rel *Release) Rights() permit.Rights {
	return permit.Rights{Permissions: rel.Manifest().Permissions, Declarative: rel.Declarative()}
}
