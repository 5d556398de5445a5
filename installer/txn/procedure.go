package txn

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/binding"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// Procedure is a command's own work in a forward pass, such as a restore. It runs for the plan, and again for real.
type Procedure interface {
	// Declare adds to the change's intent. Earlier is the change that was pending, or nil.
	Declare(pending, earlier *state.Pending)
	// Preparations come first. In a run, all members end one before any begins the next.
	Preparations() []func(context.Context, Stage) error
	// Perform does the work, up to the point where the objects are ready.
	Perform(ctx context.Context, stage Stage) error
}

// Stage is a forward pass, as a [Procedure] may use it.
type Stage struct{ *Forward }

func (r *run) prepareProcedures(ctx context.Context) error {
	for round := 0; ; round++ {
		due := slices.DeleteFunc(slices.Clone(r.tx.Changes), func(c *Change) bool {
			return c.Procedure == nil || round >= len(c.Procedure.Preparations())
		})
		if len(due) == 0 {
			return nil
		}
		err := r.tx.Graph.DependentsFirst(ctx, due, func(ctx context.Context, c *Change) error {
			return c.Procedure.Preparations()[round](ctx, Stage{r.members[c].forward})
		})
		if err != nil {
			return err
		}
	}
}

func (f *Forward) performProcedure(ctx context.Context) error {
	stage := Stage{f}
	if stage.Planning() {
		for _, prepare := range f.change.Procedure.Preparations() {
			if err := prepare(ctx, stage); err != nil {
				return err
			}
		}
	}
	if err := f.change.Procedure.Perform(ctx, stage); err != nil {
		return err
	}
	return f.bindKnown(ctx)
}

// Planning reports whether the pass is a plan's.
func (s Stage) Planning() bool { return s.plan == nil }

// Journal returns the change's journal.
func (s Stage) Journal() *instance.Journal { return s.journal }

// Backend returns the pass's backend.
func (s Stage) Backend() Backend { return s.backend }

// Install makes what a call applies the result. Its effects go to a backend that stands in front of the pass's.
func (s Stage) Install(ctx context.Context, front Backend, call effects.Call) error {
	return s.install(ctx, s.against(front).runner, call)
}

// Run runs an entry point of the serving release for a dependent's binding or, with no name, for the instance.
func (s Stage) Run(ctx context.Context, dependent string, start protocol.Start, archive effects.Archive) (instance.Product, error) {
	if dependent != "" {
		return s.server.Run(ctx, dependent, start, archive)
	}
	return s.runner.Run(ctx, effects.Call{Release: s.change.Serving(), Start: start, Steps: state.ScopeRun, Exports: s.exports(), Archive: archive})
}

// Reapply applies those of an output's objects that are wanted, and waits until they are ready.
func (s Stage) Reapply(ctx context.Context, output state.Output, wanted func(object.ID) bool) error {
	all, err := s.against(s.backend.ForRestore()).runner.Restore(ctx, output, wanted)
	if err != nil {
		return err
	}
	return s.backend.Await(ctx, cluster.Readiness(slices.DeleteFunc(all.Objects.Items(), func(item object.Item) bool { return !wanted(item.ID()) })))
}

// DataOf returns the state of the data that a provider has for the instance, or nil if it makes no binding.
func (s Stage) DataOf(ctx context.Context, provider state.Key) (*state.DataRef, error) {
	offer, err := s.providers.Offer(ctx, binding.Ask{Provider: provider, Entry: protocol.EntryInstall, KeepsRequest: true})
	return offer.Data, err
}
