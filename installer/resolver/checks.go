package resolver

import (
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/pkgformat"
)

// checkRequest refuses what no choice of versions could put right.
func (ix *indexedProblem) checkRequest(request *Request) error {
	switch {
	case len(request.Candidates) == 0:
		return fmt.Errorf("no version fits %s\nSee which there are: kpkg info %s", request.text(), request.Name)
	case ix.requested[request.Ref] != nil:
		return fmt.Errorf("%s is asked for twice\nName it once", request.Name)
	case ix.removing[request.Ref]:
		return fmt.Errorf("%s is both asked for and being removed\nDo one after the other", request.Name)
	case request.Namespace != "" || ix.installed[request.Ref] != nil || request.Candidates[0].SeveralInstances:
		return nil
	}
	pkg := request.Candidates[0].Name
	if other, ok := ix.clusterInstance(pkg); ok {
		return fmt.Errorf("a cluster can have only one instance of %s, and it has one named %s\nUse that one, or remove it first: %s",
			pkg, other.Name, ix.command("remove", other, ""))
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
func (ix *indexedProblem) clusterInstance(pkg string) (Ref, bool) {
	for _, instance := range ix.offering[pkg] {
		if instance.Namespace == "" && instance.Release.Name == pkg && !ix.removing[instance.Ref] {
			return instance.Ref, true
		}
	}
	for _, request := range ix.Requests {
		if request.Namespace == "" && ix.requested[request.Ref] != nil && request.Candidates[0].Name == pkg {
			return request.Ref, true
		}
	}
	return Ref{}, false
}

// checkRemovals names every dependent that would be left without a provider.
// A removal is no reason to change one.
func (ix *indexedProblem) checkRemovals() error {
	if len(ix.removing) == 0 {
		return nil
	}
	var lines, needed []string
	var first Ref
	for _, instance := range ix.Installed {
		if ix.removing[instance.Ref] || ix.requested[instance.Ref] != nil {
			continue
		}
		for _, name := range sortedKeys(instance.Release.Requires) {
			n := need{name, instance.Release.Requires[name]}
			missed := ix.missed(&instance, n)
			if len(missed) == 0 {
				continue
			}
			if lines == nil {
				first = instance.Ref
			}
			lines = append(lines, fmt.Sprintf("%s %s requires %s", ix.label(instance.Ref), instance.Release.Version, n))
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
		strings.Join(slices.Compact(needed), ", "), strings.Join(shorten(lines), "\n  "), ix.command("remove", first, ""))
}

// missed lists the providers being removed that a dependent can't do without. No
// other stands in for the one that it uses in its namespace, which may hold its data.
func (ix *indexedProblem) missed(dependent *Instance, n need) []*Instance {
	if remote, isRemote := dependent.remote(n.name); isRemote {
		if ix.installed[remote] != nil && ix.removing[remote] {
			return []*Instance{ix.installed[remote]}
		}
		return nil
	}
	serving := ix.serving(dependent.Home, n)
	if used := ix.installed[dependent.Uses[n.name]]; slices.Contains(serving, used) && used.Namespace != "" && ix.removing[used.Ref] {
		return []*Instance{used}
	}
	if ix.external(n) != nil || ix.mayBeRequested(dependent.Home, n) || slices.ContainsFunc(serving, func(p *Instance) bool { return !ix.removing[p.Ref] }) {
		return nil
	}
	return serving
}

func (ix *indexedProblem) mayBeRequested(home string, n need) bool {
	return slices.ContainsFunc(ix.requesting[n.name], func(r *Request) bool {
		return r.serves(home) && slices.ContainsFunc(r.Candidates, func(m pkgformat.Manifest) bool { return ix.meets(&m, n) })
	})
}
