package change

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/pkgformat"
)

func newUpgrade(a *cli.App) *cobra.Command {
	var all bool
	upgrade := func(in *installer.Installer, ctx context.Context, place installed.Place, requests []installer.UpgradeRequest, settings instance.Settings) (*plan.Plan, error) {
		if all {
			return in.UpgradeEverywhere(ctx, place, requests)
		}
		return in.Upgrade(ctx, place, requests, settings)
	}
	command := retargeting(a, upgrade, &cobra.Command{
		Use:     "upgrade [NAME[@RANGE]...]",
		Aliases: []string{"update"},
		Short:   "Move instances to newer versions or other values",
		Long: `Move instances to their newest versions: all in the namespace if none is named.

An instance stays within its major version, and crosses no one-way boundary,
unless a range says otherwise. With a range it also goes through any versions
that the package requires in between, and commits each: if that is cut short,
the same command goes on from the last one.

It keeps the values that you gave it earlier, over the new version's defaults.
With values or patches and no range, a named instance keeps its version.

With -A it upgrades in every namespace, in one transaction, and a name means
each instance that has it. It passes over those that are held, or that a
packages.yaml keeps, and takes no values.`,
		Example: `  # Everything in the namespace
  kpkg upgrade

  # Everything in the cluster
  kpkg upgrade -A

  # Change one value, and keep the others and the version
  kpkg upgrade caddy --set replicas=2

  # Cross a major version
  kpkg upgrade postgresql@17`,
	})
	cli.AddAllNamespaces(command, &all)
	return command
}

func newDowngrade(a *cli.App) *cobra.Command {
	return retargeting(a, (*installer.Installer).Downgrade, &cobra.Command{
		Use:   "downgrade NAME[@RANGE]...",
		Short: "Move instances to older versions",
		Long: `Move instances to the version before theirs, or to the newest in a range.

This runs the older version's upgrade code, with the present values. To have the
newer version undo its work instead, use rollback. A downgrade across a one-way
boundary is refused.`,
		Example: "  kpkg downgrade app@1.4",
		Args:    cli.Takes(1, -1),
	})
}

func newReinstall(a *cli.App) *cobra.Command {
	return retargeting(a, (*installer.Installer).Reinstall, &cobra.Command{
		Use:     "reinstall NAME...",
		Short:   "Run the installed version's code again",
		Long:    "Run the installed version's code again, even if nothing has changed.\nSteps that have finished are skipped.",
		Example: "  kpkg reinstall caddy",
		Args:    cli.Takes(1, -1),
	})
}

type retarget func(*installer.Installer, context.Context, installed.Place, []installer.UpgradeRequest, instance.Settings) (*plan.Plan, error)

// retargeting completes a command that moves installed instances.
func retargeting(a *cli.App, makePlan retarget, command *cobra.Command) *cobra.Command {
	var (
		flags   cli.ChangeFlags
		values  cli.ValueFlags
		version string
	)
	command.RunE = func(command *cobra.Command, args []string) error {
		everywhere, _ := command.Flags().GetBool("all-namespaces") // only upgrade has it
		if everywhere && len(values.Files)+len(values.Others) > 0 {
			return cli.Usagef("-A takes no values, patches or relations, as a name may mean several instances\nChange one with `kpkg upgrade NAME -n NAMESPACE --set …`")
		}
		settings, err := values.Read(a, len(args))
		if err != nil {
			return err
		}
		if version != "" && (len(args) != 1 || strings.Contains(args[0], "@")) {
			return cli.Usagef("--version is for one instance, in place of @RANGE")
		}
		if version != "" {
			args[0] += "@" + version
		}
		requests := make([]installer.UpgradeRequest, len(args))
		for i, arg := range args {
			name, versionRange, ranged := strings.Cut(arg, "@")
			if err := pkgformat.ValidateInstanceName(name); err != nil {
				return cli.Usagef("%q is not an instance's name\nTo move an instance to a package from another place, use `kpkg install %s --name NAME`", name, arg)
			}
			if ranged {
				if err := pkgformat.ValidateRange(versionRange); err != nil {
					return cli.UsageError{Cause: err}
				}
			}
			requests[i] = installer.UpgradeRequest{Name: name, Range: versionRange}
		}
		return a.Transact(command.Context(), &flags, func(ctx context.Context, t *cli.Target) (*plan.Plan, error) {
			return makePlan(t.Installer, ctx, t.Place, requests, settings)
		})
	}
	command.Flags().StringVar(&version, "version", "", "the version or `range`, in place of @RANGE")
	values.AddTo(command)
	values.AddRelationFlags(command)
	flags.AddTo(command)
	flags.AddResolverFlags(command)
	flags.AddProgramFlags(command, false)
	return command
}
