package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/state"
)

// Unreadable reports whether a summary stands for a record that is damaged, or of a newer format.
func Unreadable(s state.Summary) bool { return s.Status == "damaged" || s.Status == "newer" }

// UnreadableAdvice says what is wrong with an [Unreadable] record, and what to do.
func UnreadableAdvice(s state.Summary) string {
	subject := fmt.Sprintf("the record of %s in namespace %s", s.Name, s.Key().Namespace)
	if s.Status == "newer" {
		return subject + " was written by a newer kpkg\nUpgrade kpkg"
	}
	return fmt.Sprintf("%s is damaged\nRestore its Secrets from a backup, or drop it with `kpkg forget %s -n %s`", subject, s.Name, s.Key().Namespace)
}

func unreadableText(key state.Key, cause state.Summary) string {
	return key.Name + " is not synced, as " + UnreadableAdvice(cause)
}

// markDamaged reads the records behind summaries, and returns the summaries with the damaged ones marked.
func (in *Installer) markDamaged(ctx context.Context, summaries []state.Summary) []state.Summary {
	marked := slices.Clone(summaries)
	// Any other fault shows when the record is needed.
	_ = kube.Each(ctx, summaries, func(i int, s state.Summary) error {
		if _, err := in.read(ctx, s.Key()); errors.Is(err, state.ErrDamaged) {
			marked[i].Status = "damaged"
		}
		return nil
	})
	return marked
}

// unreadableCause returns the summary of the unreadable record that keeps an instance from being
// planned: its own, or that of an instance which it uses or requires. It is nil if there is none.
func (r *reconciler) unreadableCause(key state.Key, requires map[string]string) *state.Summary {
	needed := []state.Key{key}
	if own := (survey{summaries: r.present}).find(key); own != nil {
		needed = append(needed, own.Relations.Providers()...)
	}
	for _, s := range r.present {
		required := requires[s.Name] != "" && s.Key().Within(key.Namespace)
		if Unreadable(s) && (required || slices.Contains(needed, s.Key())) {
			return &s
		}
	}
	return nil
}

// assumeUses has each instance whose relations are lost use every dependency that it could, so that none is removed under it.
func assumeUses(present []state.Summary) []state.Summary {
	assumed := slices.Clone(present)
	for i, s := range present {
		if !Unreadable(s) || there(s) {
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
