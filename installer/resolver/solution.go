package resolver

import (
	"maps"
	"slices"

	"kpkg.dev/kpkg/internal/collect"
)

// solution reads the choices off the settled variables. A new instance counts
// only if a choice uses it.
func (r *round) solution() Solution {
	choices := map[Ref]*Choice{}
	var roots []Ref
	var include func(*variable)
	include = func(v *variable) {
		untouched := v.request == nil && v.best().current
		if choices[v.Ref] != nil || untouched {
			return
		}
		choice := r.choice(v)
		choices[v.Ref], roots = choice, append(roots, v.Ref)
		for _, ref := range choice.Uses {
			include(r.byRef[ref])
		}
	}
	for _, v := range r.variables {
		if v.existing() {
			include(v)
		}
	}
	slices.SortFunc(roots, Ref.compare)

	uses := func(ref Ref, requiredOnly bool) (refs []Ref) {
		v := r.byRef[ref]
		var used map[string]Ref
		if choice := choices[ref]; choice != nil {
			used = choice.Uses
		} else if v.instance != nil {
			used = v.instance.Uses
		}
		for name, provider := range used {
			_, required := v.best().release.Requires[name]
			p := r.byRef[provider]
			counts := required || !requiredOnly
			if p == nil || !counts {
				continue
			}
			if p.existing() || choices[provider] != nil {
				refs = append(refs, provider)
			}
		}
		slices.SortFunc(refs, Ref.compare)
		return slices.Compact(refs)
	}
	var solution Solution
	placed := map[Ref]bool{}
	for _, loose := range components(roots, func(ref Ref) []Ref { return uses(ref, false) }) {
		required := func(ref Ref) []Ref {
			return slices.DeleteFunc(uses(ref, true), func(p Ref) bool { return placed[p] })
		}
		outside := func(ref Ref) []Ref {
			return slices.DeleteFunc(uses(ref, false), func(p Ref) bool { return slices.Contains(loose, p) })
		}
		for _, cycle := range components(loose, required) {
			for _, ref := range cycle {
				if choice := choices[ref]; choice != nil {
					earlier := slices.DeleteFunc(uses(ref, true), func(p Ref) bool { return !placed[p] })
					choice.After = slices.Compact(slices.SortedFunc(slices.Values(append(earlier, outside(ref)...)), Ref.compare))
					solution.Choices = append(solution.Choices, *choice)
				}
			}
			for _, ref := range cycle {
				placed[ref] = true
			}
		}
	}
	for _, want := range r.wants {
		if choices[want.subject.v.Ref] != nil && want.subject.holds() && want.skipped() {
			solution.Skipped = append(solution.Skipped, r.whySkipped(want))
		}
	}
	return solution
}

func (r *round) choice(v *variable) *Choice {
	chosen := v.best()
	c := &Choice{Ref: v.Ref, Home: v.home, Release: *chosen.release, New: v.instance == nil, Changed: v.instance != nil && !chosen.current}
	needs := map[string]string{}
	maps.Copy(needs, c.Release.Recommends)
	maps.Copy(needs, c.Release.Requires)
	for _, name := range sortedKeys(needs) {
		if chosen, isChosen := v.chosen(name); isChosen {
			if r.byRef[chosen] != nil {
				c.Uses = collect.With(c.Uses, name, chosen)
			}
			continue
		}
		n := need{name, needs[name]}
		var providers []*variable
		for _, other := range r.offers[name] {
			offer := other.best()
			allowed := !offer.gated || other == v || namesPrerelease(n.versions)
			if offer.release != nil && other.serves(v.home) && r.meets(offer.release, n) && allowed {
				providers = append(providers, other)
			}
		}
		sortProviders(providers, v, name)
		prefersExternal := len(providers) == 0 || !providers[0].existing() || v.wentWithout(name)
		switch {
		case r.external(n) != nil && prefersExternal:
			c.External = append(c.External, name)
		case len(providers) > 0 && providers[0] != v:
			c.Uses = collect.With(c.Uses, name, providers[0].Ref)
		}
	}
	return c
}

// wentWithout reports whether the installed release has a need that no instance meets for it.
func (v *variable) wentWithout(name string) bool {
	if v.instance == nil {
		return false
	}
	_, used := v.instance.Uses[name]
	return !used && v.instance.Release.Requires[name]+v.instance.Release.Recommends[name] != ""
}

// components returns the strongly connected components that the roots reach,
// each after those that it points to. It is Tarjan's algorithm.
func components(roots []Ref, edges func(Ref) []Ref) (found [][]Ref) {
	const done = -1
	var stack []Ref
	depth := map[Ref]int{} // position on the stack, from 1
	var visit func(Ref) int
	visit = func(ref Ref) int {
		if depth[ref] != 0 {
			return depth[ref]
		}
		stack = append(stack, ref)
		own := len(stack)
		depth[ref] = own
		low := own
		for _, next := range edges(ref) {
			if reached := visit(next); reached != done {
				low = min(low, reached)
			}
		}
		if low < own {
			return low
		}
		component := slices.SortedFunc(slices.Values(stack[own-1:]), Ref.compare)
		for _, member := range component {
			depth[member] = done
		}
		stack, found = stack[:own-1], append(found, component)
		return done
	}
	for _, root := range roots {
		visit(root)
	}
	return found
}
