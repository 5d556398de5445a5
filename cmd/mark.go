package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/state"
)

// amend changes the records of instances, and says what now holds of each.
func (a *app) amend(ctx context.Context, names []string, outcome string, change func(*state.Record)) error {
	t, err := a.connect(ctx, installer.Options{Timeout: defaultTimeout})
	if err != nil {
		return err
	}
	for _, name := range names {
		record, err := t.Amend(ctx, t.place, name, change)
		if err != nil {
			return err
		}
		t.remember([]*state.Record{record})
		a.out.line(name, " ", outcome, ".")
	}
	return nil
}

func newMark(a *app) *cobra.Command {
	// dnf 4 says install and remove, and dnf 5 user and dependency.
	reasons := map[string]state.Reason{"user": state.ReasonUser, "install": state.ReasonUser, "dependency": state.ReasonDependency, "remove": state.ReasonDependency}
	return &cobra.Command{
		Use:     "mark user|dependency NAME...",
		Short:   "Change why instances are installed",
		Long:    "Change why instances are installed. autoremove takes only those that are marked\nas dependencies. One that is marked as the user's is no longer kept by any file,\nso no sync removes it.",
		Example: "  # Keep the database when its last dependent goes\n  kpkg mark user postgresql",
		Args:    takes(2, -1),
		RunE: func(command *cobra.Command, args []string) error {
			reason, ok := reasons[args[0]]
			if !ok {
				return usagef("%q is not a reason: use user or dependency", args[0])
			}
			return a.amend(command.Context(), args[1:], "is marked as: "+string(reason), func(r *state.Record) {
				r.Reason = reason
				if reason == state.ReasonUser {
					r.MarkAsUsers()
				}
			})
		},
	}
}

func newHold(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "hold NAME...",
		Short:   "Keep instances at their versions",
		Long:    "Keep instances at their versions, and from autoremove. Their values can still change.",
		Example: "  kpkg hold postgresql",
		Args:    takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.amend(command.Context(), args, "is held", func(r *state.Record) { r.Held = true })
		},
	}
}

func newUnhold(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "unhold NAME...",
		Short:   "Let held instances change their versions again",
		Example: "  kpkg unhold postgresql",
		Args:    takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.amend(command.Context(), args, "is not held", func(r *state.Record) { r.Held = false })
		},
	}
}
