package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	return "paused, with hand edits of " + shorten(strings.Join(names, ", "), 200)
}

// protects reports whether an instance's objects must be left as they are.
func (r *reconciler) protects(key state.Key) bool {
	return r.paused[key] != nil && !r.paused[key].overwritten
}

// findPaused inspects the paused instances that the file has a say in.
func (r *reconciler) findPaused(ctx context.Context) error {
	for _, m := range r.ownMembers() {
		if !m.record.Paused {
			continue
		}
		inspection, err := r.in.Inspect(ctx, m.key, nil)
		if err != nil {
			return err
		}
		paused := &pause{}
		for _, drift := range inspection.Drift {
			paused.drifted = append(paused.drifted, drift.ObjectID)
		}
		r.paused[m.key] = paused
	}
	unwanted := r.unneeded(nil, slices.Collect(maps.Keys(r.desired.Dependencies)))
	for key, m := range r.unlisted {
		if r.paused[key] != nil && r.changesUnlisted(m, unwanted[key]) {
			r.holdBack(m)
		}
	}
	return nil
}

// ownMembers returns the listed instances and then the unlisted ones, in a fixed order.
func (r *reconciler) ownMembers() []*member {
	var members []*member
	for _, l := range r.listed {
		members = append(members, l.member)
	}
	for _, key := range slices.SortedFunc(maps.Keys(r.unlisted), state.Key.Compare) {
		members = append(members, r.unlisted[key])
	}
	return members
}

// changesUnlisted reports whether a sync would remove an unlisted instance, or give it a new revision.
func (r *reconciler) changesUnlisted(m *member, unwanted bool) bool {
	if unwanted || m.record.Pending != nil || m.reason != state.ReasonDependency {
		return true
	}
	build, follows := r.pinToFollow(m)
	return follows && pkgformat.Compare(build.Manifest, m.current.manifest()) != 0
}

// listedWishes returns the wishes for the listed instances, less the paused ones that stay as they are.
func (r *reconciler) listedWishes() ([]*wish, error) {
	var wishes []*wish
	for _, l := range r.listed {
		if r.paused[l.key] != nil {
			target, err := r.in.newRelease(l.instance.Package, state.Input{}, l.overrides)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", l.key.Name, err)
			}
			unchanged := l.record.Pending == nil && l.reason == l.record.Reason && target.sameAs(l.current) && sameSource(target, l.current)
			if !unchanged {
				r.holdBack(l.member)
			}
		}
		if !r.protects(l.key) {
			wishes = append(wishes, l.wish)
		}
	}
	return wishes, nil
}

// holdBack puts off the file's change of a paused instance, unless the user has asked to overwrite its hand edits.
func (r *reconciler) holdBack(m *member) {
	paused := r.paused[m.key]
	if r.desired.OverwritePaused {
		paused.overwritten = true
		return
	}
	paused.heldBack = true
	r.heldBack = append(r.heldBack, fmt.Sprintf("%s is not synced: the file changes it, but it is %s\n%s", m.key.Name, paused, pausedAdvice(m)))
}

func pausedAdvice(m *member) string {
	return fmt.Sprintf("See `kpkg verify %s -n %s`, and put what must stay into the file. Then sync with --force-conflicts, or after `kpkg repair --resume %[1]s -n %[2]s`",
		m.key.Name, m.namespace)
}

// reportPaused says what becomes of the hand edits. It refuses a plan in which a dependent's change reaches them all the same.
func (r *reconciler) reportPaused(p *Plan) {
	for _, m := range r.ownMembers() {
		switch paused := r.paused[m.key]; {
		case paused == nil || paused.heldBack:
		case paused.overwritten:
			r.notices = append(r.notices, fmt.Sprintf("warning: %s is %s; --force-conflicts lets the file overwrite what was changed by hand", m.key.Name, paused))
		default:
			r.notices = append(r.notices, fmt.Sprintf("%s is left as it is: it is %s", m.key.Name, paused))
		}
	}
	for _, m := range p.changing {
		if !r.protects(m.key) || r.desired.OverwritePaused {
			continue
		}
		paused := r.paused[m.key]
		reached := slices.ContainsFunc(m.planned.objects, func(c *ObjectChange) bool {
			return c.Action != ActionUnchanged && slices.Contains(paused.drifted, c.ObjectID)
		})
		if reached || m.target != nil {
			p.Problems = append(p.Problems, fmt.Sprintf("%s must change for what depends on it, but it is %s\n%s", m.key.Name, paused, pausedAdvice(m)))
		}
	}
}

// pausedBinding returns a binding as the record has it, if its provider is paused and takes part only for
// its dependents: running the provider's code would undo hand edits of the binding's objects. Else it returns nil.
func (r *run) pausedBinding(ctx context.Context, stored *state.Binding) (*product, error) {
	if !r.record.Paused || r.op != state.OpBind || stored == nil || stored.Released {
		return nil, nil
	}
	output := stored.Output
	items, err := r.revive(ctx, output.Objects, output.Secrets)
	if err != nil {
		return nil, err
	}
	made := &product{exports: output.Exports, notes: output.Notes, steps: output.Steps, secrets: output.Secrets, boundTo: output.Bound}
	made.made.add(items...)
	return made, nil
}
