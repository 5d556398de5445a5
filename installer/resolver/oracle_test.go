package resolver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/pkgformat"
)

// The oracle states the rules of docs/dependencies.md as checks on a whole
// cluster, and tries every combination. It shares no logic with the resolver.

var rangeAnswers = map[[2]string]bool{}

func within(version, versions string) bool {
	key := [2]string{version, cmp.Or(versions, "*")}
	answer, known := rangeAnswers[key]
	if !known {
		c, err := semver.NewConstraint(key[1])
		if err != nil {
			panic(err)
		}
		c.IncludePrerelease = true
		answer = c.Check(semver.MustParse(version))
		rangeAnswers[key] = answer
	}
	return answer
}

func unstable(text string) bool { return strings.Contains(text, "-") }

func reaches(provider Ref, home string) bool {
	return provider.Namespace == "" || provider.Namespace == home
}

func satisfies(m *pkgformat.Manifest, name, versions string) bool {
	return m.Name == name && within(m.Version, versions) || m.Provides[name] != "" && within(m.Provides[name], versions)
}

// placed is an instance of a cluster as it might be afterwards.
type placed struct {
	Ref
	home  string
	m     *pkgformat.Manifest
	old   *Instance
	asked bool
}

type cluster []placed

func (p placed) stays() bool { return p.old != nil && p.old.Release.Version == p.m.Version }
func (p placed) added() bool { return p.old == nil && !p.asked }

func (c cluster) find(ref Ref) int {
	return slices.IndexFunc(c, func(p placed) bool { return p.Ref == ref })
}

func (c cluster) String() string {
	var text []string
	for _, p := range c {
		text = append(text, fmt.Sprintf("%s/%s %s", p.Namespace, p.Name, p.m.Version))
	}
	return strings.Join(text, ", ")
}

// options lists, best first, what may become of each request and then of each other instance that stays.
func (s *scenario) options() (all [][]placed) {
	installed := map[Ref]*Instance{}
	for i := range s.Installed {
		installed[s.Installed[i].Ref] = &s.Installed[i]
	}
	for _, r := range slices.SortedFunc(slices.Values(s.Requests), func(a, b Request) int { return a.compare(b.Ref) }) {
		var options []placed
		for i := range r.Candidates {
			options = append(options, placed{r.Ref, r.Home, &r.Candidates[i], installed[r.Ref], true})
		}
		all = append(all, options)
		delete(installed, r.Ref)
	}
	for _, ref := range slices.SortedFunc(maps.Keys(installed), Ref.compare) {
		old := installed[ref]
		options := []placed{{ref, old.Home, &old.Release, old, false}}
		for _, late := range []bool{false, true} {
			for i, m := range s.repo[old.Release.Name] {
				if old.Alternatives != nil && m.Version != old.Release.Version && late == (unstable(m.Version) && !s.Prereleases) {
					options = append(options, placed{ref, old.Home, &s.repo[m.Name][i], old, false})
				}
			}
		}
		if !slices.Contains(s.Removing, ref) {
			all = append(all, options)
		}
	}
	return all
}

// solutions lists every cluster that keeps the rules and has nothing that isn't required.
func (s *scenario) solutions() (found []cluster) {
	var choose func(cluster, [][]placed)
	choose = func(c cluster, rest [][]placed) {
		if len(rest) == 0 {
			found = append(found, s.completions(c)...)
			return
		}
		for _, p := range rest[0] {
			choose(append(slices.Clone(c), p), rest[1:])
		}
	}
	if !s.strandsDependent() {
		choose(nil, s.options())
	}
	return found
}

// strandsDependent reports whether a removal leaves an instance that isn't asked for without
// the provider that it uses in its namespace, or with none in sight.
func (s *scenario) strandsDependent() bool {
	everything := slices.Concat(s.options()...)
	for _, p := range everything {
		for name, versions := range p.m.Requires {
			before := func(i Instance) bool { return reaches(i.Ref, p.home) && satisfies(&i.Release, name, versions) }
			after := func(q placed) bool { return q.asked && s.offers(q, p.home, name, versions) }
			remains := func(i Instance) bool { return before(i) && !slices.Contains(s.Removing, i.Ref) }
			if !p.stays() || p.asked || !slices.ContainsFunc(s.Installed, before) {
				continue
			}
			if used := p.old.Uses[name]; used.Namespace != "" && slices.Contains(s.Removing, used) ||
				!s.outside(name, versions) && !slices.ContainsFunc(everything, after) && !slices.ContainsFunc(s.Installed, remains) {
				return true
			}
		}
	}
	return false
}

// completions adds instances, in every way, until all requirements are met.
func (s *scenario) completions(c cluster) (found []cluster) {
	if s.fault(c) != "" {
		return nil
	}
	p, name := s.unmet(c)
	if name == "" {
		return []cluster{c}
	}
	for _, more := range s.additions(c, p.home, name, p.m.Requires[name]) {
		found = append(found, s.completions(more)...)
	}
	return found
}

