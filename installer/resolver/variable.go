package resolver

import (
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/pkgformat"
)

// value is one thing that may become of an instance. The zero value is absence.
type value struct {
	release *pkgformat.Manifest
	// current marks the installed release, whose standing faults are forgiven.
	current bool
	// wildcard stands for releases that have not been looked up.
	wildcard bool
	// gated marks a new instance's prerelease, which only a range naming one may choose.
	gated bool
}

// variable is an instance that exists or might. One without a Ref is a switch,
// whose values are off and on.
type variable struct {
	Ref
	home     string
	pkg      string
	instance *Instance
	request  *Request
	values   []value // best first, but for absence, which leads if it is allowed
	expanded []bool  // whether a value's relations have become clauses
	stated   map[relation]bool

	all, domain set
	last        int // its latest step, or -1
	clauses     []*clause
}

const (
	off = iota
	on
)

func newVariable(v *variable) *variable {
	v.all = setOf(len(v.values), func(int) bool { return true })
	v.domain, v.last, v.expanded = v.all, -1, make([]bool, len(v.values))
	return v
}

func newSwitch() *variable {
	return newVariable(&variable{values: []value{off: {}, on: {wildcard: true}}})
}

func (v *variable) where(test func(value) bool) literal {
	return literal{v, setOf(len(v.values), func(i int) bool { return test(v.values[i]) })}
}

func (v *variable) is(i int) literal {
	return literal{v, setOf(len(v.values), func(j int) bool { return i == j })}
}

func (l literal) not() literal { return literal{l.v, l.v.all.minus(l.values)} }

func (v *variable) settled() bool { return v.domain.count() == 1 }

// best is the preferred value that is still possible.
func (v *variable) best() value { return v.values[v.domain.first()] }

func (v *variable) existing() bool { return v.instance != nil || v.request != nil }

// sameRelease also compares relations, which a rebuilt folder may change under one version.
func sameRelease(a, b *pkgformat.Manifest) bool {
	return a.Name == b.Name && a.Version == b.Version && a.Release == b.Release && maps.Equal(a.Requires, b.Requires) &&
		maps.Equal(a.Recommends, b.Recommends) && maps.Equal(a.Provides, b.Provides) && maps.Equal(a.Conflicts, b.Conflicts)
}

func (r Ref) fitsScope(m *pkgformat.Manifest) bool {
	return (m.Scope == pkgformat.ScopeCluster) == (r.Namespace == "")
}

func (r *round) addRequest(request *Request) {
	v := &variable{Ref: request.Ref, home: request.Home, pkg: request.Candidates[0].Name, request: request, instance: r.installed[request.Ref]}
	for i := range request.Candidates {
		m := &request.Candidates[i]
		v.values = append(v.values, value{release: m, current: v.instance != nil && sameRelease(m, &v.instance.Release)})
	}
	r.register(v)
}

func (r *round) addInstalled(instance *Instance) error {
	v := &variable{Ref: instance.Ref, home: instance.Home, pkg: instance.Release.Name, instance: instance}
	v.values = []value{{release: &instance.Release, current: true}}
	if !r.opened[v.Ref] {
		if instance.Alternatives != nil || instance.Fixed != "" {
			v.values = append(v.values, value{wildcard: true})
		}
		r.register(v)
		return nil
	}
	releases, err := r.alternativesOf(instance)
	var prereleases []value
	for i := range releases {
		m := &releases[i]
		isInstalled := m.Version == instance.Release.Version && m.Release == instance.Release.Release
		switch {
		case m.Name != v.pkg || isInstalled:
		case r.Prereleases || !r.isPrerelease(m):
			v.values = append(v.values, value{release: m})
		default:
			prereleases = append(prereleases, value{release: m})
		}
	}
	stable := len(v.values)
	v.values = append(v.values, prereleases...)
	r.register(v)
	for i := stable; i < len(v.values); i++ {
		r.state(&rule{kind: prerelease, subject: v.is(i), options: r.invitations(v, v.values[i].release)})
	}
	return err
}

// invitations lists the requested releases that require a prerelease of an
// installed instance by a range that names one.
func (r *round) invitations(v *variable, m *pkgformat.Manifest) (found []literal) {
	for _, asker := range r.variables[:len(r.Requests)] {
		inviting := asker.where(func(value value) bool {
			return slices.ContainsFunc(names(m), func(name string) bool {
				versions := value.release.Requires[name]
				return namesPrerelease(versions) && r.meets(m, need{name, versions})
			})
		})
		if v.serves(asker.home) && !inviting.values.empty() {
			found = append(found, inviting)
		}
	}
	return found
}

