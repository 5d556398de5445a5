package reconcile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/installer/apart"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// scope is the part of a file that a sync plans for. It only shrinks.
type scope struct {
	desired    Desired
	recommends bool
	// listed holds the entries' keys in their order.
	listed  []state.Key
	entries map[state.Key]DesiredInstance
	present map[state.Key]state.Summary

	// aside holds the instances that have failed, or are skipped. Nothing that depends on one is planned.
	aside map[state.Key]setback
	// alone holds those that are done already, or that the user has not asked for.
	alone map[state.Key]bool
	// takers remembers what has been read of the entries that are left out.
	takers map[state.Key]*taker
}

// setback is why an instance is set aside.
type setback struct {
	result Result
	reason string
	// cause is the instance for which it is skipped.
	cause state.Key
}

func newScope(desired Desired, present []state.Summary, recommends bool) *scope {
	s := indexed(desired, present, recommends)
	for _, o := range desired.Settled.Outcomes {
		if o.Result.leftOut() {
			s.aside[o.Key] = setback{result: o.Result, reason: o.Reason}
		} else if s.isListed(o.Key) {
			s.alone[o.Key] = true
		}
	}
	unresolved := map[state.Key]error{}
	for _, entry := range desired.Instances {
		switch key := desired.keyOf(entry); {
		case entry.Unresolved:
			unresolved[key] = entry.Err
		case entry.Err != nil:
			s.fail(key, entry.Err.Error())
		case entry.Package == nil:
			s.alone[key] = true
		}
	}
	s.failOrSkip(unresolved)
	for _, key := range desired.Unlisted {
		if _, isNeeded := desired.Dependencies[key]; len(desired.Only) > 0 && !isNeeded {
			s.alone[key] = true
		}
	}
	s.spread(nil)
	return s
}

func indexed(desired Desired, present []state.Summary, recommends bool) *scope {
	s := &scope{
		desired: desired, recommends: recommends, entries: map[state.Key]DesiredInstance{}, present: map[state.Key]state.Summary{},
		aside: map[state.Key]setback{}, alone: map[state.Key]bool{}, takers: map[state.Key]*taker{},
	}
	for _, entry := range desired.Instances {
		if key := desired.keyOf(entry); !s.isListed(key) {
			s.listed, s.entries[key] = append(s.listed, key), entry
		}
	}
	for _, summary := range present {
		s.present[summary.Key()] = summary
	}
	return s
}

// InReach says, for each entry, whether those in Only are it or may come to need it. The entries need only their manifests.
func (d Desired) InReach(present []state.Summary) []bool {
	s := indexed(d, present, true)
	reached := collect.Closure(d.Only, func(key state.Key) []state.Key {
		return append(s.needs(key), slices.DeleteFunc(slices.Clone(s.listed), func(other state.Key) bool { return !s.mayNeed(key, other) })...)
	})
	inReach := make([]bool, len(d.Instances))
	for i, entry := range d.Instances {
		inReach[i] = reached[d.keyOf(entry)]
	}
	return inReach
}

func (s *scope) isListed(key state.Key) bool {
	_, listed := s.entries[key]
	return listed
}

// label is how notices name an instance: as NAMESPACE/NAME if the file has another of its name.
func (s *scope) label(key state.Key) string {
	isNamesake := func(other state.Key) bool { return other.Name == key.Name && other != key }
	if slices.ContainsFunc(s.listed, isNamesake) || slices.ContainsFunc(s.desired.Unlisted, isNamesake) {
		return s.homeOf(key) + "/" + key.Name
	}
	return key.Name
}

func (s *scope) isAside(key state.Key) bool { return s.aside[key].result != "" }

func (s *scope) plans(key state.Key) bool { return !s.isAside(key) && !s.alone[key] }

func (s *scope) excluded() int { return len(s.aside) + len(s.alone) }

func (s *scope) fail(key state.Key, reason string) {
	if !s.isAside(key) {
		s.aside[key] = setback{result: Failed, reason: withoutName(key, reason)}
	}
}

