package change

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/state"
)

func newMark(a *cli.App) *cobra.Command {
	// dnf 4 says install and remove, and dnf 5 user and dependency.
	reasons := map[string]state.Reason{"user": state.ReasonUser, "install": state.ReasonUser, "dependency": state.ReasonDependency, "remove": state.ReasonDependency}
	return &cobra.Command{
		Use:     "mark user|dependency NAME...",
		Short:   "Change why instances are installed",
		Long:    "Change why instances are installed. autoremove takes only those that are marked\nas dependencies. One that is marked as the user's is no longer kept by any file,\nso no sync removes it.",
		Example: "  # Keep the database when its last dependent goes\n  kpkg mark user postgresql",
		Args:    cli.Takes(2, -1),
		RunE: func(command *cobra.Command, args []string) error {
			reason, ok := reasons[args[0]]
			if !ok {
				return cli.Usagef("%q is not a reason: use user or dependency", args[0])
			}
			return a.Amend(command.Context(), args[1:], "is marked as: "+string(reason), func(r *state.Record) {
				r.Reason = reason
				if reason == state.ReasonUser {
					r.MarkAsUsers()
				}
			})
		},
	}
}

func newHold(a *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:     "hold NAME...",
		Short:   "Keep instances at their versions",
		Long:    "Keep instances at their versions, and from autoremove. Their values can still change.",
		Example: "  kpkg hold postgresql",
		Args:    cli.Takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.Amend(command.Context(), args, "is held", func(r *state.Record) { r.Held = true })
		},
	}
}

func newUnhold(a *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:     "unhold NAME...",
		Short:   "Let held instances change their versions again",
		Example: "  kpkg unhold postgresql",
		Args:    cli.Takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.Amend(command.Context(), args, "is not held", func(r *state.Record) { r.Held = false })
		},
	}
}
