package resolver

import (
	"cmp"
	"slices"

	"kpkg.dev/kpkg/pkgformat"
)

type kind int

const (
	none kind = iota
	requires
	recommends
	conflicts
	// The rest rule out values whatever else is chosen.
	fixed
	elsewhere
	otherScope
	noClusterScope
	older
	otherMajor
	oneWay
	upgradeFrom
	upgradeThrough
	kubernetes
	// prerelease rules out a value unless a request invites it.
	prerelease
)

// rule is a fact about some releases of an instance. Its clause says that the
// instance has none of them, or else one of the options holds.
type rule struct {
	kind    kind
	subject literal
	need    need
	options []literal // best first
	detail  string
	// standing marks a requirement of an installed release, for which nothing new is added.
	standing bool
	// taken is the switch of a rule that may be left out.
	taken *variable
}

type relation struct {
	kind kind
	need need
}

func (r *round) state(rule *rule) {
	c := &clause{rule: rule}
	c.allow(rule.subject.not())
	if rule.taken != nil {
		c.allow(rule.taken.is(off))
	}
	for _, option := range rule.options {
		c.allow(option)
	}
	r.add(c)
}

func relationsOf(m *pkgformat.Manifest, k kind) map[string]string {
	switch k {
	case requires:
		return m.Requires
	case recommends:
		return m.Recommends
	}
	return m.Conflicts
}