// skip takes a reason with a %s for the cause.
func (s *scope) skip(key, cause state.Key, reason string) {
	if s.plans(key) {
		s.aside[key] = setback{result: Skipped, reason: fmt.Sprintf(reason, s.describe(cause, key)), cause: cause}
	}
}

// describe names an instance that is left out, in a message about another.
func (s *scope) describe(leftOut, other state.Key) string {
	name := leftOut.From(other.Namespace)
	switch {
	case s.aside[leftOut].result == Failed:
		return name + ", which failed"
	case s.alone[leftOut] && !s.isAside(leftOut):
		return name + ", which is not in this sync"
	}
	return name + ", which is skipped"
}

const dependsOn = "it depends on %s"

// failOrSkip sets aside instances whose errors may only come from the lack of another.
func (s *scope) failOrSkip(errs map[state.Key]error) {
	keys := slices.SortedFunc(maps.Keys(errs), state.Key.Compare)
	for _, key := range keys {
		lacks := func(other state.Key) bool { return (errs[other] != nil || s.isAside(other)) && s.mayNeed(key, other) }
		if !slices.ContainsFunc(s.listed, lacks) {
			s.fail(key, errs[key].Error())
		}
	}
	for before := -1; before != len(s.aside); {
		before = len(s.aside)
		for _, key := range keys {
			if i := slices.IndexFunc(s.listed, func(other state.Key) bool { return s.isAside(other) && s.mayNeed(key, other) }); i >= 0 {
				s.skip(key, s.listed[i], dependsOn)
			}
		}
	}
	for _, key := range keys {
		s.fail(key, errs[key].Error()) // these need each other
	}
}

// spread sets aside all that relies on what is set aside: by the entries and records, and by the changes that were chosen.
func (s *scope) spread(changes []*txn.Change) {
	for before := 0; before != len(s.aside); {
		before = len(s.aside)
		for _, key := range s.listed {
			if !s.plans(key) {
				continue
			}
			needed := collect.Closure(s.needs(key), func(key state.Key) []state.Key { return s.present[key].Relations.Providers() })
			for _, other := range slices.SortedFunc(maps.Keys(needed), state.Key.Compare) {
				if s.isAside(other) {
					s.skip(key, other, dependsOn)
				}
			}
		}
		for _, c := range changes {
			for _, provider := range c.Relations.Providers() {
				if cause, blocked := s.blocker(provider, changes); blocked && c.Target != nil {
					s.skip(c.Key, cause, dependsOn)
				}
			}
		}
		s.holdRemovals()
	}
}

// blocker returns the provider if it is set aside, or else the entry for whose lack the resolver would bring it.
func (s *scope) blocker(provider state.Key, changes []*txn.Change) (state.Key, bool) {
	if s.isAside(provider) {
		return provider, true
	}
	if _, isThere := s.present[provider]; isThere || s.isListed(provider) {
		return state.Key{}, false
	}
	i := slices.IndexFunc(changes, func(c *txn.Change) bool { return c.Key == provider && c.Target != nil })
	for _, key := range s.listed {
		if i >= 0 && s.isAside(key) && key.Namespace == provider.Namespace && s.manifestOf(key).Name == changes[i].Target.Package {
			return key, true
		}
	}
	return state.Key{}, false
}

// holdRemovals keeps what the file has dropped for as long as a new entry that may take its place is set aside.
func (s *scope) holdRemovals() {
	for _, key := range s.listed {
		isNew := s.present[key].Revision == 0 || s.desired.Claims[s.present[key].Sync.Identity()] == ClaimNone
		if !s.isAside(key) || !isNew {
			continue
		}
		for _, dropped := range s.desired.Unlisted {
			summary := s.present[dropped]
			if summary.Reason != state.ReasonDependency && apart.MayReplace(key, s.manifestOf(key).Name, summary) {
				s.skip(dropped, key, "it may be replaced by %s")
			}
		}
	}
}

