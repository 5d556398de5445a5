package find

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/internal/message"
)

func newClean(a *cli.App) *cobra.Command {
	var output format.Output
	var purge, yes bool
	command := &cobra.Command{
		Use:   "clean [all]",
		Short: "Empty this machine's caches",
		Long: `Remove the cached packages, compiled programs and indexes. They are fetched or
compiled again when they are needed. The word all, as in dnf, changes nothing.

A package that was installed from a file, a folder or base stays, as this may
be its only copy, and a removal or a rollback may need it. So do packages that
a kpkg without this command has cached. --purge removes those too.

Repositories, keys, logins and the mirror of records stay. No cluster is asked.`,
		Example: `  kpkg clean

  # Also what can't be fetched again
  kpkg clean --purge`,
		Args: cli.Takes(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && args[0] != "all" {
				return cli.Usagef("the caches are emptied together, so there is no %q to clean: run `kpkg clean`", args[0])
			}
			if purge && !yes {
				if err := confirmPurge(command.Context(), a); err != nil {
					return err
				}
			}
			cleaned, err := cli.CleanCaches(purge)
			if output != "" {
				return errors.Join(err, format.Emit(a.Out, output, cleaned))
			}
			a.Out.Line("Freed ", sizeText(cleaned.Packages+cleaned.Programs+cleaned.Indexes), ": ", sizeText(cleaned.Packages), " of packages, ",
				sizeText(cleaned.Programs), " of compiled programs and ", sizeText(cleaned.Indexes), " of indexes.")
			if cleaned.Kept > 0 && !purge {
				a.Out.Line("Kept ", keptText(cleaned.Kept), "\nTo remove those too, run `kpkg clean --purge`.")
			}
			return err
		},
	}
	command.Flags().BoolVar(&purge, "purge", false, "also remove packages that may have no other copy")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "don't ask before a purge")
	output.AddTo(command)
	return command
}

// confirmPurge asks only if there is something to lose.
func confirmPurge(ctx context.Context, a *cli.App) error {
	kept, err := cli.KeptBytes()
	if err != nil || kept == 0 {
		return err
	}
	a.Err.Warn("this removes ", keptText(kept), "\nA command that needs one of them will then ask for it with --from PATH.")
	if !terminal.IsTerminal(a.Stdin) {
		return errors.New("standard input is not a terminal to ask on, so nothing was removed\nAdd -y to go ahead without the question")
	}
	return a.Confirm(ctx)
}

func keptText(bytes int64) string {
	return sizeText(bytes) + " of packages that may have no other copy: those installed from a file, a folder or base, or cached by an earlier kpkg."
}

func sizeText(bytes int64) string { return message.Size(int(bytes)) }
