package resolver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const maxReasons = 12

// failure words a proof as the rules that it rests on, in the order in which
// they lead away from the requests, and a hint.
func (r *round) failure(proof *clause) error {
	rules := chain(rulesOf(proof), r.variables[:len(r.Requests)])
	var asked, lines []string
	verb := "change"
	for _, v := range r.variables[:len(r.Requests)] {
		if slices.ContainsFunc(rules, func(rule *rule) bool { return rule.mentions(v) }) {
			asked = append(asked, v.request.text())
			if v.instance == nil {
				verb = "install"
			}
		}
	}
	var best hint
	for _, group := range merge(rules) {
		line, h := r.describe(group, rules)
		if line != "" {
			lines = append(lines, line)
		}
		if h.worth > best.worth {
			best = h
		}
	}
	return fmt.Errorf("can't %s %s:\n  %s\n%s", verb, cmp.Or(strings.Join(asked, " and "), "what is installed"),
		strings.Join(shorten(lines), "\n  "), best.text)
}

func (r *round) whySkipped(want *rule) string {
	proof, decided := r.grounds(want.taken.is(on))
	v := want.subject.v
	rules := chain(rulesOf(proof), []*variable{v})
	var reasons []string
	if gap, _ := r.gap(want); gap != "" {
		reasons = append(reasons, gap)
	}
	for _, group := range merge(rules) {
		// The rules that brought in the recommender are not why this is left out.
		if rule := group[0]; rule.taken == want.taken || rule.subject.v == v && rule.kind > conflicts ||
			rule.kind != conflicts && rule.subject.v != v && rule.subject.holds() && rule.mentions(v) {
			continue
		}
		if line, _ := r.describe(group, rules); line != "" {
			reasons = append(reasons, line)
		}
	}
	for _, other := range decided {
		if m := other.best().release; other != v && m != nil && other.settled() {
			reasons = append(reasons, fmt.Sprintf("%s stays at %s", r.label(other.Ref), m.Version))
		} else if slices.Contains(r.twins, other) {
			reasons = append(reasons, "it would take a second instance of "+other.pkg)
		}
	}
	return fmt.Sprintf("%s %s %s, which is left out: %s", r.label(v.Ref), verbs[want.kind], want.need,
		cmp.Or(strings.Join(shorten(slices.Compact(reasons)), "; "), "it does not fit with the rest"))
}

func rulesOf(proof *clause) (rules []*rule) {
	seen := map[*clause]bool{}
	for queue := []*clause{proof}; len(queue) > 0; queue = queue[1:] {
		if c := queue[0]; !seen[c] {
			seen[c] = true
			queue = append(queue, c.causes...)
			if c.rule != nil {
				rules = append(rules, c.rule)
			}
		}
	}
	return rules
}

func (r *rule) mentions(v *variable) bool {
	return r.subject.v == v || slices.ContainsFunc(r.options, func(l literal) bool { return l.v == v })
}

// chain orders rules so that each follows one that mentions its subject.
func chain(rules []*rule, from []*variable) (ordered []*rule) {
	slices.SortStableFunc(rules, func(a, b *rule) int {
		return cmp.Or(cmp.Compare(a.subject.values.first(), b.subject.values.first()), cmp.Compare(a.need.name, b.need.name))
	})
	seen := map[*variable]bool{}
	var visit func(*variable)
	visit = func(v *variable) {
		if seen[v] {
			return
		}
		seen[v] = true
		own := slices.DeleteFunc(slices.Clone(rules), func(r *rule) bool { return r.subject.v != v })
		ordered = append(ordered, own...)
		for _, rule := range own {
			for _, option := range rule.options {
				visit(option.v)
			}
		}
	}
	for _, v := range from {
		visit(v)
	}
	for _, rule := range rules {
		visit(rule.subject.v)
	}
	return ordered
}

// merge groups rules that differ only in their ranges, where there are too many to read.
func merge(rules []*rule) (groups [][]*rule) {
	type key struct {
		v     *variable
		kind  kind
		name  string
		other *variable
	}
	keyOf := func(r *rule) key {
		k := key{v: r.subject.v, kind: r.kind, name: r.need.name}
		if r.kind == conflicts && len(r.options) > 0 {
			k.other = r.options[0].v
		}
		return k
	}
	alike := map[key][]*rule{}
	for _, rule := range rules {
		alike[keyOf(rule)] = append(alike[keyOf(rule)], rule)
	}
	for _, r := range rules {
		group := alike[keyOf(r)]
		sameWords := !slices.ContainsFunc(group, func(o *rule) bool { return o.need != r.need || o.detail != r.detail })
		if len(group) <= 2 && !sameWords {
			groups = append(groups, []*rule{r})
		} else if group[0] == r {
			groups = append(groups, group)
		}
	}
	return groups
}

// shorten keeps both ends of a long chain: what was asked for, and where it fails.
func shorten(lines []string) []string {
	if len(lines) <= maxReasons {
		return lines
	}
	const head, tail = maxReasons / 2, maxReasons/2 - 1
	return slices.Concat(lines[:head], []string{fmt.Sprintf("(%d more)", len(lines)-head-tail)}, lines[len(lines)-tail:])
}

// span words some releases of an instance, with neighbours merged: "1.0.0 to 1.4.0, 2.0.0".
func (r *round) span(l literal) string {
	var versions []string
	in := map[string]bool{}
	for i, value := range l.v.values {
		if value.release != nil {
			versions = append(versions, value.release.Version)
			in[value.release.Version] = in[value.release.Version] || l.values.has(i)
		}
	}
	slices.SortFunc(versions, r.compareVersions)
	versions = slices.Compact(versions)
	var runs []string
	for i := 0; i < len(versions); i++ {
		if first := i; in[versions[i]] {
			for i+1 < len(versions) && in[versions[i+1]] {
				i++
			}
			runs = append(runs, versions[first])
			if i > first {
				runs[len(runs)-1] += " to " + versions[i]
			}
		}
	}
	return abridge(runs, ", ")
}

func abridge(items []string, separator string) string {
	if len(items) > 3 {
		items = []string{items[0], "...", items[len(items)-1]}
	}
	return strings.Join(items, separator)
}

func (w *world) compareVersions(a, b string) int {
	if av, bv := w.version(a), w.version(b); av != nil && bv != nil {
		return av.Compare(bv)
	}
	return cmp.Compare(a, b)
}