// spares reports whether an unlisted instance stays even if nothing is known to use it.
func (s *scope) spares(unlisted state.Key) bool {
	if len(s.desired.Only) > 0 {
		return true
	}
	return len(s.aside) > 0 && slices.ContainsFunc(s.listed, func(key state.Key) bool {
		entry := s.entries[key]
		needsAreUnknown := entry.Package == nil && s.present[unlisted].Reason == state.ReasonDependency && unlisted.Within(s.homeOf(key))
		return s.isAside(key) && (needsAreUnknown || s.mayNeed(key, unlisted))
	})
}

// narrow leaves alone, in a sync of named entries, whatever a plan shows that they don't need.
func (s *scope) narrow(p *plan.Plan) {
	if len(s.desired.Only) == 0 {
		return
	}
	needed := s.neededByNamed(p)
	for _, key := range slices.Concat(s.listed, s.desired.Unlisted) {
		if !needed[key] && !s.isAside(key) {
			s.alone[key] = true
		}
	}
}

func (s *scope) neededByNamed(p *plan.Plan) map[state.Key]bool {
	return collect.Closure(s.desired.Only, func(key state.Key) []state.Key {
		if m := p.Member(key); m != nil && m.Change.Target != nil {
			return m.Change.Relations.Providers()
		}
		return append(s.needs(key), s.aside[key].cause)
	})
}

// needs returns the instances that one is sure to rely on, as far as that shows without a plan.
func (s *scope) needs(key state.Key) []state.Key {
	uses := maps.Clone(s.present[key].Relations.Uses)
	entry, listed := s.entries[key]
	if !listed {
		return slices.Collect(maps.Values(uses))
	}
	manifest, chosen := entry.manifest(), entry.Use.Keys(s.homeOf(key))
	maps.DeleteFunc(chosen, func(name string, _ state.Key) bool { return entry.Use[name] == "" || manifest.Suggests[name] != "" })
	maps.DeleteFunc(uses, func(name string, _ state.Key) bool {
		dropped := manifest.Version != "" && manifest.RangeOf(name) == "" && manifest.Options()[name] == ""
		return dropped || entry.Use[name] != ""
	})
	needed := slices.AppendSeq(slices.Collect(maps.Values(uses)), maps.Values(chosen))
	names := slices.Collect(maps.Keys(manifest.Requires))
	if s.recommends {
		names = slices.AppendSeq(names, maps.Keys(manifest.Recommends))
	}
	for _, name := range names {
		if _, met := uses[name]; met || entry.Use[name] != "" {
			continue
		}
		for _, other := range s.listed {
			if other != key && other.Within(s.homeOf(key)) && s.answers(other, name) {
				needed = append(needed, other)
			}
		}
	}
	return needed
}

// mayNeed reports whether an instance relies on another, or may come to if its program asks.
func (s *scope) mayNeed(key, other state.Key) bool {
	if key == other {
		return false
	}
	if slices.Contains(s.present[key].Relations.Providers(), other) || slices.Contains(slices.Collect(maps.Values(s.entries[key].Use.Keys(s.homeOf(key)))), other) {
		return true
	}
	manifest := s.manifestOf(key)
	for _, names := range []map[string]string{manifest.Requires, manifest.Recommends, manifest.Options()} {
		for name := range names {
			if other.Within(s.homeOf(key)) && s.answers(other, name) {
				return true
			}
		}
	}
	return false
}

func (s *scope) answers(key state.Key, name string) bool {
	manifest := s.manifestOf(key)
	return manifest.Name == name || manifest.Provides[name] != ""
}

func (s *scope) manifestOf(key state.Key) pkgformat.Manifest {
	if entry, listed := s.entries[key]; listed {
		return entry.manifest()
	}
	return installed.ManifestOf(s.present[key])
}

// homeOf returns the namespace of an instance's objects.
func (s *scope) homeOf(key state.Key) string {
	if !key.ClusterScoped() {
		return key.Namespace
	}
	return cmp.Or(s.present[key].Namespace, s.entries[key].Namespace, key.Name)
}
