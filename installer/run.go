package installer

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/state"
)

// run is one pass over a member's work, against one world.
type run struct {
	*member
	in    *Installer
	world world
	// ledger is this pass's own copy of the record, with the change pending.
	ledger *state.Record
	// unwinding says that the pass returns to the installed revision.
	unwinding bool
	// succeeded says that the pass has done its work and passed its check, whatever becomes of the other members.
	succeeded bool
	// checking says that the program's check is running.
	checking bool
	// outside says that the pass is no transaction's, and leaves the record alone: it checks or repairs.
	outside bool
	// result is what the instance consists of when the pass is done.
	result product
	// notUndone names the steps whose work stays though their change is taken back.
	notUndone []string
	// keptFor says why pruning has kept an object whose kind doesn't explain it.
	keptFor map[kube.ID]string
	// recordedIDs holds the objects of the installed revision and its bindings, once listRecorded has run.
	recordedIDs  map[kube.ID]bool
	listRecorded sync.Once

	// bindMu lets one dependent at a time use the pass.
	bindMu sync.Mutex
	// bound holds, by dependent, the bindings that this pass has made or confirmed.
	bound map[string]*product
	// released holds the dependents that this pass has unbound: true if their data is purged.
	released map[string]bool
}

// product is what a program's run, or one of its steps, has made.
type product struct {
	made    inventory
	exports map[string]json.RawMessage
	notes   []string
	steps   []string
	secrets []state.SecretSpec
	// ownPatches are those that the program made to objects in made.
	ownPatches []state.ObjectPatch
	// boundTo names the providers that have made a binding for it.
	boundTo []string
	// asked names the dependencies that the program has asked for.
	asked []string
}

func (p *product) output() state.Output {
	return state.Output{Objects: p.made.encoded(), Exports: p.exports, Notes: p.notes, Steps: p.steps, Bound: p.boundTo, Secrets: p.secrets, Patches: p.ownPatches}
}

// perform does the member's work, up to the point where its objects are ready.
func (r *run) perform(ctx context.Context) error {
	err := r.secureSecrets(ctx)
	switch {
	case err != nil:
		return err
	case r.unwinding:
		return r.unwind(ctx)
	case r.op.Removes():
		return r.uninstall(ctx)
	case r.op == state.OpBind:
		if err := r.restore(ctx, r.current.output, func(kube.ID) bool { return false }); err != nil {
			return err
		}
		return r.bindKnown(ctx)
	case r.op == state.OpRun:
		err = r.act(ctx)
	case r.op == state.OpRollback:
		err = r.rollBack(ctx)
	default:
		err = r.install(ctx)
	}
	// A dependent's code may need its provider running, even if the user doesn't wait.
	if err == nil && (!r.in.NoWait || len(r.dependents) > 0) {
		err = r.world.await(ctx, readiness(r.result.made.items()))
	}
	if err != nil {
		return err
	}
	return r.bindKnown(ctx)
}

func (r *run) install(ctx context.Context) error {
	start := protocol.Start{Entry: protocol.EntryInstall}
	if r.current != nil {
		start.Entry, start.From = protocol.EntryUpgrade, r.current.previous()
	}
	s, err := r.call(ctx, r.target, start, "")
	if s != nil {
		r.result = s.product
	}
	if err != nil {
		return err
	}
	if err := s.checkPatches(); err != nil {
		return err
	}
	return r.inheritDataID(ctx)
}

func (rel *release) previous() *protocol.Previous {
	if rel == nil {
		return nil
	}
	return &protocol.Previous{Version: rel.Version, Config: rel.config}
}

// check asks the program whether the app really works.
func (r *run) check(ctx context.Context) error {
	if r.target == nil || r.unwinding || r.in.NoWait || r.in.NoHooks || !r.target.handles(protocol.EntryCheck) {
		return nil
	}
	if _, err := r.in.findPackage(ctx, r.target); err != nil && r.op == state.OpRollback {
		r.world.tell(newsWarning, "the check of "+r.target.Version+" is skipped, as its program can't be found")
		return nil
	}
	r.world.tell(newsProgress, "checking")
	r.checking = true
	defer func() { r.checking = false }()
	_, err := r.call(ctx, r.target, protocol.Start{Entry: protocol.EntryCheck}, state.ScopeRun)
	if err != nil && !cutOff(ctx, err) {
		err = &CheckError{r.key, err}
	}
	return err
}

func (rel *release) handles(entry protocol.Entry) bool {
	return rel.input.Metadata.Handles(string(entry))
}

func (r *run) uninstall(ctx context.Context) error {
	if r.unfinished != nil && r.ledger.Pending.NoReturn == "" && !r.ledger.Pending.Pruning {
		if err := r.stopJobs(ctx); err != nil {
			return err
		}
		steps := slices.DeleteFunc(r.ledger.StepsAfter(r.ledger.LastRevision), func(s state.Step) bool { return s.Scope != "" })
		if err := r.undo(ctx, steps, r.unfinished, r.current); err != nil {
			return err
		}
	}
	if r.current == nil || r.in.NoHooks || !r.current.handles(protocol.EntryUninstall) || r.ledger.Pending.Pruning {
		return nil
	}
	if _, err := r.call(ctx, r.current, protocol.Start{Entry: protocol.EntryUninstall}, state.ScopeRun); err != nil {
		return withHint(ctx, err, "--no-hooks", "To remove it without running its code, add --no-hooks")
	}
	return nil
}

// act runs an action. What the action applies lasts only for its run, data aside.
func (r *run) act(ctx context.Context) error {
	s, err := r.call(ctx, r.current, protocol.Start{Entry: protocol.EntryAction, Action: r.action}, state.ScopeRun)
	if err != nil {
		return err
	}
	renewed := r.ledger.Pending.Renewed
	if len(renewed) > 0 {
		if err := r.passNoReturn(ctx, "it has renewed a secret"); err != nil {
			return err
		}
		if err := r.world.saveSecrets(ctx, renewed); err != nil {
			return err
		}
	}
	touched := r.touched()
	err = r.restore(ctx, r.current.output, func(id kube.ID) bool {
		return touched[id] || len(renewed) > 0 && kube.KindOf(id) == kube.KindSecret
	})
	r.result.notes = s.notes
	return err
}

func (r *run) passNoReturn(ctx context.Context, why string) error {
	if r.unwinding || r.ledger.Pending.NoReturn != "" {
		return nil
	}
	return r.world.journal(ctx, func(record *state.Record) { record.Pending.NoReturn = why })
}

func (r *run) touched() map[kube.ID]bool { return setOf(r.ledger.Pending.Touched) }

func setOf[T comparable](values []T) map[T]bool {
	set := make(map[T]bool, len(values))
	for _, value := range values {
		set[value] = true
	}
	return set
}

// readiness returns the goal of being ready for the items that take time over it.
func readiness(items []item) []kube.Goal {
	var goals []kube.Goal
	for _, it := range items {
		if kube.HasReadiness(it.ID()) {
			goals = append(goals, kube.Goal{Target: it.Target})
		}
	}
	return goals
}
