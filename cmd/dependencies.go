package cmd

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/state"
)

func newAutoremove(a *app) *cobra.Command {
	var (
		flags      changeFlags
		all, purge bool
	)
	command := &cobra.Command{
		Use:   "autoremove",
		Short: "Remove the dependencies that nothing needs",
		Long: `Remove the instances that came as dependencies and that nothing needs any more:
in the namespace, and the cluster-scoped ones. Their data is kept.`,
		Example: "  kpkg remove miniflux\n  kpkg autoremove",
		Args:    takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			return a.transact(command.Context(), &flags, func(ctx context.Context, t *target) (*installer.Plan, error) {
				return t.Autoremove(ctx, t.place, all, purge)
			})
		},
	}
	command.Flags().BoolVarP(&all, "all-namespaces", "A", false, "look in every namespace")
	command.Flags().BoolVar(&purge, "purge", false, "delete their data too")
	flags.addTo(command)
	flags.addProgramFlags(command, true)
	return command
}

// amend changes the records of instances, and says what now holds of each.
func (a *app) amend(ctx context.Context, names []string, outcome string, change func(*state.Record)) error {
	t, err := a.connect(ctx, installer.Options{Timeout: 5 * time.Minute})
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
		Long:    "Change why instances are installed. autoremove takes only those that are marked\nas dependencies.",
		Example: "  # Keep the database when its last dependent goes\n  kpkg mark user postgresql",
		Args:    takes(2, -1),
		RunE: func(command *cobra.Command, args []string) error {
			reason, ok := reasons[args[0]]
			if !ok {
				return usagef("%q is not a reason: use user or dependency", args[0])
			}
			return a.amend(command.Context(), args[1:], "is marked as: "+string(reason), func(r *state.Record) { r.Reason = reason })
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

func newWhy(a *app) *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:     "why NAME",
		Short:   "Show what needs an instance",
		Example: "  kpkg why postgresql",
		Args:    takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			t, err := a.connect(command.Context(), installer.Options{})
			if err != nil {
				return err
			}
			why, err := t.Why(command.Context(), t.place, args[0])
			switch {
			case err != nil:
				return err
			case output != "":
				return emit(a.out, output, why)
			}
			a.out.line(bold(why.Name), ": ", reasonText(why.Reason))
			showBranches(a.out, dependentBranches(why), "")
			if len(why.NeededBy) == 0 && why.Reason == state.ReasonDependency && why.Unseen == "" {
				a.out.line("Nothing needs it any more: `kpkg autoremove` removes it.")
			}
			if why.Unseen != "" {
				a.err.warn("you can't list what depends on it in: ", why.Unseen)
			}
			return nil
		},
	}
	output.addTo(command)
	return command
}

func reasonText(reason state.Reason) string {
	if reason == state.ReasonDependency {
		return "installed as a dependency"
	}
	return "installed by the user"
}

func dependentBranches(why installer.Why) []branch {
	var branches []branch
	for _, dependent := range why.NeededBy {
		name := dependent.Name
		if dependent.Namespace != why.Namespace {
			name = dependent.Namespace + "/" + name
		}
		branches = append(branches, branch{name, dependent.Relation, reasonText(dependent.Reason), dependentBranches(dependent)})
	}
	return branches
}

func newOwns(a *app) *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:     "owns KIND/NAME",
		Short:   "Show which instance an object belongs to",
		Example: "  kpkg owns deploy/caddy\n  kpkg owns pod/postgresql-0",
		Args:    takes(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
			if kind == "" || name == "" {
				return usagef("name the object as KIND/NAME, as in deployment/caddy")
			}
			t, err := a.connect(command.Context(), installer.Options{})
			if err != nil {
				return err
			}
			ownership, err := t.Owner(command.Context(), t.place, kind, name)
			if err != nil {
				return err
			}
			owner := listedOf(ownership.Summary)
			if output != "" {
				return emit(a.out, output, struct {
					installer.Ownership
					Owner listed `json:"owner"`
				}{ownership, owner})
			}
			through := ""
			if ownership.Through != nil {
				through = ", through " + ownership.Through.String()
			}
			a.out.line(ownership.Object, " belongs to ", bold(owner.Name), " (", owner.Package, " ", owner.Version, ", ", owner.statusText(), ") in namespace ", owner.Namespace, through)
			return nil
		},
	}
	output.addTo(command)
	return command
}
