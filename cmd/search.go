package cmd

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
)

func newSearch(a *app) *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:   "search TEXT...",
		Short: "Find packages by name, summary or what they provide",
		Long: `List the packages that have every word in their name, their summary or what
they provide. It needs no cluster, and works offline.`,
		Example: "  kpkg search feed reader",
		Args:    takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.search(command.Context(), strings.Join(args, " "), output)
		},
	}
	output.addTo(command)
	return command
}

// search shows all packages if the text is empty.
func (a *app) search(ctx context.Context, text string, output format) error {
	found, err := a.packages().Search(ctx, text)
	switch {
	case err != nil:
		return err
	case output != "":
		return emit(a.out, output, found)
	case len(found) == 0:
		a.err.line("No package was found. Fetch the newest indexes with `kpkg repo update`.")
		return nil
	}
	rows := make([][]string, len(found))
	for i, l := range found {
		rows[i] = []string{l.Name, l.Version, l.Repository, l.Summary}
	}
	a.out.table("", []string{"NAME", "VERSION", "REPOSITORY", "SUMMARY"}, rows)
	return nil
}
