package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/phase"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// Member is one instance's part in a plan. Its exported fields are set once the plan is complete.
type Member struct {
	// Label is how messages name it. See [txn.Graph.Label].
	Label  string
	Change *txn.Change
	// Changes says that executing the plan would change the cluster or the record.
	Changes bool
	// CutShort says that the plan couldn't follow the program to its end.
	CutShort bool
	// Result is what the instance would consist of, as far as the plan could tell.
	Result instance.Product
	// Bindings holds, by dependent, what its bindings would consist of.
	Bindings map[string]state.Binding
	// Outcome is nil for an abandonment.
	Outcome *txn.Outcome
	// Objects holds what would happen to each object.
	Objects []*ObjectChange
	// Approval is what the user agrees to by accepting the plan, and Warnings what they have been told.
	Approval approval.Approval
	Warnings []string

	recorder *recorder
	// One of forward and unwind is set.
	forward *txn.Forward
	unwind  *txn.Unwind
}

// Idle returns a member whose objects the plan leaves alone. Executing it can still amend or tidy the record.
func Idle(c *txn.Change) *Member {
	return &Member{Label: c.Key.Name, Change: &txn.Change{Instance: c.Instance, Op: state.OpBind, Reason: c.Reason, Syncer: c.Syncer}}
}

func (m *Member) pass() txn.Pass {
	if m.unwind != nil {
		return m.unwind
	}
	return m.forward
}

// perform plans the member's work, up to its pruning.
func (m *Member) perform(ctx context.Context) error {
	err := m.recorder.tolerateUnknown(m.pass().Perform(ctx))
	if !errors.Is(err, effects.ErrUnforeseen) {
		return err
	}
	m.CutShort = true
	if m.forward != nil {
		m.forward.CutShort(m.changes())
	}
	return nil
}

// conclude plans the rest of the member's work, once that of its dependents is planned.
func (m *Member) conclude(ctx context.Context, dependents []*Member) error {
	rec := m.recorder
	for _, dependent := range dependents {
		if !m.Change.Binds() || !dependent.changes() {
			continue
		}
		wanted := dependent.Change.BindingWith(m.Change.Key)
		binding, isBound := m.forward.Server().Bound()[wanted.Dependent]
		mayAskAnew := binding.Request != nil && dependent.recorder.Provisional()
		if mayAskAnew || (dependent.CutShort && !isBound) {
			rec.Work("bind " + wanted.String() + ", if it asks")
			_ = rec.Unforeseen("what " + wanted.String() + " asks for") // only noted, as this pass can go on
		}
	}
	err := m.planPruning(ctx)
	if err == nil {
		err = rec.planDisplacement(ctx)
	}
	if err == nil && m.forward != nil && m.changes() && len(rec.found.problems) == 0 {
		err = m.planCheck(ctx)
	}
	m.checkRedo()
	m.checkRecovery()
	m.Change.Secrets.Unstage()
	m.audit()
	rec.checkOwned(ctx)
	return err
}

func (m *Member) planPruning(ctx context.Context) error {
	c, rec := m.Change, m.recorder
	switch {
	case m.CutShort && rec.options.DiffOnly && c.Target.SameAs(c.Current):
		// With the same input, the record stands in for the rest of the program.
		return m.forward.RestoreInstalled(ctx, func(id object.ID) bool { return rec.found.byID[id] == nil })
	case m.CutShort && c.Target != nil:
		// What the program would still have applied can't be told from what it would have dropped.
		return rec.showVanished(ctx)
	case m.CutShort && !c.Op.Removes():
		return nil
	}
	keptFor, err := m.pass().Prune(ctx)
	if err != nil {
		return err
	}
	rec.showKept(keptFor)
	if m.unwind != nil {
		return m.unwind.AwaitRestored(ctx)
	}
	return nil
}

// planCheck learns which permissions the check needs, and which Jobs it runs. Its verdict means nothing in a plan.
func (m *Member) planCheck(ctx context.Context) error {
	err := m.forward.Check(ctx)
	if _, failed := errors.AsType[*effects.ProgramError](err); failed || errors.Is(err, effects.ErrUnforeseen) {
		return nil
	}
	return err
}

// changes reports whether executing would change the cluster or the record.
// A Job, command or request outside a step is no change in itself, and neither is clearing away the Jobs of an upgrade.
func (m *Member) changes() bool {
	c, found := m.Change, m.recorder.found
	if c.AlreadyRemoved() {
		return false
	}
	if !m.keepsRecord() || c.Record.Pending != nil || found.hasWork || len(found.problems) > 0 {
		return true
	}
	return slices.ContainsFunc(found.objects, func(o *ObjectChange) bool {
		spentJob := o.Action == ssa.Delete && object.IsJob(o.ObjectID) && c.Op == state.OpUpgrade
		return o.Action != ssa.Unchanged && o.Action != ssa.Run && o.Action != ssa.Temporary && !spentJob
	})
}

