package resolver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/pkgformat"
)

const maxReasons = 12

// failure words a proof as the rules that it rests on, in the order in which
// they lead away from the requests, and a hint.
func (r *round) failure(proof *clause) error {
	rules := chain(rulesOf(proof), r.variables[:len(r.Requests)])
	var asked, lines []string
	var verb string
	for _, v := range r.variables[:len(r.Requests)] {
		if slices.ContainsFunc(rules, func(rule *rule) bool { return rule.mentions(v) }) {
			asked = append(asked, v.request.text())
			verb = cmp.Or(verb, v.verb())
			if verb != v.verb() {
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
	if line, h := r.disagreement(rules); line != "" {
		lines = append(lines, line)
		if h.worth > best.worth || best.worth == toLook {
			best = h
		}
	}
	return fmt.Errorf("can't %s %s:\n  %s\n%s", cmp.Or(verb, "change"), cmp.Or(strings.Join(asked, " and "), "what is installed"),
		strings.Join(shorten(lines), "\n  "), best.text)
}

// verb says what a request would do at best.
func (v *variable) verb() string {
	if v.instance == nil {
		return "install"
	}
	return [...]string{"downgrade", "keep", "upgrade"}[1+pkgformat.Compare(*v.values[0].release, v.instance.Release)]
}

// disagreement concludes a proof in which dependents want different releases
// of one instance, which none of its rules says alone.
func (r *round) disagreement(rules []*rule) (string, hint) {
	for _, v := range r.variables {
		wanted := map[*variable]literal{}
		for _, rule := range rules {
			options := slices.DeleteFunc(slices.Clone(rule.options), func(l literal) bool { return l.values.empty() })
			if rule.kind == requires && len(options) == 1 && options[0].v == v {
				if earlier, ok := wanted[rule.subject.v]; ok {
					options[0].values = options[0].values.or(earlier.values)
				}
				wanted[rule.subject.v] = options[0]
			}
		}
		common := v.all
		for _, l := range wanted {
			common = common.and(l.values)
		}
		if !common.empty() {
			continue
		}
		for _, value := range v.values {
			misfit := func(rule *rule) bool {
				return rule.kind == requires && wanted[rule.subject.v].v != nil && rule.subject.v != v && rule.mentions(v) && !r.meets(value.release, rule.need)
			}
			if value.gated && !slices.ContainsFunc(rules, misfit) {
				return fmt.Sprintf("%s %s would fit, but is a prerelease", r.label(v.Ref), value.release.Version), usePrerelease(value.release)
			}
		}
		all := "all of them"
		if len(wanted) == 2 {
			all = "both"
		}
		return fmt.Sprintf("no version of %s fits %s", r.label(v.Ref), all), hint{toLook, "See which versions there are: kpkg info " + v.pkg}
	}
	return "", hint{}
}

func (r *round) whySkipped(want *rule) string {
	v := want.subject.v
	proof, decided := r.grounds(want.taken.is(on), v)
	rules := chain(rulesOf(proof), []*variable{v})
	var reasons []string
	if gap, _ := r.gap(want); gap != "" {
		reasons = append(reasons, gap)
	}
	for _, group := range merge(rules) {
		rule := group[0]
		if rule.taken == want.taken {
			continue
		}
		// The rules that brought in the recommender are not why this is left out.
		limitsRecommender := rule.subject.v == v && rule.kind > conflicts
		needsRecommender := rule.kind != conflicts && rule.subject.v != v && rule.subject.holds() && rule.mentions(v)
		if limitsRecommender || needsRecommender {
			continue
		}
		if line, _ := r.describe(group, rules); line != "" {
			reasons = append(reasons, line)
		}
	}
	for _, other := range decided {
		inConflict := slices.ContainsFunc(rules, func(rule *rule) bool { return rule.kind == conflicts && rule.mentions(other) })
		switch chosen := other.best(); {
		case chosen.current && inConflict: // the conflict's line says that it is installed
		case chosen.current && other.request == nil:
			reasons = append(reasons, fmt.Sprintf("%s is at %s, and is not changed for a recommendation", r.label(other.Ref), chosen.release.Version))
		case chosen.release != nil && other.settled():
			reasons = append(reasons, fmt.Sprintf("%s is to be %s", r.label(other.Ref), chosen.release.Version))
		case slices.Contains(r.twins, other):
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

func (ix *indexedProblem) compareVersions(a, b string) int {
	if av, bv := ix.version(a), ix.version(b); av != nil && bv != nil {
		return av.Compare(bv)
	}
	return cmp.Compare(a, b)
}
