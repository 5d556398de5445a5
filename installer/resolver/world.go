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

// world is a Problem, sorted and indexed, and what has been looked up for it.
// It lasts for all rounds.
type world struct {
	Problem
	installed  map[Ref]*Instance
	requested  map[Ref]*Request
	removing   map[Ref]bool
	homes      map[string]bool        // of the requests
	namespaces map[string]bool        // of the requests that are not cluster-scoped
	offering   map[string][]*Instance // by the names that their installed releases answer to

	opened      map[Ref]bool    // instances whose alternatives count
	openedNames map[string]bool // requirements for which the Source counts

	alternatives map[Ref][]pkgformat.Manifest
	releases     map[string][]pkgformat.Manifest
	providers    map[string][]string
	versions     map[string]*semver.Version
	ranges       map[string]*semver.Constraints
}

func newWorld(p Problem) (*world, error) {
	p.Installed = slices.SortedFunc(slices.Values(p.Installed), func(a, b Instance) int { return a.compare(b.Ref) })
	p.Requests = slices.SortedFunc(slices.Values(p.Requests), func(a, b Request) int { return a.compare(b.Ref) })
	p.External = slices.SortedFunc(slices.Values(p.External), func(a, b External) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Why, b.Why))
	})
	w := &world{
		Problem: p, installed: map[Ref]*Instance{}, requested: map[Ref]*Request{}, removing: map[Ref]bool{},
		homes: map[string]bool{}, namespaces: map[string]bool{}, offering: map[string][]*Instance{},
		opened: map[Ref]bool{}, openedNames: map[string]bool{},
		alternatives: map[Ref][]pkgformat.Manifest{}, releases: map[string][]pkgformat.Manifest{},
		providers: map[string][]string{}, versions: map[string]*semver.Version{}, ranges: map[string]*semver.Constraints{},
	}
	for i := range p.Installed {
		instance := &p.Installed[i]
		w.installed[instance.Ref] = instance
		for _, name := range names(&instance.Release) {
			w.offering[name] = append(w.offering[name], instance)
		}
	}
	for _, ref := range p.Removing {
		w.removing[ref] = true
	}
	for i := range p.Requests {
		request := &p.Requests[i]
		if err := w.checkRequest(request); err != nil {
			return nil, err
		}
		w.requested[request.Ref], w.homes[request.Home] = request, true
		if request.Namespace != "" {
			w.namespaces[request.Namespace] = true
		}
	}
	return w, w.checkRemovals()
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
func (w *world) version(text string) *semver.Version {
	v, ok := w.versions[text]
	if !ok {
		v, _ = semver.NewVersion(text)
		w.versions[text] = v
	}
	return v
}

// inRange admits prereleases: whether one may be chosen is a separate question.
func (w *world) inRange(version, versionRange string) bool {
	if versionRange == "" {
		return true
	}
	c, ok := w.ranges[versionRange]
	if !ok {
		if c, _ = semver.NewConstraint(versionRange); c != nil {
			c.IncludePrerelease = true
		}
		w.ranges[versionRange] = c
	}
	v := w.version(version)
	return c != nil && v != nil && c.Check(v)
}

var namesPrerelease = regexp.MustCompile(`[0-9]-[0-9A-Za-z]`).MatchString

func (w *world) isPrerelease(m *pkgformat.Manifest) bool {
	v := w.version(m.Version)
	return v != nil && v.Prerelease() != ""
}

// need is a name and a range, as in requires, recommends and conflicts.
type need struct{ name, versions string }

func (n need) String() string { return strings.TrimSuffix(n.name+" "+n.versions, " *") }

func (w *world) meets(m *pkgformat.Manifest, n need) bool {
	if m.Name == n.name && w.inRange(m.Version, n.versions) {
		return true
	}
	version, ok := m.Provides[n.name]
	return ok && w.inRange(version, n.versions)
}

func (w *world) external(n need) *External {
	for i, e := range w.External {
		if e.Name == n.name && (e.Version == "" || w.inRange(e.Version, n.versions)) {
			return &w.External[i]
		}
	}
	return nil
}

func (r Ref) serves(home string) bool { return r.Namespace == "" || r.Namespace == home }

// serving lists the installed instances that meet a need today.
func (w *world) serving(home string, n need) (found []*Instance) {
	for _, instance := range w.offering[n.name] {
		if instance.serves(home) && w.meets(&instance.Release, n) {
			found = append(found, instance)
		}
	}
	return found
}

func (w *world) releasesOf(name string) ([]pkgformat.Manifest, error) {
	return once(w.releases, name, func() ([]pkgformat.Manifest, error) { return w.Source.Releases(name) })
}

// packagesFor lists the packages that may meet a requirement, best first.
func (w *world) packagesFor(name string) ([]string, error) {
	if w.Source == nil {
		return nil, nil
	}
	return once(w.providers, name, func() ([]string, error) {
		providers, err := w.Source.Providers(name)
		others := slices.DeleteFunc(slices.Clone(providers), func(p string) bool { return p == name })
		return append([]string{name}, others...), err
	})
}

func (w *world) alternativesOf(instance *Instance) ([]pkgformat.Manifest, error) {
	if instance.Alternatives == nil {
		return nil, nil
	}
	releases, err := once(w.alternatives, instance.Ref, instance.Alternatives)
	if err != nil {
		err = fmt.Errorf("looking for other versions of %s: %w", w.label(instance.Ref), err)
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
func (w *world) label(ref Ref) string {
	if ref.Namespace == "" || len(w.namespaces) == 1 && w.namespaces[ref.Namespace] {
		return ref.Name
	}
	return ref.Namespace + "/" + ref.Name
}

// command words a kpkg command about an instance. A removal always names the
// namespace, as it must not be pasted into another.
func (w *world) command(verb string, ref Ref, version string) string {
	text := "kpkg " + verb + " " + ref.Name
	if version != "" {
		text += "@" + version
	}
	if w.label(ref) != ref.Name || verb == "remove" && ref.Namespace != "" {
		text += " -n " + ref.Namespace
	}
	return text
}
