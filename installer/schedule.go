package installer

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"kpkg.dev/kpkg/state"
)

// membersAtOnce bounds the programs that are in memory together.
const membersAtOnce = 32

// backward reports whether the member's work takes something back, and so precedes that of its providers.
func (m *member) backward() bool {
	return m.op.Removes() || m.op == state.OpAbandon || m.op == state.OpRollback && !m.replays
}

// inOrder calls do for each member: providers first or, where both go backward, dependents first.
func inOrder(ctx context.Context, members []*member, do func(context.Context, *member) error) error {
	return schedule(ctx, members, func(m, other *member) bool {
		if m.backward() {
			return other.backward() && slices.Contains(other.uses, m)
		}
		return slices.Contains(m.uses, other)
	}, do)
}

// dependentsFirst calls do for each member once it has returned for those that use it.
func dependentsFirst(ctx context.Context, members []*member, do func(context.Context, *member) error) error {
	return schedule(ctx, members, func(m, other *member) bool { return slices.Contains(other.uses, m) }, do)
}

// schedule calls do for each member once it has returned for those that the
// member follows; the others run side by side. The first error cancels the rest.
func schedule(ctx context.Context, members []*member, follows func(m, other *member) bool, do func(context.Context, *member) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	done, slots := make([]chan struct{}, len(members)), make(chan struct{}, membersAtOnce)
	for i := range done {
		done[i] = make(chan struct{})
	}
	var (
		workers sync.WaitGroup
		once    sync.Once
		first   error
	)
	for i, m := range members {
		workers.Go(func() {
			defer close(done[i])
			for j, other := range members {
				if follows(m, other) {
					<-done[j]
				}
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			err := context.Cause(ctx)
			if err == nil {
				err = do(ctx, m)
			}
			if err != nil {
				once.Do(func() { first = fmt.Errorf("%s: %w", m.key.Name, err) })
				cancel(fmt.Errorf("%s failed", m.key.Name))
			}
		})
	}
	workers.Wait()
	return first
}

// link notes which of the members use each other.
func link(members []*member) {
	providers := map[*member][]*member{}
	for _, m := range members {
		keys := slices.Concat(m.relations.Providers(), m.record.Summary().Relations.Providers())
		for _, other := range members {
			if other != m && (slices.Contains(keys, other.key) || other.key.Namespace == m.namespace && other.record.Binding(m.key.Name) != nil) {
				providers[m] = append(providers[m], other)
				if !other.key.ClusterScoped() && other.key.Namespace == m.namespace {
					other.dependents = append(other.dependents, m)
				}
			}
		}
	}
	var reaches func(from, to *member, seen map[*member]bool) bool
	reaches = func(from, to *member, seen map[*member]bool) bool {
		if from == to || seen[from] {
			return from == to
		}
		seen[from] = true
		return slices.ContainsFunc(providers[from], func(next *member) bool { return reaches(next, to, seen) })
	}
	for _, m := range members {
		m.providers = providers[m]
		m.uses = slices.DeleteFunc(slices.Clone(providers[m]), func(provider *member) bool { return reaches(provider, m, map[*member]bool{}) })
	}
}
