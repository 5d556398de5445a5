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
	case pending.Restore != nil:
		what = "the restore of " + pending.Restore.From
	case pending.Rotation != nil:
		what = "the rotation of " + strings.Join(pending.Args, ", ")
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
	if restore := pending.Restore; restore != nil && restore.Undo != "" {
		return fmt.Sprintf("Run the same `kpkg restore` again to finish it, or bring back what was there with `kpkg history undo %s%s`", pending.Transaction, key.NamespaceFlag())
	}
	if pending.Restore != nil && pending.NoReturn != "" {
		return fmt.Sprintf("Run the same `kpkg restore` again to finish it, or delete what it has loaded with `kpkg remove --purge %s%s`", key.Name, key.NamespaceFlag())
	}
	if pending.Rotation != nil && pending.NoReturn != "" {
		return "Run the same `kpkg rotate` again to finish it, with --no-wait if some pods will never be ready. Until then the logins in the Secrets work"
	}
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
