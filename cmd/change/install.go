package change

import (
	"context"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/pkgformat"
)

func newInstall(a *cli.App) *cobra.Command {
	var (
		flags  cli.ChangeFlags
		values cli.ValueFlags
		source cli.SourceFlags
		name   string
	)
	command := &cobra.Command{
		Use:   "install PACKAGE[@RANGE]...",
		Short: "Install packages",
		Long: `Install packages, with all that they depend on. Each is a name, an oci://
address, a .kpkg file or a source folder (./dir). Or it is a Helm chart, as
REPO/NAME, an address, a .tgz or a folder; or a kustomization, or plain YAML.

The command shows a plan, asks, applies it, and waits until everything is ready.
If that fails, it undoes the change. Installing what is already there converges:
the same input changes nothing, and other values or another version upgrade it.`,
		Example: `  # Serve a folder
  kpkg install caddy --set-file site=./public

  # A second instance, in a namespace that is created if it is missing
  kpkg install caddy --name docs -n web --set replicas=2

  # With its dependencies, and a value for one of them
  kpkg install miniflux --set host=feeds.example.com --set postgresql:storage=5Gi

  # From a registry, with values from a file, and only the preview
  kpkg install oci://ghcr.io/team/app@^1 -f values.yaml --dry-run

  # A chart, in the place of the Helm release that runs it
  kpkg install grafana/grafana --name dashboards --adopt`,
		Args: cli.Takes(1, -1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			args, err := source.Apply(args)
			if err != nil {
				return err
			}
			if len(args) > 1 && name != "" {
				return cli.Usagef("--name is for one package at a time")
			}
			if err := pkgformat.ValidateInstanceName(name); name != "" && err != nil {
				return cli.Usagef("--name: %w", err)
			}
			settings, err := values.Read(a, len(args))
			if err != nil {
				return err
			}
			requests := make([]choose.InstallRequest, len(args))
			err = parallel.Each(ctx, args, func(i int, arg string) (err error) {
				requests[i], err = a.InstallRequest(ctx, cli.AsPlanned(ctx, arg), flags.AllowNative)
				requests[i].Name = name
				return err
			})
			if err != nil {
				return err
			}
			return a.Transact(ctx, &flags, func(ctx context.Context, t *cli.Target) (*plan.Plan, error) {
				return t.Installer.Install(ctx, t.Place, requests, settings)
			})
		},
	}
	command.Flags().StringVar(&name, "name", "", "the instance's name (default: the package's)")
	command.Flags().Bool("create-namespace", true, "has no effect: a missing namespace is always made")
	source.AddTo(command)
	values.AddTo(command)
	values.AddRelationFlags(command)
	flags.AddTo(command)
	flags.AddResolverFlags(command)
	return command
}
