package restore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// secrets returns the generated secrets that come from the backup, and names those among them that replace a live value.
// A binding keeps its present password, as does a provider whose own data stays.
func (l *load) secrets(ctx context.Context) (taken map[string]string, replaced []string, err error) {
	live, err := l.change.Secrets.Stored(ctx)
	taken = map[string]string{}
	for dependent, moving := range l.bindings {
		for name, value := range moving.from.Secrets {
			if dependent == moving.savedAs && strings.HasPrefix(name, secret.BindingPrefix(dependent)) && live[name] == "" {
				taken[name] = value
			}
		}
	}
	if l.part == nil {
		return taken, nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(l.part.Secrets)) {
		value := l.part.Secrets[name]
		_, ofBinding := secret.DependentOf(name)
		switch {
		case live[name] == value, ofBinding && !l.part.whole:
		case live[name] == "":
			taken[name] = value
		case l.part.whole && !ofBinding:
			taken[name], replaced = value, append(replaced, name)
		}
	}
	return taken, replaced, err
}

func (l *load) bringSecrets(ctx context.Context, stage txn.Stage) error {
	taken, replaced, err := l.secrets(ctx)
	if err != nil || len(taken) == 0 {
		return err
	}
	stage.Backend().Work("take the generated secrets from the backup")
	if len(replaced) > 0 {
		names := strings.ReplaceAll(strings.Join(replaced, ", "), secret.ChartMemory, "those that its chart has drawn")
		stage.Backend().Warn("these generated secrets go back to the values in the backup: " + names)
	}
	if stage.Planning() {
		return l.change.Secrets.Assume(ctx, taken)
	}
	return l.change.Secrets.Replace(ctx, taken)
}

// bringSteps makes the record say of the data what it said when the backup was made.
func (l *load) bringSteps(ctx context.Context, stage txn.Stage) error {
	const mark = "steps"
	c := l.change
	if !l.isWhole() {
		return nil
	}
	if err := l.warnOfOtherDependents(ctx, stage); err != nil || isLoaded(stage, mark) {
		return err
	}
	steps, err := l.savedSteps(ctx, stage)
	if err != nil {
		return err
	}
	// A running server loads the data into the files that it has, so the steps that made those stay as they are.
	ownFiles := l.part.HasCode() && c.Current != nil
	isAboutFiles := func(step state.Step) bool { return ownFiles && step.Scope == "" && len(step.Data) == 0 }
	return stage.Journal().Update(ctx, func(record *state.Record) {
		record.DropSteps(func(step state.Step) bool { return !isAboutFiles(step) })
		record.Steps = append(record.Steps, slices.DeleteFunc(steps, isAboutFiles)...)
		record.DataID = record.Pending.Transaction
		for _, dependent := range l.part.Whole.Dependents {
			if record.Binding(dependent) == nil {
				record.Bindings = append(record.Bindings, l.part.BindingOf(dependent))
			}
		}
		record.Pending.Loaded.Parts = append(record.Pending.Loaded.Parts, mark)
	})
}

// savedSteps returns the backup's steps as ones that no revision can take back, and that have worked on the providers' present data, where that is the backup's.
// It leaves out those on data that is gone.
func (l *load) savedSteps(ctx context.Context, stage txn.Stage) ([]state.Step, error) {
	steps := slices.DeleteFunc(slices.Clone(l.part.Whole.Steps), func(step state.Step) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(step.Data)), func(requirement string) bool { return isLoaded(stage, goneMark(requirement)) })
	})
	for i, saved := range steps {
		steps[i].Revision, steps[i].Data = 0, map[string]state.DataRef{}
		for requirement := range saved.Data {
			provider, isUsed := l.change.Relations.Uses[requirement]
			if !isUsed || l.part.lacksDataOf(requirement) {
				steps[i].Data[requirement] = saved.Data[requirement]
				continue
			}
			data, err := stage.DataOf(ctx, provider)
			if err != nil {
				return nil, err
			}
			if data != nil {
				steps[i].Data[requirement] = *data
			}
		}
	}
	return steps, nil
}

// findGoneData notes the requirements whose data neither the backup nor the provider has, as after a purge.
// It must precede the run, which gives the provider an empty binding.
func (l *load) findGoneData(ctx context.Context) error {
	c := l.change
	for _, requirement := range slices.Sorted(maps.Keys(c.Relations.Uses)) {
		if !l.part.lacksDataOf(requirement) {
			continue
		}
		provider, err := l.restorer.Saver.Store.Records.Load(ctx, c.Relations.Uses[requirement])
		if err != nil {
			return err
		}
		if provider.BindingOf(c.Key, c.Namespace) == nil {
			l.gone = append(l.gone, goneMark(requirement))
		}
	}
	return nil
}

// goneMark is the journal's entry for a requirement whose data is gone, which a resumed restore could no longer tell.
func goneMark(requirement string) string { return "gone/" + requirement }

// lacksDataOf reports whether the backup has skipped the provider for a requirement.
func (p *part) lacksDataOf(requirement string) bool {
	return slices.Contains(p.Whole.Skipped, p.Relations.Uses[requirement])
}

// warnOfOtherDependents names those whose data is replaced along with all of their provider's, though they aren't restored.
func (l *load) warnOfOtherDependents(ctx context.Context, stage txn.Stage) error {
	c := l.change
	if c.Current == nil {
		return nil
	}
	set, err := installed.List(ctx, l.restorer.Saver.Store, installed.Place{Namespace: c.Namespace}, len(c.Current.Input.Serves) > 0)
	for _, binding := range c.Record.Bindings {
		if standing := c.Standings[binding.Dependent]; standing == instance.Hidden || standing == instance.Lost {
			stage.Backend().Warn("the data of " + binding.String() + " goes back to the backup's too, or is emptied if that has none")
		}
	}
	for _, other := range set.Summaries {
		name, binding := other.Key().From(c.Namespace), c.Record.BindingOf(other.Key(), other.Namespace)
		switch uses := installed.IsPresent(other) && slices.Contains(other.Relations.Providers(), c.Key); {
		case !uses, l.restorer.restores(other.Key()):
		case binding == nil:
			stage.Backend().Warn(name + " uses it too, so any data of that one goes back to the backup's as well")
		case slices.Contains(l.part.Whole.Dependents, binding.Dependent):
			stage.Backend().Warn(fmt.Sprintf("the data of %s goes back to the backup's too: run `kpkg reinstall %s` afterwards, for its migrations", name, strings.TrimSuffix(other.Name+other.Key().NamespaceFlag(), c.Key.NamespaceFlag())))
		default:
			stage.Backend().Warn(fmt.Sprintf("the backup has no data of %s, which so is emptied", name))
		}
	}
	return err
}

// restores reports whether all of an instance is restored.
func (r *Restorer) restores(key state.Key) bool {
	for _, p := range r.parts {
		if p.key == key && p.whole {
			return true
		}
	}
	return false
}
