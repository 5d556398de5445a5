package look

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/outdated"
)

func newCheckUpgrade(a *cli.App) *cobra.Command {
	var (
		options installer.Options
		scope   cli.ScopeFlags
		output  format.Output
	)
	command := &cobra.Command{
		Use:     "check-upgrade [NAME...]",
		Aliases: []string{"check-update"},
		Short:   "List the instances that have newer versions",
		Long: `List the instances that have newer versions at their source. The exit code is 3
if one that isn't held has an upgrade within its major version, and not past a
one-way boundary.`,
		Example: "  kpkg check-upgrade -A",
		RunE: func(command *cobra.Command, args []string) error {
			t, err := a.Connect(command.Context(), options)
			if err != nil {
				return err
			}
			for _, name := range args {
				if _, err := locate(command.Context(), t, scope, name); err != nil {
					return err
				}
			}
			upgrades, err := t.Installer.Outdated().List(command.Context(), scope.Namespace(t), args...)
			if err != nil {
				return err
			}
			failures := outdated.LookupErrors(upgrades)
			upgrades = slices.DeleteFunc(upgrades, func(u outdated.Upgrade) bool {
				return u.Available == "" && u.OneWay == "" && u.NewerMajor == ""
			})
			if failures != nil && len(upgrades) == 0 {
				return failures
			}
			if err := cmp.Or(printUpgrades(a, upgrades, output), failures); err != nil {
				return err
			}
			if slices.ContainsFunc(upgrades, func(u outdated.Upgrade) bool { return u.Available != "" && !u.Held }) {
				return cli.ErrDifferences
			}
			return nil
		},
	}
	cli.AddAllNamespaces(command, &scope.All)
	command.Flags().BoolVar(&options.Prereleases, "pre", false, "count prereleases too")
	output.AddTo(command)
	return command
}

func printUpgrades(a *cli.App, upgrades []outdated.Upgrade, output format.Output) error {
	if output != "" {
		return format.Emit(a.Out, output, upgrades)
	}
	if len(upgrades) == 0 {
		a.Err.Line("Everything is up to date.")
		return nil
	}
	view.Upgrades(a.Out, upgrades)
	return nil
}
