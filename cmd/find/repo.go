package find

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/registry/cosign"
	repoindex "kpkg.dev/kpkg/repo-index"
)

func newRepo(a *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use:   "repo",
		Short: "Add, list, update and remove repositories",
		Long: `A repository is a path in a registry, with an index of its packages. A name
comes from the first repository that has it, lowest priority number first.`,
		Example: `  kpkg repo add team oci://ghcr.io/team --key team.pub
  kpkg repo list`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newRepoAdd(a), newRepoList(a), newRepoUpdate(a), newRepoRemove(a))
	return command
}

func newRepoAdd(a *cli.App) *cobra.Command {
	var (
		repository repoindex.Repository
		keyFile    string
	)
	command := &cobra.Command{
		Use:   "add NAME oci://REPOSITORY",
		Short: "Add a repository",
		Long: `Fetch and verify a repository's index, and take packages from it by name.
Adding it again, with the same address and key, sets its priority.`,
		Example: `  kpkg repo add team oci://ghcr.io/team --key team.pub

  # Without signatures, and ahead of the base repository
  kpkg repo add dev oci://localhost:5000/dev --allow-unsigned --priority 10`,
		Args: cli.Takes(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			repository.Name, repository.Address = args[0], args[1]
			if keyFile == "" && !repository.AllowUnsigned {
				return cli.Usagef("give the publisher's public key with --key FILE\nOr, to trust whoever can write to that registry, add --allow-unsigned")
			}
			if keyFile != "" {
				key, err := readPublicKey(keyFile)
				if err != nil {
					return fmt.Errorf("can't use the key %s: %w", keyFile, err)
				}
				repository.Key = string(key.PEM())
			}
			status, err := a.Packages().Add(command.Context(), repository)
			if err != nil {
				return err
			}
			a.Out.Line("Added ", status.Name, ": ", message.Count(status.Packages, "package"), " at ", status.Address, "\nSigner: ", view.SignerText(status.Signer))
			return nil
		},
	}
	command.Flags().StringVar(&keyFile, "key", "", "`file` with the publisher's public key")
	command.Flags().BoolVar(&repository.AllowUnsigned, "allow-unsigned", false, "check no signatures")
	command.Flags().IntVar(&repository.Priority, "priority", repoindex.DefaultPriority, fmt.Sprintf("lowest is asked first; base has %d", repoindex.BasePriority))
	command.MarkFlagsMutuallyExclusive("key", "allow-unsigned")
	return command
}

func readPublicKey(path string) (cosign.PublicKey, error) {
	f, err := os.Open(path)
	if err != nil {
		return cosign.PublicKey{}, err
	}
	defer func() { _ = f.Close() }() // only read
	data, err := cli.ReadSecret(f)
	if err != nil {
		return cosign.PublicKey{}, err
	}
	return cosign.ParsePublicKey(data)
}

func newRepoList(a *cli.App) *cobra.Command {
	var output format.Output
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
			if output != "" {
				return format.Emit(a.Out, output, repositories)
			}
			var rows [][]string
			for _, r := range repositories {
				checked := "-"
				if !r.Checked.IsZero() {
					checked = view.TimeText(r.Checked)
				}
				rows = append(rows, []string{r.Name, strconv.Itoa(r.Priority), strconv.Itoa(r.Packages), checked, cmp.Or(r.Address, "-"), fmt.Sprintf("%.19s", view.SignerText(r.Signer))})
			}
			a.Out.Table("", []string{"NAME", "PRIORITY", "PACKAGES", "CHECKED", "ADDRESS", "SIGNER"}, rows)
			return nil
		},
	}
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
					names = append(names, r.Name)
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
