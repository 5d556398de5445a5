package cmd

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
)

func newCheckUpgrade(a *app) *cobra.Command {
	var (
		options installer.Options
		scope   scopeFlags
		output  format
	)
	command := &cobra.Command{
		Use:     "check-upgrade [NAME...]",
		Aliases: []string{"check-update"},
		Short:   "List the instances that have newer versions",
		Long: `List the instances that have newer versions at their source. The exit code is 3
if one that isn't held has an upgrade within its major version.`,
		Example: "  kpkg check-upgrade -A",
		RunE: func(command *cobra.Command, args []string) error {
			t, err := a.connect(command.Context(), options)
			if err != nil {
				return err
			}
			for _, name := range args {
				if _, err := t.Locate(command.Context(), t.place, name); err != nil && !scope.all {
					return err
				}
			}
			upgrades, err := t.Upgrades(command.Context(), scope.namespace(t))
			if err != nil {
				return err
			}
			upgrades = slices.DeleteFunc(upgrades, func(u installer.Upgrade) bool {
				upToDate := u.Available == "" && u.NewerMajor == ""
				notNamed := len(args) > 0 && !slices.Contains(args, u.Name)
				return upToDate || notNamed
			})
			if err := a.printUpgrades(upgrades, output); err != nil {
				return err
			}
			if slices.ContainsFunc(upgrades, func(u installer.Upgrade) bool { return u.Available != "" && !u.Held }) {
				return errDifferences
			}
			return nil
		},
	}
	addAllNamespaces(command, &scope.all)
	command.Flags().BoolVar(&options.Prereleases, "pre", false, "count prereleases too")
	output.addTo(command)
	return command
}

func (a *app) printUpgrades(upgrades []installer.Upgrade, output format) error {
	if output != "" {
		return emit(a.out, output, upgrades)
	}
	if len(upgrades) == 0 {
		a.err.line("Everything is up to date.")
		return nil
	}
	showUpgrades(a.out, upgrades)
	return nil
}

// showUpgrades prints the table of `check-upgrade`.
func showUpgrades(out *screen, upgrades []installer.Upgrade) {
	var rows [][]string
	for _, u := range upgrades {
		if u.Held {
			u.Version += " (held)"
		}
		rows = append(rows, []string{u.Name, u.Namespace, u.Package, u.Version, cmp.Or(u.Available, "-"), cmp.Or(u.NewerMajor, "-")})
	}
	out.table("", []string{"NAME", "NAMESPACE", "PACKAGE", "INSTALLED", "AVAILABLE", "NEWER MAJOR"}, rows)
}
