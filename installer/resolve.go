package installer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/hop"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
)

// maxPlans bounds how often a command plans again because another run got there first.
const maxPlans = 20

// Replan calls attempt, which plans and executes, again for as long as its plan goes stale. It tells onStale each time.
func Replan(attempt func() error, onStale func(error)) error {
	for count := 1; ; count++ {
		err := attempt()
		if !errors.Is(err, instance.ErrStale) || count == maxPlans {
			return err
		}
		onStale(err)
	}
}

// resolve completes goals with all that they depend on, and plans them.
func (in *Installer) resolve(ctx context.Context, place installed.Place, goals []*choose.Goal, settings instance.Settings) (*plan.Plan, error) {
	p, err := in.settle(ctx, choose.Request{Place: place, Goals: goals, Settings: settings, Optionals: choose.Optionals{}})
	return p, in.redact(err)
}

// settle plans until the optional dependencies are known, and adds them to the request's.
func (in *Installer) settle(ctx context.Context, request choose.Request) (*plan.Plan, error) {
	for {
		p, err := in.attempt(ctx, request)
		if lost, ok := errors.AsType[*instance.LostRecordError](err); ok {
			return in.recoverInPassing(ctx, request, lost)
		}
		if !learnOptionals(request.Optionals, p, err) {
			return p, err
		}
	}
}

// attempt plans with the optional dependencies that are known so far.
func (in *Installer) attempt(ctx context.Context, request choose.Request) (*plan.Plan, error) {
	selection, err := in.chooser().Resolve(ctx, request)
	if err != nil {
		return nil, err
	}
	p, err := in.along(selection.Routes).planner().Plan(ctx, selection.Changes)
	if err != nil {
		return nil, err
	}
	p.Routes = selection.Routes
	for _, change := range p.Changes {
		if warning, crosses := selection.OneWay[change.Key]; crosses {
			change.Warnings = slices.Concat([]string{warning}, change.Warnings)
		}
	}
	// Only now is it known that no optional dependency will take them.
	if unused := selection.UnusedSettings; len(unused) > 0 {
		return nil, fmt.Errorf("values are given for %s, which is neither named nor a dependency here\nWrite them as --set NAME:key=value, with a name from the plan; a key that holds a colon needs that too", unused[0])
	}
	p.Notices = slices.Concat(p.Notices, selection.Notices, in.plannedAdvice(ctx, p, selection.Installed))
	p.Assumptions = selection.Installed.Assume(subjectsOf(p))
	return p, in.warnOfUses(ctx, p)
}

// along returns the installer for a transaction with these routes ahead. A stop must really have run before the next hop, so it is always waited for.
func (in *Installer) along(routes []hop.Route) *Installer {
	if len(routes) == 0 {
		return in
	}
	waiting := *in
	waiting.config.NoWait = false
	return &waiting
}

// learnOptionals takes in the outcome of planning, and reports whether it calls for another plan.
func learnOptionals(known choose.Optionals, p *plan.Plan, err error) (again bool) {
	if asked, ok := errors.AsType[*effects.OptionalError](err); ok {
		optional := choose.Optional{Instance: asked.Instance, Name: asked.Requirement}
		again = !known[optional]
		known[optional] = true
		return again
	}
	if err != nil {
		return false
	}
	for _, m := range p.Members {
		c := m.Change
		if c.Target == nil || c.Backward() || m.CutShort {
			continue
		}
		for name := range c.Target.Manifest().Options() {
			optional := choose.Optional{Instance: c.Key, Name: name}
			_, shown := known[optional]
			if !shown && c.Relations.Requires[name] != "" && !slices.Contains(m.Result.Asked, name) {
				known[optional], again = false, true
			}
		}
	}
	return again
}

// subjectsOf describes the instances whose revisions a plan changes.
func subjectsOf(p *plan.Plan) []installed.Subject {
	var subjects []installed.Subject
	for _, m := range p.Changing() {
		c := m.Change
		subject := installed.Subject{Key: c.Key, Uses: c.ProviderKeys()}
		if c.Target != nil {
			subject.Package = c.Target.Package
			subject.Conflicts = slices.Collect(maps.Keys(c.Relations.Conflicts))
			subject.Answers = slices.AppendSeq([]string{subject.Package}, maps.Keys(c.Relations.Provides))
		}
		subjects = append(subjects, subject)
	}
	return subjects
}

// planNothing is the plan for an instance that is as it should be. Executing it only tidies up after a killed run.
func planNothing(c *txn.Change, notice string) *plan.Plan {
	p := plan.Empty(notice)
	p.Members = append(p.Members, plan.Idle(c))
	return p
}