func (s *scenario) additions(c cluster, home, name, versions string) (found []cluster) {
	for _, pkg := range sortedKeys(s.repo) {
		for i := range s.repo[pkg] {
			p := placed{Ref: Ref{home, pkg}, home: home, m: &s.repo[pkg][i]}
			if p.m.Scope == pkgformat.ScopeCluster {
				p.Namespace, p.home = "", pkg
			}
			if c.find(p.Ref) < 0 && !slices.Contains(s.Removing, p.Ref) && s.offers(p, home, name, versions) {
				found = append(found, append(slices.Clone(c), p))
			}
		}
	}
	return found
}

func (s *scenario) offers(p placed, home, name, versions string) bool {
	return reaches(p.Ref, home) && satisfies(p.m, name, versions) &&
		(!p.added() || !unstable(p.m.Version) || s.Prereleases || unstable(versions))
}

func (s *scenario) outside(name, versions string) bool {
	return slices.ContainsFunc(s.External, func(e External) bool { return e.Name == name && (e.Version == "" || within(e.Version, versions)) })
}

func (s *scenario) met(c cluster, dependent placed, name, versions string) bool {
	return s.outside(name, versions) || satisfies(dependent.m, name, versions) ||
		slices.ContainsFunc(c, func(p placed) bool { return s.offers(p, dependent.home, name, versions) })
}

// unmet finds a requirement of a new release that nothing meets.
func (s *scenario) unmet(c cluster) (placed, string) {
	for _, p := range c {
		for _, name := range sortedKeys(p.m.Requires) {
			if !p.stays() && !s.met(c, p, name, p.m.Requires[name]) {
				return p, name
			}
		}
	}
	return placed{}, ""
}

// fault names a broken rule that no further instance could mend.
func (s *scenario) fault(c cluster) string {
	for _, p := range c {
		if why := s.barred(c, p); why != "" {
			return p.Name + ": " + why
		}
		for name, versions := range p.m.Requires {
			if p.stays() && !s.stillServed(c, p, name, versions) {
				return p.Name + " loses " + name
			}
		}
		for name, versions := range p.m.Conflicts {
			if !p.stays() && s.outside(name, versions) {
				return p.Name + " conflicts with the external " + name
			}
			for _, q := range c {
				near := p.Namespace == "" || reaches(q.Ref, p.home)
				if q.Ref != p.Ref && near && satisfies(q.m, name, versions) && (!p.stays() || !q.stays()) {
					return p.Name + " conflicts with " + q.Name
				}
			}
		}
	}
	return ""
}

func (s *scenario) stillServed(c cluster, p placed, name, versions string) bool {
	before := func(i Instance) bool { return reaches(i.Ref, p.home) && satisfies(&i.Release, name, versions) }
	if i := c.find(p.old.Uses[name]); i >= 0 && c[i].old != nil && before(*c[i].old) {
		return satisfies(c[i].m, name, versions)
	}
	return s.outside(name, versions) || !slices.ContainsFunc(s.Installed, before) || slices.ContainsFunc(c, func(q placed) bool {
		return (q.asked || q.old != nil && satisfies(&q.old.Release, name, "*")) && reaches(q.Ref, p.home) && satisfies(q.m, name, versions)
	})
}

func (s *scenario) barred(c cluster, p placed) string {
	switch {
	case p.stays():
		return ""
	case (p.m.Scope == pkgformat.ScopeCluster) != (p.Namespace == ""):
		return "wrong scope"
	case s.Kubernetes != nil && !within(s.Kubernetes.String(), p.m.Kubernetes):
		return "wrong Kubernetes"
	case p.added() && p.Namespace == "" && s.NoClusterScope != "":
		return "cluster scope is not allowed"
	case p.old == nil && p.Namespace == "" && slices.ContainsFunc(c, func(q placed) bool { return p.twinOf(q) }):
		return "a second cluster-scoped instance"
	case p.old == nil:
		return ""
	}
	from, to := semver.MustParse(p.old.Release.Version), semver.MustParse(p.m.Version)
	switch {
	case p.old.Fixed != "":
		return "held"
	case to.GreaterThan(from) && !within(from.String(), p.m.UpgradeFrom):
		return "upgradeFrom"
	case p.asked:
		return ""
	case to.LessThan(from) || to.Major() != from.Major():
		return "downgraded, or another major version"
	case p.Namespace != "" && !slices.ContainsFunc(s.Requests, func(r Request) bool { return r.Home == p.home }):
		return "in another namespace"
	case unstable(p.m.Version) && !s.Prereleases && !slices.ContainsFunc(c, p.invitedBy):
		return "a prerelease that nobody asked for"
	}
	return ""
}

func (p placed) twinOf(q placed) bool {
	return q.Name != p.Name && q.Namespace == p.Namespace && q.m.Name == p.m.Name
}

func (p placed) invitedBy(q placed) bool {
	for name, versions := range q.m.Requires {
		if q.asked && unstable(versions) && reaches(p.Ref, q.home) && satisfies(p.m, name, versions) {
			return true
		}
	}
	return false
}
