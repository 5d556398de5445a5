package instance

import (
	"fmt"
	"strings"

	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/state"
)

// DescribePending says in a few words what a pending change was doing.
func DescribePending(pending *state.Pending) string {
	what := string(pending.Operation)
	switch {
	case pending.Operation == state.OpRun:
		what = "the action " + strings.Join(append([]string{pending.Action}, pending.Args...), " ")
	case pending.Operation == state.OpBind:
		what = "a change of its bindings, for its dependents"
	case pending.Operation == state.OpInstall:
		what += " of " + pending.Target.Release.Version
	case pending.Target != nil && !pending.Operation.Removes():
		what += " to " + pending.Target.Release.Version
	}
	what += fmt.Sprintf(" (transaction %s, by %s", pending.Transaction, pending.User)
	if pending.Undoes != "" {
		what += ", for `kpkg history undo " + pending.Undoes + "`"
	}
	if len(pending.Members) > 1 {
		names := make([]string, len(pending.Members))
		for i, key := range pending.Members {
			names[i] = key.Name
		}
		what += ", of " + message.Shorten(strings.Join(names, ", "), 200)
	}
	if pending.MoreMembers > 0 {
		what += fmt.Sprintf(" and %d more", pending.MoreMembers)
	}
	return what + ")"
}

// PendingAdvice says what the user can do about a pending change.
func PendingAdvice(key state.Key, pending *state.Pending) string {
	if pending.NoReturn != "" {
		return "Run the same command again to finish it. It can't be undone, as " + pending.NoReturn
	}
	return fmt.Sprintf("Run the same command again to finish it, or abandon it with `kpkg history undo %s%s`", pending.Transaction, key.NamespaceFlag())
}

// UnfinishedError refuses a command because of a pending change.
type UnfinishedError struct {
	Key     state.Key
	Pending *state.Pending
}

func (e *UnfinishedError) Error() string {
	return fmt.Sprintf("%s has an unfinished change: %s\n%s", e.Key.Name, DescribePending(e.Pending), PendingAdvice(e.Key, e.Pending))
}
