package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// taker is an entry that is left out before its objects are known. What another instance drops may have been moved to it.
type taker struct {
	key  state.Key
	home string
	// places holds the namespaces in which it has objects, and "" if it has cluster-scoped ones.
	places sets.Set[string]
	// authored says that the user can put any object into it, as they can't into a published program.
	authored bool
}

// isNear reports whether an object, of an instance with some home, is where the entry has or makes its own.
func (t *taker) isNear(ownersHome string, id object.ID) bool {
	return ownersHome == t.home || t.places.Has(id.Namespace)
}

// spareMoving keeps the changes from deleting what an entry that is left out may want. An upgrade goes on without those deletions, and a removal waits.
func (r *reconciler) spareMoving(ctx context.Context, changes []*txn.Change) error {
	takers, err := r.takers(ctx)
	if err != nil || len(takers) == 0 {
		return err
	}
	for _, c := range changes {
		if c.Current == nil || (c.Target == nil && !c.Op.Removes()) {
			continue
		}
		ids, err := movableIDs(c)
		if err != nil {
			return &plan.Failures{c.Key: err}
		}
		if c.Op.Removes() {
			r.holdRemoval(c, ids, takers)
		} else {
			c.Spared = r.spared(c, ids, takers)
		}
	}
	return nil
}

// spared returns, with the reason, those of an upgrade's objects that it is not to delete. An authored entry can name any namespace.
func (r *reconciler) spared(c *txn.Change, ids []object.ID, takers []*taker) (spared map[object.ID]string) {
	for _, id := range ids {
		if i := slices.IndexFunc(takers, func(t *taker) bool { return t.authored || t.isNear(c.Namespace, id) }); i >= 0 {
			spared = collect.With(spared, id, "it may move to "+r.scope.describe(takers[i].key, c.Key)+"; a later sync deletes it")
		}
	}
	return spared
}

// holdRemoval goes by nearness, or one broken chart would hold back every removal in the cluster.
func (r *reconciler) holdRemoval(c *txn.Change, ids []object.ID, takers []*taker) {
	for _, id := range ids {
		// Most charts have some cluster-scoped object, so that is no sign of a move.
		mayGain := func(t *taker) bool {
			return t.authored && t.isNear(c.Namespace, id) && (id.Namespace != "" || c.Namespace == t.home)
		}
		if i := slices.IndexFunc(takers, mayGain); i >= 0 {
			r.scope.skip(c.Key, takers[i].key, "its objects may move to %s")
			return
		}
	}
}

// movableIDs returns an instance's objects, and those whose deletion an earlier change has put off. Jobs have done their work.
func movableIDs(c *txn.Change) ([]object.ID, error) {
	ids, err := c.Current.IDs()
	for _, kept := range c.Record.Kept {
		if kept.InUse {
			ids = append(ids, kept.ObjectID)
		}
	}
	return slices.DeleteFunc(ids, object.IsJob), err
}

func (r *reconciler) takers(ctx context.Context) ([]*taker, error) {
	s := r.scope
	var takers []*taker
	for _, key := range s.listed {
		if r.isUnasked(key) {
			// Its record isn't read, as a few entries of a large file must sync quickly.
			if t := s.newTaker(key); t.authored {
				takers = append(takers, t)
			}
			continue
		}
		if isUnknown := (s.isAside(key) && !r.desired.Settled.Planned[key]) || slices.Contains(r.heldKeys, key); !isUnknown {
			continue
		}
		if s.takers[key] == nil {
			t, err := r.readTaker(ctx, key)
			if err != nil {
				return nil, err
			}
			s.takers[key] = t
		}
		takers = append(takers, s.takers[key])
	}
	return takers, nil
}

// isUnasked reports whether a sync of named entries leaves an entry alone.
func (r *reconciler) isUnasked(key state.Key) bool {
	return len(r.desired.Only) > 0 && r.scope.alone[key] && !slices.ContainsFunc(r.desired.Settled.Outcomes, func(o Outcome) bool { return o.Key == key })
}

func (s *scope) newTaker(key state.Key) *taker {
	entry, home := s.entries[key], s.homeOf(key)
	return &taker{key: key, home: home, places: sets.New(home), authored: entry.Authored || entry.manifest().Runtime.Declarative()}
}

// readTaker adds what the entry's record shows.
func (r *reconciler) readTaker(ctx context.Context, key state.Key) (*taker, error) {
	t := r.scope.newTaker(key)
	if r.scope.present[key].Revision == 0 {
		return t, nil
	}
	inst, err := r.env.Store.Read(ctx, key)
	if cluster.Interrupted(ctx, err) {
		return nil, cmp.Or(err, context.Cause(ctx))
	}
	if err != nil {
		t.authored = true // for all that is known, and one entry's record must not stop the others
		return t, nil
	}
	t.authored = t.authored || inst.Current.Declarative()
	ids, _ := inst.Current.IDs() // a damaged revision leaves its home, and is reported when the entry is planned
	for _, id := range ids {
		t.places.Insert(id.Namespace)
	}
	return t, nil
}

// move is an object that one instance drops, and that the plan has refused to another, as the first still has it.
type move struct {
	id       object.ID
	from, to state.Key
	// drops is false if the first instance doesn't change.
	drops bool
	// declarative says that the first has no program, and so no steps and no secrets of its own that forgetting it would lose.
	declarative bool
}

func findMoves(p *plan.Plan) (moves []move) {
	wanted := map[object.ID]state.Key{}
	for _, m := range p.Members {
		for _, shown := range m.Objects {
			if shown.Action == ssa.Foreign {
				wanted[shown.ObjectID] = m.Change.Key
			}
		}
	}
	for _, m := range p.Members {
		if m.Change.Op == state.OpBind {
			continue
		}
		ids, _ := movableIDs(m.Change) // the plan has read them
		for _, id := range ids {
			if to, isWanted := wanted[id]; isWanted && !m.Result.Objects.Has(id) {
				moves = append(moves, move{id, m.Change.Key, to, m.Changes, m.Change.Current.Declarative()})
			}
		}
	}
	return moves
}

func (m move) advice() string {
	const rule = "An object can't pass from one instance to another in one sync. "
	switch {
	case m.declarative:
		return fmt.Sprintf(rule+"To move it as it is, run `kpkg forget %s%s`, and sync with --adopt", m.from.Name, m.from.NamespaceFlag())
	case object.IsDataKind(m.id):
		return "A program's data stays with its instance, so keep it in " + m.from.From(m.to.Namespace)
	}
	return fmt.Sprintf(rule+"To move it, first sync a file that has it in neither %s nor %s, with no entry failing", m.from.From(m.to.Namespace), m.to.Name)
}

// hold keeps the object where it is.
func (m move) hold(s *scope) {
	if m.drops {
		s.skip(m.from, m.to, "it would drop "+strings.ReplaceAll(m.id.String(), "%", "%%")+", which moves to %s")
	}
}
