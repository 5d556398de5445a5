package txn

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// changesAtOnce bounds the programs that are in memory together.
const changesAtOnce = 32

// Graph says which of a transaction's changes depend on each other.
type Graph struct {
	providers map[*Change][]*Change
	// acyclic holds those of a change's providers that don't depend on it in turn, and what it runs after by [Change.After].
	acyclic map[*Change][]*Change
	// users is the inverse of acyclic.
	users      map[*Change][]*Change
	dependents map[*Change][]*Change
	// namesakes counts the changes of each name.
	namesakes map[string]int
}

// NewGraph links changes by their relations and their bindings.
func NewGraph(changes []*Change) *Graph {
	g := &Graph{providers: map[*Change][]*Change{}, users: map[*Change][]*Change{}, dependents: map[*Change][]*Change{}}
	// offering holds, by a key, the positions of the changes of that instance. bound holds those with a binding for it.
	offering, bound := map[state.Key][]int{}, map[state.Key][]int{}
	for i, c := range changes {
		offering[c.Key] = append(offering[c.Key], i)
		for _, binding := range c.Record.Bindings {
			dependent := binding.DependentKey(c.Key)
			if binding.Unclaimed {
				isOwner := func(d *Change) bool { return binding.IsFor(state.NewBinding(c.Key, d.Key, d.Namespace)) }
				if owner := slices.IndexFunc(changes, isOwner); owner >= 0 {
					dependent = changes[owner].Key
				}
			}
			bound[dependent] = append(bound[dependent], i)
		}
	}
	for _, c := range changes {
		positions := sets.New(bound[state.Key{Namespace: c.Namespace, Name: c.Key.Name}]...).Insert(bound[c.Key]...)
		for _, key := range c.ProviderKeys() {
			positions.Insert(offering[key]...)
		}
		for _, i := range sets.List(positions) {
			other := changes[i]
			if other == c {
				continue
			}
			g.providers[c] = append(g.providers[c], other)
			if !other.Key.ClusterScoped() {
				g.dependents[other] = append(g.dependents[other], c)
			}
		}
	}
	g.namesakes = map[string]int{}
	for _, c := range changes {
		g.namesakes[c.Key.Name]++
	}
	// A cycle is broken at its weakest links. One that only binds runs no code that needs its own providers.
	g.acyclic = withoutCycles(g.providers, func(c, _ *Change) bool { return c.Op == state.OpBind })
	g.acyclic = withoutCycles(g.acyclic, func(c, provider *Change) bool { return !c.needs(provider.Key) })
	g.acyclic = withoutCycles(g.acyclic, func(_, _ *Change) bool { return true })
	for _, c := range changes {
		for _, key := range c.After {
			for _, i := range offering[key] {
				g.putAfter(c, changes[i])
			}
		}
		for _, provider := range g.acyclic[c] {
			g.users[provider] = append(g.users[provider], c)
		}
	}
	return g
}

// withoutCycles drops the links that are part of a cycle, if they are weak.
func withoutCycles(providers map[*Change][]*Change, weak func(c, provider *Change) bool) map[*Change][]*Change {
	kept := map[*Change][]*Change{}
	for c := range providers {
		kept[c] = slices.DeleteFunc(slices.Clone(providers[c]), func(provider *Change) bool {
			return weak(c, provider) && collect.Reaches(providers, provider, c)
		})
	}
	return kept
}

// putAfter does nothing if earlier has to wait for c.
func (g *Graph) putAfter(c, earlier *Change) {
	if !slices.Contains(g.providers[c], earlier) && !collect.Reaches(g.acyclic, earlier, c) {
		g.acyclic[c] = append(g.acyclic[c], earlier)
	}
}

// IsAmbiguous reports whether another change has the same name, in another namespace.
func (g *Graph) IsAmbiguous(c *Change) bool { return g.namesakes[c.Key.Name] > 1 }

// Label is how messages name a change: as NAMESPACE/NAME where the name alone is ambiguous.
func (g *Graph) Label(c *Change) string {
	if g.IsAmbiguous(c) {
		return c.Key.String()
	}
	return c.Key.Name
}

// Providers returns the changes that one depends on.
func (g *Graph) Providers(c *Change) []*Change { return g.providers[c] }

// Dependents returns the changes that have, or may come to have, a binding with one.
func (g *Graph) Dependents(c *Change) []*Change { return g.dependents[c] }

func (g *Graph) uses(dependent, provider *Change) bool {
	return slices.Contains(g.acyclic[dependent], provider)
}

// InOrder calls do for each change: providers first or, where both go backward, dependents first.
func (g *Graph) InOrder(ctx context.Context, changes []*Change, do func(context.Context, *Change) error) error {
	return g.schedule(ctx, changes, do, func(c *Change) []*Change {
		if c.Backward() {
			return slices.DeleteFunc(slices.Clone(g.users[c]), func(user *Change) bool { return !user.Backward() })
		}
		return g.acyclic[c]
	})
}

// DependentsFirst calls do for each change once it has returned for those that use it.
func (g *Graph) DependentsFirst(ctx context.Context, changes []*Change, do func(context.Context, *Change) error) error {
	return g.schedule(ctx, changes, do, func(c *Change) []*Change { return g.users[c] })
}

// schedule calls do for each change once it has returned for those that the change follows. The others run side by side.
// The first error cancels the rest, though not a write that is under way.
func (g *Graph) schedule(ctx context.Context, changes []*Change, do func(context.Context, *Change) error, follows func(*Change) []*Change) error {
	ctx, cancel := cluster.WithSiblings(ctx)
	defer cancel(nil)
	var once sync.Once
	var first error
	parallel.After(changes, follows, changesAtOnce, func(c *Change) {
		err := context.Cause(ctx)
		if err == nil {
			err = do(ctx, c)
		}
		if err != nil {
			once.Do(func() { first = fmt.Errorf("%s: %w", g.Label(c), err) })
			cancel(fmt.Errorf("%s failed", g.Label(c)))
		}
	})
	return first
}
