package find

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/internal/message"
	repoindex "kpkg.dev/kpkg/repo-index"
)

func newRepo(a *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use:   "repo",
		Short: "Add, list, update and remove repositories",
		Long: `A repository is a path in a registry, with an index of its packages. A name
comes from the first repository that has it, lowest priority number first.

A repository of Helm charts is a URL. Those that your Helm has count too.`,
		Example: `  kpkg repo add team oci://ghcr.io/team --key team.pub
  kpkg repo list`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newRepoAdd(a), newRepoTrust(a), newRepoList(a), newRepoUpdate(a), newRepoRemove(a))
	return command
}

func newRepoList(a *cli.App) *cobra.Command {
	var (
		all    bool
		output format.Output
	)
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the repositories, in the order that they are asked",
		Example: "  kpkg repo list",
		Args:    cli.Takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			repositories, err := a.Packages().Repositories(command.Context())
			if err != nil {
				return err
			}
			listed := len(repositories)
			repositories = slices.DeleteFunc(repositories, func(r repoindex.Status) bool { return r.FromFile && !all })
			if output != "" {
				return format.Emit(a.Out, output, repositories)
			}
			var rows [][]string
			for _, r := range repositories {
				checked := "-"
				if !r.Checked.IsZero() {
					checked = view.TimeText(r.Checked)
				}
				if r.FromHelm {
					r.Name += " (Helm's)"
				}
				if r.FromFile {
					r.Name += " (a file's)"
				}
				rows = append(rows, []string{r.Name, strconv.Itoa(r.Priority), strconv.Itoa(r.Packages), checked, cmp.Or(r.Address, "-"), fmt.Sprintf("%.19s", view.SignerText(r.Signer))})
			}
			a.Out.Table("", []string{"NAME", "PRIORITY", "PACKAGES", "CHECKED", "ADDRESS", "SIGNER"}, rows)
			if more := listed - len(repositories); more > 0 {
				a.Err.Line(fmt.Sprintf("--all adds %d from synced files, for what is installed from there.", more))
			}
			return nil
		},
	}
	command.Flags().BoolVar(&all, "all", false, "also those that came with a packages.yaml")
	output.AddTo(command)
	return command
}

func newRepoUpdate(a *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:   "update [NAME...]",
		Short: "Fetch the indexes that have changed",
		Long: `Ask the repositories, or the named ones, whether their indexes have changed, and
fetch those that have. One that fails doesn't stop the others.`,
		Example: "  kpkg repo update",
		RunE: func(command *cobra.Command, names []string) error {
			if len(names) == 0 {
				repositories, err := a.Packages().Repositories(command.Context())
				if err != nil {
					return err
				}
				for _, r := range repositories {
					if !r.FromFile {
						names = append(names, r.Name)
					}
				}
			}
			var failures []error
			for _, name := range names {
				switch status, changed, err := a.Packages().Update(command.Context(), name); {
				case err != nil:
					failures = append(failures, err)
				case changed:
					a.Out.Line(name, ": updated, ", message.Count(status.Packages, "package"))
				default:
					a.Out.Line(name, ": unchanged, ", message.Count(status.Packages, "package"))
				}
			}
			return errors.Join(failures...)
		},
	}
}

func newRepoRemove(a *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:     "remove NAME",
		Aliases: []string{"rm"},
		Short:   "Remove a repository",
		Long: `Forget a repository, its key and its index. What was installed from it stays,
but its programs won't run on this machine until the repository is added again.`,
		Example: "  kpkg repo remove team",
		Args:    cli.Takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := a.Packages().Remove(command.Context(), args[0]); err != nil {
				return err
			}
			a.Out.Line("Removed ", args[0])
			return nil
		},
	}
}