// expand states the relations of a release that has been chosen, each for all
// the releases that share it, so that one failure rules them all out.
func (r *round) expand(v *variable, i int) error {
	v.expanded[i] = true
	chosen := v.values[i]
	if chosen.release == nil {
		return nil
	}
	for _, k := range []kind{conflicts, requires, recommends} {
		relations := relationsOf(chosen.release, k)
		for _, name := range sortedKeys(relations) {
			if _, required := chosen.release.Requires[name]; required && k == recommends {
				continue
			}
			rule := &rule{kind: k, need: need{name, relations[name]}, subject: v.is(i)}
			if !chosen.current {
				if v.stated[relation{k, rule.need}] {
					continue
				}
				if v.stated == nil {
					v.stated = map[relation]bool{}
				}
				v.stated[relation{k, rule.need}] = true
				rule.subject = v.where(func(other value) bool {
					if other.release == nil || other.current {
						return false
					}
					versions, ok := relationsOf(other.release, k)[name]
					_, required := other.release.Requires[name]
					overridden := k == recommends && required
					return ok && versions == rule.need.versions && !overridden
				})
			}
			if err := r.relate(rule, chosen.current); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *round) relate(rule *rule, current bool) error {
	v := rule.subject.v
	chosen, isChosen := v.chosen(rule.need.name)
	switch {
	case rule.kind == conflicts:
		r.forbid(rule, current)
		return nil
	case isChosen:
		r.useChosen(rule, chosen, current)
		return nil
	case rule.kind == requires && current:
		return r.preserve(rule)
	case r.external(rule.need) != nil:
		return nil
	case rule.kind == recommends:
		if r.NoRecommends {
			return nil
		}
		if v.instance != nil {
			if _, old := v.instance.Release.Recommends[rule.need.name]; old {
				return nil
			}
		}
		rule.taken = newSwitch()
	}
	return r.provide(rule)
}

// preserve keeps a requirement of an installed release met, by the same
// provider if that stays: the dependent's data may be there.
func (r *round) preserve(rule *rule) error {
	v := rule.subject.v
	serving := r.serving(v.home, rule.need)
	used := v.instance.Uses[rule.need.name]
	switch {
	case !r.removing[used] && slices.ContainsFunc(serving, func(p *Instance) bool { return p.Ref == used }):
		rule.options = []literal{r.meeting(r.byRef[used], rule.need, true)}
	case r.external(rule.need) != nil:
		return nil
	case len(serving) > 0:
		for _, provider := range r.existingFor(v, rule.need.name, nil) {
			rule.options = append(rule.options, r.meeting(provider, rule.need, true))
		}
	case v.request != nil:
		// Asking for a broken instance again mends it, if that can be done.
		rule.taken = newSwitch()
		return r.provide(rule)
	default:
		return nil
	}
	rule.standing = true
	r.state(rule)
	return nil
}

// question is what meeting is asked. Answers are kept, as checking ranges is
// most of the work and dependents often ask alike.
type question struct {
	v           *variable
	need        need
	prereleases bool
}

func (r *round) meeting(v *variable, n need, prereleases bool) literal {
	q := question{v, n, prereleases}
	if _, known := r.answers[q]; !known {
		r.budget -= 10 * len(v.values)
		r.answers[q] = v.where(func(value value) bool {
			if value.wildcard {
				return true
			}
			allowed := prereleases || !value.gated
			return value.release != nil && allowed && r.meets(value.release, n)
		})
	}
	return r.answers[q]
}

// existingFor lists the installed and requested instances that v can use and
// that answer to a name or are of one of the packages, best first.
func (r *round) existingFor(v *variable, name string, packages []string) (found []*variable) {
	for _, key := range append([]string{name}, packages...) {
		for _, other := range r.offers[key] {
			answers := key == name || other.pkg == key
			if other.existing() && other.serves(v.home) && answers && !slices.Contains(found, other) {
				found = append(found, other)
			}
		}
	}
	sortProviders(found, v, name)
	return found
}

func sortProviders(providers []*variable, dependent *variable, name string) {
	rank := func(v *variable) int {
		switch {
		case dependent.instance != nil && dependent.instance.Uses[name] == v.Ref:
			return 0
		case !v.existing():
			return 4
		case v.Name == name && v.pkg == name:
			return 1
		case v.Name == v.pkg:
			return 2
		}
		return 3
	}
	slices.SortStableFunc(providers, func(a, b *variable) int { return cmp.Compare(rank(a), rank(b)) })
}

// provide states a rule with every instance that could meet it.
func (r *round) provide(rule *rule) (err error) {
	v, n := rule.subject.v, rule.need
	var packages []string
	unmet := func() bool { return len(r.serving(v.home, n)) == 0 && !r.mayBeRequested(v.home, n) }
	lookUp := r.openedNames[n.name] || unmet()
	if lookUp {
		packages, err = r.packagesFor(n.name)
		if err != nil {
			return err
		}
	}
	providers := r.existingFor(v, n.name, packages)
	for _, pkg := range packages {
		namespaces := []string{v.home, ""}
		if releases, err := r.releasesOf(pkg); err != nil {
			return err
		} else if len(releases) > 0 && releases[0].Scope == pkgformat.ScopeCluster {
			slices.Reverse(namespaces)
		}
		for _, namespace := range namespaces {
			provider, err := r.fresh(Ref{namespace, pkg})
			if err != nil {
				return err
			}
			if provider != nil {
				providers = append(providers, provider)
			}
		}
	}
	prereleases := namesPrerelease(n.versions)
	for _, provider := range providers {
		rule.options = append(rule.options, r.meeting(provider, n, prereleases || provider == v))
	}
	if !lookUp {
		if r.unasked[n.name] == nil {
			r.unasked[n.name] = newSwitch()
		}
		rule.options = append(rule.options, r.unasked[n.name].is(on))
	}
	r.wants = append(r.wants, rule)
	r.state(rule)
	return nil
}

// forbid applies a conflict to what is known, and keeps it for what comes later.
func (r *round) forbid(c *rule, current bool) {
	c.standing = current
	if e := r.external(c.need); e != nil && !current {
		r.state(&rule{kind: conflicts, subject: c.subject, need: c.need, detail: cmp.Or(e.Why, "it was not installed by kpkg")})
	}
	r.conflicts[c.need.name] = append(r.conflicts[c.need.name], c)
	for _, other := range r.offers[c.need.name] {
		r.separate(c, other)
	}
}

func (r *round) separate(c *rule, other *variable) {
	v := c.subject.v
	inOtherNamespace := v.Namespace != "" && other.Namespace != "" && v.home != other.home
	if v == other || inOtherNamespace {
		return
	}
	// No other release gets round a conflict with the whole package, so none need be looked up.
	whole := c.need == need{other.pkg, "*"}
	clashing := other.where(func(value value) bool {
		if value.wildcard && whole {
			return true
		}
		alreadyTogether := c.standing && value.current
		return value.release != nil && !alreadyTogether && r.meets(value.release, c.need)
	})
	if !clashing.values.empty() {
		r.state(&rule{kind: conflicts, subject: c.subject, need: c.need, options: []literal{clashing.not()}})
	}
}
