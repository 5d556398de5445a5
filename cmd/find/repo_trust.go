package find

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
)

func newRepoTrust(a *cli.App) *cobra.Command {
	var files cli.FileFlags
	command := &cobra.Command{
		Use:   "trust",
		Short: "Remember a file's repositories, as a sync does",
		Long: `Remember the repositories and keys of a packages.yaml that is synced elsewhere,
so that verify, upgrade and the other commands work here on its instances. They
supply no names to other installs, and replace no key that this machine has.
It needs no cluster.`,
		Example: "  kpkg repo trust -f packages.yaml",
		Args:    cli.Takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if _, err := a.OpenFiles(command.Context(), files, nil); err != nil {
				return err
			}
			added, err := a.RememberRepositories(command.Context())
			if err == nil && added == 0 {
				a.Err.Line("The file names no repository that is new to this machine.")
			}
			return err
		},
	}
	files.AddTo(command)
	return command
}
