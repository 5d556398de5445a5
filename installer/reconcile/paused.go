package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// pause is what a sync makes of a paused instance. Any such instance may hold a hot fix, also one
// that shows no drift: an added field, or a value that was set with `kpkg upgrade`.
type pause struct {
	// drifted holds the objects that were edited or deleted by hand.
	drifted []state.ObjectID
	// overwritten says that the file changes the instance, and the user has agreed to lose its hot fix.
	overwritten bool
	// heldBack says that the file changes the instance, and the change waits.
	heldBack bool
}

// String completes "NAME is".
func (p *pause) String() string {
	if len(p.drifted) == 0 {
		return "paused"
	}
	names := make([]string, len(p.drifted))
	for i, id := range p.drifted {
		names[i] = id.String()
	}
	return "paused, with hand edits of " + message.Shorten(strings.Join(names, ", "), 200)
}

// protects reports whether an instance's objects must be left as they are.
func (r *reconciler) protects(key state.Key) bool {
	return r.paused[key] != nil && !r.paused[key].overwritten
}

// findPaused inspects the paused instances that the file has a say in.
func (r *reconciler) findPaused(ctx context.Context) error {
	for _, c := range r.ownInstances() {
		if !c.Record.Paused {
			continue
		}
		inspection, err := r.env.Inspector.Inspect(ctx, c.Key, nil)
		if err != nil {
			return &plan.Failures{c.Key: err}
		}
		paused := &pause{}
		for _, drift := range inspection.Drift {
			paused.drifted = append(paused.drifted, drift.ObjectID)
		}
		r.paused[c.Key] = paused
	}
	unwanted := r.unneeded(plan.Empty(), slices.Collect(maps.Keys(r.desired.Dependencies)))
	for key, c := range r.unlisted {
		if r.paused[key] != nil && r.changesUnlisted(c, unwanted[key]) {
			r.holdBack(c)
		}
	}
	return nil
}

// ownInstances returns the listed instances and then the unlisted ones, in a fixed order.
func (r *reconciler) ownInstances() []*txn.Change {
	var members []*txn.Change
	for _, l := range r.listed {
		members = append(members, l.Change)
	}
	for _, key := range slices.SortedFunc(maps.Keys(r.unlisted), state.Key.Compare) {
		members = append(members, r.unlisted[key])
	}
	return members
}

// changesUnlisted reports whether a sync would remove an unlisted instance, or give it a new revision.
func (r *reconciler) changesUnlisted(c *txn.Change, unwanted bool) bool {
	if unwanted || c.Record.Pending != nil || c.Reason != state.ReasonDependency {
		return true
	}
	build, follows := r.pinToFollow(c)
	return follows && pkgformat.Compare(build.Manifest, c.Current.Manifest()) != 0
}

// listedGoals returns the goals for the listed instances, less the paused ones that stay as they are.
func (r *reconciler) listedGoals() ([]*choose.Goal, error) {
	var goals []*choose.Goal
	for _, l := range r.listed {
		if r.paused[l.Key] != nil {
			target, err := instance.NewRelease(l.entry.Package, state.Input{}, l.Overrides, r.env.Store.Redactor)
			if err != nil {
				return nil, &plan.Failures{l.Key: err}
			}
			unchanged := l.Record.Pending == nil && l.Reason == l.Record.Reason && target.SameAs(l.Current) && target.SameSource(l.Current)
			if !unchanged {
				r.holdBack(l.Change)
			}
		}
		if !r.protects(l.Key) {
			goals = append(goals, l.Goal)
		}
	}
	return goals, nil
}

// holdBack puts off the file's change of a paused instance, unless the user has asked to overwrite its hand edits.
func (r *reconciler) holdBack(c *txn.Change) {
	paused := r.paused[c.Key]
	if r.desired.OverwritePaused {
		paused.overwritten = true
		return
	}
	paused.heldBack = true
	r.hold(c.Key, fmt.Sprintf("%s is not synced: the file changes it, but it is %s\n%s", r.scope.label(c.Key), paused, pausedAdvice(c)))
}

func pausedAdvice(c *txn.Change) string {
	return fmt.Sprintf("See `kpkg verify %s -n %s`, and put what must stay into the file. Then sync with --force-conflicts, or after `kpkg repair --resume %[1]s -n %[2]s`",
		c.Key.Name, c.Namespace)
}

// reportPaused says what becomes of the hand edits. It refuses a plan in which a dependent's change reaches them all the same.
func (r *reconciler) reportPaused(p *plan.Plan) {
	for _, c := range r.ownInstances() {
		switch paused := r.paused[c.Key]; {
		case paused == nil || paused.heldBack:
		case paused.overwritten:
			r.notices = append(r.notices, fmt.Sprintf("warning: %s is %s; --force-conflicts lets the file overwrite what was changed by hand", r.scope.label(c.Key), paused))
		default:
			r.notices = append(r.notices, fmt.Sprintf("%s is left as it is: it is %s", r.scope.label(c.Key), paused))
		}
	}
	for _, m := range p.Changing() {
		c := m.Change
		if !r.protects(c.Key) || r.desired.OverwritePaused {
			continue
		}
		paused := r.paused[c.Key]
		reached := slices.ContainsFunc(m.Objects, func(shown *plan.ObjectChange) bool {
			return shown.Action != ssa.Unchanged && slices.Contains(paused.drifted, shown.ObjectID)
		})
		if reached || c.Target != nil {
			for _, key := range changersOf(p, c) {
				p.Refuse(key, fmt.Sprintf("%s must change for what depends on it, but it is %s\n%s", r.scope.label(c.Key), paused, pausedAdvice(c)))
			}
		}
	}
}

// changersOf returns the dependents for whose sake a provider changes, or the provider if the plan has none.
func changersOf(p *plan.Plan, provider *txn.Change) (keys []state.Key) {
	for _, m := range p.Changing() {
		if slices.Contains(p.Graph.Providers(m.Change), provider) {
			keys = append(keys, m.Change.Key)
		}
	}
	if len(keys) == 0 {
		return []state.Key{provider.Key}
	}
	return keys
}
