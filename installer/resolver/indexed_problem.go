package resolver

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/pkgformat"
)

// indexedProblem is a Problem, sorted and indexed, and what has been looked up for it.
// It lasts for all rounds.
type indexedProblem struct {
	Problem
	installed  map[Ref]*Instance
	requested  map[Ref]*Request
	removing   map[Ref]bool
	homes      map[string]bool        // of the requests
	namespaces map[string]bool        // of the requests that are not cluster-scoped
	offering   map[string][]*Instance // by the names that their installed releases answer to
	requesting map[string][]*Request  // by the names that any of their candidates answers to

	opened      map[Ref]bool    // instances whose alternatives count
	openedNames map[string]bool // requirements for which the Source counts

	alternatives map[Ref][]pkgformat.Manifest
	releases     map[string][]pkgformat.Manifest
	providers    map[string][]string
	versions     map[string]*semver.Version
	ranges       map[string]*semver.Constraints
}

func newIndexedProblem(p Problem) (*indexedProblem, error) {
	p.Installed = slices.SortedFunc(slices.Values(p.Installed), func(a, b Instance) int { return a.compare(b.Ref) })
	p.Requests = slices.SortedFunc(slices.Values(p.Requests), func(a, b Request) int { return a.compare(b.Ref) })
	p.External = slices.SortedFunc(slices.Values(p.External), func(a, b External) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Why, b.Why))
	})
	ix := &indexedProblem{
		Problem: p, installed: map[Ref]*Instance{}, requested: map[Ref]*Request{}, removing: map[Ref]bool{},
		homes: map[string]bool{}, namespaces: map[string]bool{}, offering: map[string][]*Instance{}, requesting: map[string][]*Request{},
		opened: map[Ref]bool{}, openedNames: map[string]bool{},
		alternatives: map[Ref][]pkgformat.Manifest{}, releases: map[string][]pkgformat.Manifest{},
		providers: map[string][]string{}, versions: map[string]*semver.Version{}, ranges: map[string]*semver.Constraints{},
	}
	for i := range p.Installed {
		instance := &p.Installed[i]
		ix.installed[instance.Ref] = instance
		for _, name := range names(&instance.Release) {
			ix.offering[name] = append(ix.offering[name], instance)
		}
	}
	for _, ref := range p.Removing {
		ix.removing[ref] = true
	}
	for i := range p.Requests {
		request := &p.Requests[i]
		if err := ix.checkRequest(request); err != nil {
			return nil, err
		}
		ix.requested[request.Ref], ix.homes[request.Home] = request, true
		var answers []string
		for i := range request.Candidates {
			answers = append(answers, names(&request.Candidates[i])...)
		}
		slices.Sort(answers)
		for _, name := range slices.Compact(answers) {
			ix.requesting[name] = append(ix.requesting[name], request)
		}
		if request.Namespace != "" {
			ix.namespaces[request.Namespace] = true
		}
	}
	return ix, ix.checkRemovals()
}

// names lists what a release answers to.
func names(m *pkgformat.Manifest) []string {
	all := []string{m.Name}
	for name := range m.Provides {
		if name != m.Name {
			all = append(all, name)
		}
	}
	slices.Sort(all)
	return all
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// version returns nil for text that is not a version, which is in no range.
func (ix *indexedProblem) version(text string) *semver.Version {
	v, ok := ix.versions[text]
	if !ok {
		v, _ = semver.NewVersion(text)
		ix.versions[text] = v
	}
	return v
}

// inRange admits prereleases: whether one may be chosen is a separate question.
func (ix *indexedProblem) inRange(version, versionRange string) bool {
	if versionRange == "" {
		return true
	}
	c, ok := ix.ranges[versionRange]
	if !ok {
		c, _ = semver.NewConstraint(versionRange)
		if c != nil {
			c.IncludePrerelease = true
		}
		ix.ranges[versionRange] = c
	}
	v := ix.version(version)
	return c != nil && v != nil && c.Check(v)
}

var namesPrerelease = regexp.MustCompile(`[0-9]-[0-9A-Za-z]`).MatchString

func (ix *indexedProblem) isPrerelease(m *pkgformat.Manifest) bool {
	v := ix.version(m.Version)
	return v != nil && v.Prerelease() != ""
}

// need is a name and a range, as in requires, recommends and conflicts.
type need struct{ name, versions string }

func (n need) String() string { return strings.TrimSuffix(n.name+" "+n.versions, " *") }

func (ix *indexedProblem) meets(m *pkgformat.Manifest, n need) bool {
	if m.Name == n.name && ix.inRange(m.Version, n.versions) {
		return true
	}
	version, ok := m.Provides[n.name]
	return ok && ix.inRange(version, n.versions)
}

func (ix *indexedProblem) external(n need) *External {
	for i, e := range ix.External {
		if e.Name != n.name {
			continue
		}
		if e.Version == "" || ix.inRange(e.Version, n.versions) {
			return &ix.External[i]
		}
	}
	return nil
}

func (r Ref) serves(home string) bool { return r.Namespace == "" || r.Namespace == home }

// serving lists the installed instances that meet a need today.
func (ix *indexedProblem) serving(home string, n need) (found []*Instance) {
	for _, instance := range ix.offering[n.name] {
		if instance.serves(home) && ix.meets(&instance.Release, n) {
			found = append(found, instance)
		}
	}
	return found
}

func (ix *indexedProblem) releasesOf(name string) ([]pkgformat.Manifest, error) {
	return once(ix.releases, name, func() ([]pkgformat.Manifest, error) { return ix.Source.Releases(name) })
}

// packagesFor lists the packages that may meet a requirement, best first.
func (ix *indexedProblem) packagesFor(name string) ([]string, error) {
	if ix.Source == nil {
		return nil, nil
	}
	return once(ix.providers, name, func() ([]string, error) {
		providers, err := ix.Source.Providers(name)
		others := slices.DeleteFunc(slices.Clone(providers), func(p string) bool { return p == name })
		return append([]string{name}, others...), err
	})
}

func (ix *indexedProblem) alternativesOf(instance *Instance) ([]pkgformat.Manifest, error) {
	if instance.Alternatives == nil {
		return nil, nil
	}
	releases, err := once(ix.alternatives, instance.Ref, instance.Alternatives)
	if err != nil {
		err = fmt.Errorf("looking for other versions of %s: %w", ix.label(instance.Ref), err)
	}
	return releases, err
}

func once[K comparable, V any](known map[K]V, key K, find func() (V, error)) (V, error) {
	if value, ok := known[key]; ok {
		return value, nil
	}
	value, err := find()
	if err == nil {
		known[key] = value
	}
	return value, err
}

// label names an instance, with its namespace unless that goes without saying.
func (ix *indexedProblem) label(ref Ref) string {
	inOnlyNamespace := len(ix.namespaces) == 1 && ix.namespaces[ref.Namespace]
	if ref.Namespace == "" || inOnlyNamespace {
		return ref.Name
	}
	return ref.Namespace + "/" + ref.Name
}

// command words a kpkg command about an instance. A removal always names the
// namespace, as it must not be pasted into another.
func (ix *indexedProblem) command(verb string, ref Ref, version string) string {
	text := "kpkg " + verb + " " + ref.Name
	if version != "" {
		text += "@" + version
	}
	removesNamespaced := verb == "remove" && ref.Namespace != ""
	if ix.label(ref) != ref.Name || removesNamespaced {
		text += " -n " + ref.Namespace
	}
	return text
}
