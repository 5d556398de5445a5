package reconcile

import (
	"context"
	"errors"
	"slices"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

func unreadableText(label string, cause state.Summary) string {
	return label + " is not synced, as " + cause.Fault().Error()
}

// markDamaged reads the records behind summaries, and returns the summaries with the damaged ones marked.
func (env Env) markDamaged(ctx context.Context, summaries []state.Summary) []state.Summary {
	marked := slices.Clone(summaries)
	// Any other fault shows when the record is needed.
	_ = parallel.Each(ctx, summaries, func(i int, s state.Summary) error {
		_, err := env.Store.Read(ctx, s.Key())
		if fault, ok := errors.AsType[*state.UnreadableError](err); ok {
			marked[i].Status = fault.Status()
		}
		return nil
	})
	return marked
}

// unreadableCause returns the summary of the unreadable record that keeps an instance from being
// planned: its own, or that of an instance which it uses or requires. It is nil if there is none.
func (r *reconciler) unreadableCause(key state.Key, requires map[string]string) *state.Summary {
	needed := []state.Key{key}
	if own := (installed.Set{Summaries: r.present}).Find(key); own != nil {
		needed = append(needed, own.Relations.Providers()...)
	}
	for _, s := range r.present {
		required := requires[s.Name] != "" && s.Key().Within(key.Namespace)
		matters := required || slices.Contains(needed, s.Key())
		if s.Status.Unreadable() && matters {
			return &s
		}
	}
	return nil
}

// assumeUses has each instance whose relations are lost use every dependency that it could, so that none is removed under it.
func assumeUses(present []state.Summary) []state.Summary {
	assumed := slices.Clone(present)
	for i, s := range present {
		if !s.Status.Unreadable() || installed.IsPresent(s) {
			continue
		}
		uses := map[string]state.Key{}
		for _, other := range present {
			inReach := s.Cluster || other.Key().Within(s.Namespace)
			if inReach && other.Reason == state.ReasonDependency {
				uses[other.Key().String()] = other.Key()
			}
		}
		assumed[i].Relations.Uses = uses
	}
	return assumed
}