// keepsRecord reports whether the change asks for just what the record has, so that only the objects decide whether it is a change.
func (m *Member) keepsRecord() bool {
	c := m.Change
	if c.Backup != "" {
		return false // the record notes the restore, and its way back, also if all the data is a provider's
	}
	if c.Op != state.OpUpgrade {
		return c.Op == state.OpBind
	}
	sameRelease := c.Target.SameAs(c.Current) && c.Target.SameSource(c.Current)
	return sameRelease && c.KeepsRelations() && c.Reason == c.Record.Reason
}

// checkAmendment is for a change that resumes with other values. It refuses those that would leave a begun step half done.
// [phase.Admit] can't tell that, as it takes running the program.
func (m *Member) checkAmendment() error {
	c := m.Change
	if c.Target == nil || !c.Resumes() || c.Target.SameAs(c.Unfinished) {
		return nil
	}
	stranded := slices.ContainsFunc(c.Record.StepsAfter(c.Record.LastRevision), func(step state.Step) bool {
		return step.Scope == "" && !step.Finished && !slices.Contains(m.pass().Result().Steps, step.Name)
	})
	if stranded && phase.Of(c.Record).CanUnwind() {
		return &instance.UnfinishedError{Key: c.Key, Pending: c.Record.Pending}
	}
	m.recorder.Warn("these values and patches replace those of the unfinished change")
	return nil
}

// checkRedo makes it a problem of the plan if the program doesn't come to the step that is to run again.
func (m *Member) checkRedo() {
	pending := m.recorder.journal.Pending()
	if pending.Redo.Name != "" && !pending.Redone && !m.CutShort && m.forward != nil {
		m.recorder.found.refuse(fmt.Errorf("the program doesn't come to the step %s with this version and these values, so it can't be run again\n"+
			"Such a step is for one upgrade only: roll back to before it, and upgrade again", pending.Redo.Name))
	}
}

// seal sets the member's exported fields.
func (m *Member) seal() {
	found := m.recorder.found
	m.Changes, m.Result, m.Objects, m.Warnings = m.changes(), *m.pass().Result(), found.objects, found.warnings
	m.Approval = found.approval
	m.Approval.Provisional = m.recorder.timeline.unforeseen != "" || m.hasProvisionalObjects()
	m.Approval.AnyMilestone = m.recorder.timeline.provisional()
	if m.forward != nil {
		m.Outcome, m.Bindings = m.forward.Outcome(), m.forward.Server().Bound()
	}
}

func (m *Member) hasProvisionalObjects() bool {
	return slices.ContainsFunc(m.Objects, func(o *ObjectChange) bool { return o.Provisional })
}

// Creates returns the objects that the change makes, and that are no part of the installed revision.
func (m *Member) Creates() []object.ID {
	var ids []object.ID
	for _, o := range m.Objects {
		if o.Action == ssa.Create && !m.recorder.applier.Installed().Has(o.ObjectID) {
			ids = append(ids, o.ObjectID)
		}
	}
	return ids
}

// describe returns the change as the user sees it, with no secret in it.
func (m *Member) describe() *Change {
	c, rec := m.Change, m.recorder
	redact := rec.redactor.Text
	redactAll := func(texts []string) (redacted []string) {
		for _, text := range texts {
			redacted = append(redacted, redact(text))
		}
		return redacted
	}
	shown := &Change{
		Key: c.Key, Name: c.Key.Name, Namespace: c.Namespace, Operation: c.Op, Package: rec.journal.Record().Summary().Release.Package,
		Reason: c.Reason, Resumes: c.Resumes(), Objects: append([]*ObjectChange{}, m.Objects...),
		Work: redactAll(rec.timeline.work), Warnings: redactAll(m.Warnings), Unvalidated: rec.found.unvalidated,
		Unforeseen: redact(rec.timeline.unforeseen), Lookups: redactAll(rec.found.lookups),
	}
	if m.sumsUpPowers() {
		shown.CallOuts = redactAll(sets.List(m.Approval.CalledOut))
	}
	if shown.Unforeseen == "" && m.hasProvisionalObjects() {
		shown.DependsOn = redact(rec.timeline.dependsOn)
	}
	if c.Backup != "" {
		shown.Operation = state.OpRestore
	}
	if c.Action != nil {
		shown.Action = c.Action.Name
	}
	if rel := cmp.Or(c.Target, c.Active(), c.Latest); rel != nil {
		shown.Origin = rel.Origin.String()
		if pkg := rel.Opened(); pkg != nil {
			shown.Signer, shown.Unsigned = pkg.Signer, pkg.Signer == ""
		}
	}
	from, to := c.Current, c.Target
	switch c.Op {
	case state.OpBind, state.OpRun:
		to = from
	case state.OpAbandon:
		from, to = c.Unfinished, c.Current
	}
	shown.From, shown.To = from.FullVersion(), to.FullVersion()
	return shown
}
