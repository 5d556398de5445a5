package change

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/installer/planfile"
)

func newApply(a *cli.App) *cobra.Command {
	var (
		values []planfile.Flag
		output format.Output
	)
	command := &cobra.Command{
		Use:   "apply FILE",
		Short: "Carry out a plan that --save-plan has saved",
		Long: `Carry out a saved plan, and nothing else. Its command is planned again, with the
same versions, and is refused if the plan then differs: on another cluster, with
other values, files or secrets, or after a change to what it would overwrite.

Run it where the plan's paths lead to the same files, as in another checkout.
The file holds no secret and grants no trust: give secret values, and flags such
as --allow-native, again. If it is cut short, the same command finishes it.`,
		Example: `  kpkg sync --frozen --save-plan plan.yaml
  kpkg apply plan.yaml -y

  # With a value that the file withholds
  kpkg install grafana/grafana --set adminPassword="$PASS" --save-plan plan.yaml
  kpkg apply plan.yaml --set adminPassword="$PASS"`,
		Args: cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			if timeout, _ := command.Flags().GetDuration("timeout"); timeout <= 0 {
				return cli.ErrNoTimeout
			}
			return a.ApplyPlan(command, args[0], values, output)
		},
	}
	flags := command.Flags()
	for _, name := range planfile.ValueFlags {
		flags.Func(name, "give a withheld value again: `key=value`", func(arg string) error {
			values = append(values, planfile.Flag{Name: name, Value: arg})
			return nil
		})
	}
	// These are passed on to the plan's own command.
	flags.BoolP("yes", "y", false, "don't ask before changing the cluster")
	flags.Bool("dry-run", false, "only check that the plan still holds")
	flags.Duration("timeout", cli.DefaultTimeout, "limit for each wait: lock, rollout or Job")
	flags.Bool("keep-failed", false, "leave a failed change as it is, to look into")
	flags.String("from", "", "take the installed program from this `path`")
	cli.AddAllowNative(command, new([]string))
	cli.AddAllowClusterWide(command, new(bool))
	new(cli.ChangeFlags).AddSharingFlag(command)
	output.AddTo(command)
	return command
}
