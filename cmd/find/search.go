package find

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
)

func newSearch(a *cli.App) *cobra.Command {
	var (
		output format.Output
		inHub  bool
	)
	command := &cobra.Command{
		Use:   "search TEXT...",
		Short: "Find packages by name, summary or what they provide",
		Long: `List the packages that have every word in their name, summary or keywords, or
in what they provide. It needs no cluster, and works offline.

With --hub it asks Artifact Hub for charts instead, at KPKG_HUB_URL if that is
set. Nothing else that kpkg does contacts the hub.`,
		Example: "  kpkg search feed reader\n  kpkg search --hub keycloak",
		Args:    cli.Takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			if inHub {
				return searchHub(command.Context(), a, strings.Join(args, " "), output)
			}
			return Search(command.Context(), a, strings.Join(args, " "), output)
		},
	}
	command.Flags().BoolVar(&inHub, "hub", false, "search Artifact Hub")
	output.AddTo(command)
	return command
}

// Search shows all packages if the text is empty.
func Search(ctx context.Context, a *cli.App, text string, output format.Output) error {
	found, err := a.Packages().Search(ctx, text)
	switch {
	case err != nil:
		return err
	case output != "":
		return format.Emit(a.Out, output, found)
	case len(found) == 0:
		a.Err.Line("No package was found. Fetch the newest indexes with `kpkg repo update`, or ask Artifact Hub with --hub.")
		return nil
	}
	rows := make([][]string, len(found))
	for i, l := range found {
		rows[i] = []string{l.Name, l.Version, l.Repository, l.Summary}
	}
	a.Out.Table("", []string{"NAME", "VERSION", "REPOSITORY", "SUMMARY"}, rows)
	return nil
}
