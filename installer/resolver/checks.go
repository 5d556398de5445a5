package resolver

import (
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/pkgformat"
)

// checkRequest refuses what no choice of versions could put right.
func (w *world) checkRequest(request *Request) error {
	switch {
	case len(request.Candidates) == 0:
		return fmt.Errorf("no version fits %s\nSee which there are: kpkg info %s", request.text(), request.Name)
	case w.requested[request.Ref] != nil:
		return fmt.Errorf("%s is asked for twice\nName it once", request.Name)
	case w.removing[request.Ref]:
		return fmt.Errorf("%s is both asked for and being removed\nDo one after the other", request.Name)
	case request.Namespace != "" || w.installed[request.Ref] != nil:
		return nil
	}
	pkg := request.Candidates[0].Name
	if other, ok := w.clusterInstance(pkg); ok {
		return fmt.Errorf("a cluster can have only one instance of %s, and it has one named %s\nUse that one, or remove it first: %s",
			pkg, other.Name, w.command("remove", other, ""))
	}
	return nil
}

func (r *Request) text() string {
	if r.Text == "" {
		return r.Name
	}
	return r.Text
}

// clusterInstance finds the cluster-scoped instance of a package that stays or is asked for.
func (w *world) clusterInstance(pkg string) (Ref, bool) {
	for _, instance := range w.offering[pkg] {
		if instance.Namespace == "" && instance.Release.Name == pkg && !w.removing[instance.Ref] {
			return instance.Ref, true
		}
	}
	for _, request := range w.Requests {
		if request.Namespace == "" && w.requested[request.Ref] != nil && request.Candidates[0].Name == pkg {
			return request.Ref, true
		}
	}
	return Ref{}, false
}

// checkRemovals names every dependent that would be left without a provider.
// A removal is no reason to change one.
func (w *world) checkRemovals() error {
	if len(w.removing) == 0 {
		return nil
	}
	var lines, needed []string
	var first Ref
	for _, instance := range w.Installed {
		if w.removing[instance.Ref] || w.requested[instance.Ref] != nil {
			continue
		}
		for _, name := range sortedKeys(instance.Release.Requires) {
			n := need{name, instance.Release.Requires[name]}
			missed := w.missed(&instance, n)
			if len(missed) == 0 {
				continue
			}
			if lines == nil {
				first = instance.Ref
			}
			lines = append(lines, fmt.Sprintf("%s %s requires %s", w.label(instance.Ref), instance.Release.Version, n))
			for _, provider := range missed {
				needed = append(needed, provider.Name)
			}
		}
	}
	if lines == nil {
		return nil
	}
	slices.Sort(needed)
	return fmt.Errorf("can't remove %s:\n  %s\nRemove what needs it first, or in the same command: %s",
		strings.Join(slices.Compact(needed), ", "), strings.Join(shorten(lines), "\n  "), w.command("remove", first, ""))
}

// missed lists the providers being removed that a dependent can't do without. No
// other stands in for the one that it uses in its namespace, which may hold its data.
func (w *world) missed(dependent *Instance, n need) []*Instance {
	serving := w.serving(dependent.Home, n)
	if used := w.installed[dependent.Uses[n.name]]; slices.Contains(serving, used) && used.Namespace != "" && w.removing[used.Ref] {
		return []*Instance{used}
	}
	if w.external(n) != nil || w.mayBeRequested(dependent.Home, n) || slices.ContainsFunc(serving, func(p *Instance) bool { return !w.removing[p.Ref] }) {
		return nil
	}
	return serving
}

func (w *world) mayBeRequested(home string, n need) bool {
	return slices.ContainsFunc(w.Requests, func(r Request) bool {
		return r.serves(home) && slices.ContainsFunc(r.Candidates, func(m pkgformat.Manifest) bool { return w.meets(&m, n) })
	})
}