// fresh returns the variable for a new instance named after its package, or
// nil if there can be none.
func (r *round) fresh(ref Ref) (*variable, error) {
	if v := r.byRef[ref]; v != nil && !v.existing() {
		return v, nil
	} else if v != nil || r.removing[ref] {
		return nil, nil
	}
	if _, taken := r.clusterInstance(ref.Name); taken && ref.Namespace == "" {
		return nil, nil
	}
	releases, err := r.releasesOf(ref.Name)
	v := &variable{Ref: ref, home: ref.Namespace, pkg: ref.Name, values: []value{{}}}
	if ref.Namespace == "" {
		v.home = ref.Name
	}
	for i := range releases {
		if m := &releases[i]; ref.fitsScope(m) {
			v.values = append(v.values, value{release: m, gated: !r.Prereleases && r.isPrerelease(m)})
		}
	}
	if err != nil || len(v.values) == 1 {
		return nil, err
	}
	if slices.ContainsFunc(r.offers[v.pkg], func(o *variable) bool { return o.pkg == v.pkg && o.Namespace == v.Namespace }) {
		r.twins, r.reconsider = append(r.twins, v), true
	}
	r.register(v)
	return v, nil
}

// register makes a variable known, with the rules that bear on it from the start.
func (r *round) register(v *variable) {
	r.byRef[v.Ref] = newVariable(v)
	r.variables = append(r.variables, v)
	r.exclude(v)
	offered := map[string]bool{}
	for _, value := range v.values {
		if value.release != nil {
			offered[value.release.Name] = true
			for name := range value.release.Provides {
				offered[name] = true
			}
		}
	}
	for _, name := range sortedKeys(offered) {
		r.offers[name] = append(r.offers[name], v)
		for _, c := range r.conflicts[name] {
			r.separate(c, v)
		}
	}
}

// exclude rules out the values that no other choice could make possible. They
// stay among the values so that a failure can say what was wrong with them.
func (r *round) exclude(v *variable) {
	type cause struct {
		kind   kind
		detail string
	}
	causes := make([]cause, len(v.values))
	series := v.series()
	for i, value := range v.values {
		causes[i].kind, causes[i].detail = r.objection(v, value, series)
	}
	for i, c := range causes {
		if c.kind != none && slices.Index(causes, c) == i {
			barred := literal{v, setOf(len(causes), func(j int) bool { return causes[j] == c })}
			r.state(&rule{kind: c.kind, subject: barred, detail: c.detail})
		}
	}
}

// series returns what an installed instance that wasn't asked for may move within. It is zero for any other.
func (v *variable) series() pkgformat.Series {
	if v.instance == nil || v.request != nil {
		return pkgformat.Series{}
	}
	var declaring []pkgformat.Manifest
	for _, value := range v.values {
		if value.release != nil && len(value.release.OneWay) > 0 {
			declaring = append(declaring, *value.release)
		}
	}
	return pkgformat.SeriesOf(v.instance.Release, declaring...)
}

func (r *round) objection(v *variable, value value, series pkgformat.Series) (kind, string) {
	m, old := value.release, v.instance
	absent := m == nil && !value.wildcard
	moves := func() bool { return m == nil || pkgformat.Compare(*m, old.Release) != 0 }
	switch {
	case value.current || absent:
		return none, ""
	case old != nil && old.Fixed != "" && moves():
		return fixed, old.Fixed
	case v.request == nil && old != nil && v.Namespace != "" && !r.homes[v.home]:
		return elsewhere, ""
	case m == nil:
		return none, ""
	case !v.fitsScope(m):
		return otherScope, ""
	case !v.existing() && v.Namespace == "" && r.NoClusterScope != "":
		return noClusterScope, r.NoClusterScope
	}
	if old != nil {
		from, to := r.version(old.Release.Version), r.version(m.Version)
		boundary, crosses := series.Boundary(*m)
		stops := m.StopsFrom(old.Release.Version)
		switch {
		case from == nil || to == nil:
		case v.request == nil && pkgformat.Compare(*m, old.Release) < 0:
			return older, ""
		case v.request == nil && to.Major() != from.Major():
			return otherMajor, ""
		case v.request == nil && crosses:
			return oneWay, boundary
		case to.GreaterThan(from) && !r.inRange(old.Release.Version, m.UpgradeFrom):
			return upgradeFrom, m.UpgradeFrom
		case len(stops) > 0:
			return upgradeThrough, stops[0]
		}
	}
	if m.Kubernetes != "" && r.Kubernetes != nil && !r.inRange(r.server(), m.Kubernetes) {
		return kubernetes, m.Kubernetes
	}
	return none, ""
}

// server leaves out a vendor's suffix, as in 1.30.2-eks-1, which is no prerelease.
func (ix *indexedProblem) server() string {
	return fmt.Sprintf("%d.%d.%d", ix.Kubernetes.Major(), ix.Kubernetes.Minor(), ix.Kubernetes.Patch())
}
