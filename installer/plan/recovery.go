package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/ssa"
)

// Mismatch is how far a plan is from describing the live objects.
type Mismatch struct{ changed, unexplained, created []object.ID }

// Mismatch compares a recovery's plan with the objects that are left.
func (m *Member) Mismatch() Mismatch {
	var found Mismatch
	for _, shown := range m.recorder.found.objects {
		switch shown.Action {
		case ssa.Update, ssa.Recreate, ssa.Delete:
			found.changed = append(found.changed, shown.ObjectID)
		case ssa.Create:
			found.created = append(found.created, shown.ObjectID)
		case ssa.Keep:
			found.unexplained = append(found.unexplained, shown.ObjectID)
		}
	}
	return found
}

// Exact reports whether the plan accounts for all but what any instance may have left: kept data, and the Jobs of finished steps.
func (a Mismatch) Exact() bool {
	surprising := func(id object.ID) bool { return !object.IsDataKind(id) && !object.IsJob(id) }
	return len(a.changed)+len(a.created) == 0 && !slices.ContainsFunc(a.unexplained, surprising)
}

// Compare sorts the closer match first.
func (a Mismatch) Compare(b Mismatch) int {
	return cmp.Or(cmp.Compare(len(a.changed), len(b.changed)), cmp.Compare(len(a.unexplained), len(b.unexplained)), cmp.Compare(len(a.created), len(b.created)))
}

// checkRecovery makes it a problem of the plan if rebuilding the record would replace or invent anything.
func (m *Member) checkRecovery() {
	c, options, refuse := m.Change, m.recorder.options, m.recorder.found.refuse
	if c.Recovery == nil {
		return
	}
	const advice = "Give the package, version, values and patches that it had: --dry-run shows what differs. To let the objects change, add --adopt"
	switch found := m.Mismatch(); {
	case options.Policy.Adopt:
	case len(found.changed) > 0:
		refuse(fmt.Errorf("rebuilding its record from %s %s would change %s\n%s", c.Target.Package, c.Target.Version, object.DescribeIDs(found.changed), advice))
	case len(found.unexplained) > 0 && len(found.unexplained) == len(c.Recovery.Objects):
		refuse(fmt.Errorf("%s %s makes none of its objects, which are %s\n%s", c.Target.Package, c.Target.Version, object.DescribeIDs(found.unexplained), advice))
	case m.CutShort:
		refuse(errors.New("the plan can't show that rebuilding its record changes no object\nTo go on all the same, add --adopt"))
	}
	if invented := c.Secrets.New(); len(invented) > 0 && !options.Regenerate {
		refuse(&secret.LostError{Key: c.Key, Specs: invented})
	}
}
