package find

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/charts/classic"
	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/registry/cosign"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// repoAddition holds the flags of `repo add`.
type repoAddition struct {
	repoindex.Repository
	publicKeyFile string
	passwordStdin bool
}

func newRepoAdd(a *cli.App) *cobra.Command {
	var r repoAddition
	command := &cobra.Command{
		Use:   "add NAME oci://REPOSITORY|URL",
		Short: "Add a repository",
		Long: `Fetch and verify a repository's index, and take packages from it by name.
Adding it again, with the same address and key, sets its priority and its login.

A URL is a repository of Helm charts, and so is a path in a registry with
--charts. Its charts are named as NAME/CHART. With --key, each must be signed.`,
		Example: `  kpkg repo add team oci://ghcr.io/team --key team.pub

  # Without signatures, and ahead of the base repository
  kpkg repo add dev oci://localhost:5000/dev --allow-unsigned --priority 10

  # Helm charts
  kpkg repo add grafana https://charts.example.com`,
		Args: cli.Takes(2, 2),
		RunE: func(command *cobra.Command, args []string) error {
			r.Name, r.Address = args[0], args[1]
			// An empty --key, as from an unset variable, must not add charts unsigned.
			if err := r.complete(command.Context(), a, command.Flags().Changed("key")); err != nil {
				return err
			}
			status, err := a.Packages().Add(command.Context(), r.Repository)
			if err != nil {
				return err
			}
			contents := message.Count(status.Packages, "package")
			if r.Charts {
				contents = "charts"
			}
			if status.Charts && status.Packages > 0 {
				contents = message.Count(status.Packages, "chart")
			}
			a.Out.Line("Added ", status.Name, ": ", contents, " at ", status.Address, "\nSigner: ", view.SignerText(status.Signer))
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVar(&r.publicKeyFile, "key", "", "`file` with the publisher's public key")
	flags.BoolVar(&r.AllowUnsigned, "allow-unsigned", false, "check no signatures")
	flags.IntVar(&r.Priority, "priority", repoindex.DefaultPriority, fmt.Sprintf("lowest is asked first; base has %d", repoindex.BasePriority))
	flags.BoolVar(&r.Charts, "charts", false, "the registry has Helm charts there, and no index")
	flags.StringVarP(&r.Access.Username, "username", "u", "", "for a URL: the user's `name`")
	flags.StringVar(&r.Access.Password, "password", "", "for a URL: the `password`")
	flags.BoolVar(&r.passwordStdin, "password-stdin", false, "read that password from standard input")
	flags.BoolVar(&r.Access.PassCredentials, "pass-credentials", false, "send it to the hosts of the archives too")
	flags.StringVar(&r.Access.CAFile, "ca-file", "", "for a URL: trust the CA in this `file`")
	flags.StringVar(&r.Access.CertFile, "cert-file", "", "for a URL: `file` with a client certificate")
	flags.StringVar(&r.Access.KeyFile, "key-file", "", "`file` with that certificate's key")
	command.MarkFlagsMutuallyExclusive("key", "allow-unsigned")
	command.MarkFlagsMutuallyExclusive("password", "password-stdin")
	command.MarkFlagsRequiredTogether("cert-file", "key-file")
	return command
}

// complete checks the flags, and reads what they name.
func (r *repoAddition) complete(ctx context.Context, a *cli.App, hasKey bool) (err error) {
	onWeb := registry.Origin{Reference: r.Address}.OnWeb()
	hasLogin := r.Access != classic.Access{} || r.passwordStdin
	r.Charts = r.Charts || onWeb
	switch {
	case hasLogin && !onWeb:
		return cli.Usagef("a registry takes its login from `kpkg login`, and its CA from --registry-ca")
	case r.passwordStdin && r.Access.Username == "":
		return cli.Usagef("--password-stdin needs --username")
	case r.publicKeyFile != "":
		key, err := readPublicKey(r.publicKeyFile)
		if err != nil {
			return fmt.Errorf("can't use the key %s: %w", r.publicKeyFile, err)
		}
		r.Key = string(key.PEM())
	case r.Charts && !hasKey:
		r.AllowUnsigned = true
	case !r.AllowUnsigned:
		return cli.Usagef("give the publisher's public key with --key FILE\nOr, to trust whoever can write to that registry, add --allow-unsigned; for Helm charts, add --charts")
	}
	if r.Access.Username != "" && r.Access.Password == "" {
		r.Access.Password, err = a.Password(ctx, r.passwordStdin)
	}
	for _, file := range []*string{&r.Access.CAFile, &r.Access.CertFile, &r.Access.KeyFile} {
		if err == nil && *file != "" {
			*file, err = filepath.Abs(*file)
		}
	}
	return err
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
