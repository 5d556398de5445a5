// Package apart divides a plan into transactions that succeed or fail apart, and runs them. It is not for import.
package apart

import (
	"bytes"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// group is the members of one transaction, in the plan's order.
type group struct {
	members []*plan.Member
	// after holds the groups that must have committed first.
	after []*group
}

// order maps each member to those that must not commit later than it. Members that lead to each other are one transaction.
type order map[*plan.Member][]*plan.Member

func (o order) follow(later, earlier *plan.Member) {
	if later != earlier {
		o[later] = append(o[later], earlier)
	}
}

func (o order) tie(a, b *plan.Member) {
	o.follow(a, b)
	o.follow(b, a)
}

// split divides the members that change into the smallest groups that can commit by themselves.
func split(p *plan.Plan) []*group {
	changing, o := p.Changing(), order{}
	o.addRelations(p, changing)
	o.addUnfinished(changing)
	o.addObjects(changing)
	o.addReplacements(changing)

	var groups []*group
	groupOf := map[*plan.Member]*group{}
	for i, m := range changing {
		if groupOf[m] != nil {
			continue
		}
		g, earlier := &group{members: []*plan.Member{m}}, o.reachedFrom(m)
		groups, groupOf[m] = append(groups, g), g
		for _, other := range changing[i+1:] {
			if earlier[other] && collect.Reaches(o, other, m) {
				g.members, groupOf[other] = append(g.members, other), g
			}
		}
	}
	for _, m := range changing {
		for _, earlier := range o[m] {
			if g := groupOf[m]; g != groupOf[earlier] {
				g.after = collect.Union(g.after, []*group{groupOf[earlier]})
			}
		}
	}
	return groups
}

func (o order) reachedFrom(m *plan.Member) map[*plan.Member]bool {
	return collect.Closure(o[m], func(later *plan.Member) []*plan.Member { return o[later] })
}

// addRelations has dependents follow their providers, or go with them.
func (o order) addRelations(p *plan.Plan, changing []*plan.Member) {
	members, dependents := map[state.Key]*plan.Member{}, map[*plan.Member][]*plan.Member{}
	for _, m := range changing {
		members[m.Change.Key] = m
	}
	for _, m := range changing {
		for _, c := range p.Graph.Providers(m.Change) {
			if provider := members[c.Key]; provider != nil {
				dependents[provider] = append(dependents[provider], m)
			}
		}
		for _, key := range m.Change.After {
			if earlier := members[key]; earlier != nil {
				o.follow(m, earlier)
			}
		}
	}
	for _, provider := range changing {
		// What comes only for one dependent's sake is undone with it.
		c := provider.Change
		onlyServes := c.Op == state.OpBind || (c.Current == nil && !c.Awaited)
		servesOne := onlyServes && len(dependents[provider]) == 1
		for _, dependent := range dependents[provider] {
			if !servesOne && mayCommitFirst(provider, dependent) {
				o.follow(dependent, provider)
			} else {
				o.tie(dependent, provider)
			}
		}
	}
}

// mayCommitFirst reports whether a provider's change can be made without its dependent's, and can stay if that one is undone.
func mayCommitFirst(provider, dependent *plan.Member) bool {
	from, to := provider.Change, dependent.Change
	if from.Backward() || to.Backward() {
		return false
	}
	if from.Binds() && !bindsAhead(provider, dependent) {
		return false
	}
	if from.Current == nil || from.Target == nil || to.Current == nil {
		return true
	}
	for name, key := range to.Current.Relations.Uses {
		if key == from.Key && !stillFits(from.Target.Manifest(), name, to.Current.Manifest().RangeOf(name)) {
			return false
		}
	}
	return provider.CutShort || maps.EqualFunc(from.Current.Output.Exports, provider.Result.Exports, object.SameJSON)
}

func stillFits(provider pkgformat.Manifest, name, versionRange string) bool {
	version := provider.Version
	if name != provider.Name {
		version = provider.Provides[name]
	}
	return versionRange == "" || versionRange == "*" || pkgformat.InRange(version, versionRange)
}

// bindsAhead reports whether the plan knows all that a dependent will ask of its provider, and that takes nothing from its installed revision.
func bindsAhead(provider, dependent *plan.Member) bool {
	c := dependent.Change
	planned, isPlanned := provider.Bindings[c.BindingWith(provider.Change.Key).Dependent]
	mayAskUnforeseen := dependent.CutShort && (provider.CutShort || !isPlanned)
	mayAskAnew := dependent.Approval.AnyMilestone && planned.Request != nil
	if mayAskUnforeseen || mayAskAnew {
		return false
	}
	stored := provider.Change.Record.BindingOf(c.Key, c.Namespace)
	if stored == nil || stored.Released || c.Op == state.OpBind {
		return true
	}
	staysBound := dependent.CutShort || slices.Contains(dependent.Result.BoundTo, provider.Change.Key.From(c.Namespace))
	sameBinding := bytes.Equal(stored.Request, planned.Request) && maps.EqualFunc(stored.Output.Exports, planned.Output.Exports, object.SameJSON)
	return staysBound && sameBinding
}

// addUnfinished keeps together what an earlier run has begun together.
func (o order) addUnfinished(changing []*plan.Member) {
	first := map[string]*plan.Member{}
	for _, m := range changing {
		pending := m.Change.Record.Pending
		switch {
		case pending == nil:
		case first[pending.Transaction] == nil:
			first[pending.Transaction] = m
		default:
			o.tie(m, first[pending.Transaction])
		}
	}
}

// addObjects orders the members by what their objects refer to, which no relations show.
// What one makes must stay once another has come to use it, and what one deletes must stay until another has ceased to.
func (o order) addObjects(changing []*plan.Member) {
	writers, makers, deleters := map[object.ID]*plan.Member{}, map[reference][]*plan.Member{}, map[reference][]*plan.Member{}
	for _, m := range changing {
		for _, shown := range m.Objects {
			if shown.Action == ssa.Unchanged || shown.Action == ssa.Keep {
				continue
			}
			if other := writers[shown.ObjectID]; other != nil {
				o.tie(m, other)
			}
			writers[shown.ObjectID] = m
			_, after := shown.States()
			for _, ref := range namesOf(shown.ObjectID, after) {
				if shown.Action == ssa.Delete {
					deleters[ref] = append(deleters[ref], m)
				} else if shown.Action == ssa.Create || ref.kind == kindDefinition {
					makers[ref] = append(makers[ref], m)
				}
			}
		}
	}
	for _, m := range changing {
		for _, shown := range m.Objects {
			before, after := shown.States()
			for _, ref := range referencesOf(after) {
				for _, maker := range makers[ref] {
					o.follow(m, maker)
				}
			}
			if len(deleters) == 0 {
				continue
			}
			for _, ref := range referencesOf(before) {
				for _, deleter := range deleters[ref] {
					o.follow(deleter, m)
				}
			}
		}
	}
}

// addReplacements has a removal wait for the first installs that may take its place.
func (o order) addReplacements(changing []*plan.Member) {
	for _, leaving := range changing {
		if !leaving.Change.Op.Removes() || leaving.Change.Reason == state.ReasonDependency {
			continue
		}
		for _, coming := range changing {
			c := coming.Change
			if c.Current == nil && c.Target != nil && c.Awaited && MayReplace(c.Key, c.Target.Package, leaving.Change.Record.Summary()) {
				o.follow(leaving, coming)
			}
		}
	}
}

// MayReplace reports whether a new instance of a package may be meant to take over from one that leaves, as after a rename or a move.
func MayReplace(key state.Key, pkg string, leaving state.Summary) bool {
	return key.Namespace == leaving.Key().Namespace || key.Name == leaving.Name || pkg == leaving.Release.Package
}

func (g *group) changes() []*txn.Change {
	changes := make([]*txn.Change, len(g.members))
	for i, m := range g.members {
		changes[i] = m.Change
	}
	return changes
}
