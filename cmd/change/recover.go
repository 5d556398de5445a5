package change

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

func newRecover(a *cli.App) *cobra.Command {
	var (
		flags  cli.ChangeFlags
		values cli.ValueFlags
	)
	command := &cobra.Command{
		Use:   "recover [NAME [PACKAGE[@RANGE]]]",
		Short: "Take up a restored namespace, or rebuild lost state",
		Long: `With no name, take up the instances of a namespace that a backup tool has
restored. Under a new name, their programs run again, to fit the objects to it.

With a name, rebuild that instance's record, or its generated secrets, from its
live objects.

For a record that is gone or damaged, kpkg finds the version of the package that
makes just those objects, and takes its steps as done. Give the values and patches
that it had. No object is changed unless you add --adopt, and no secret gets a new
value unless you add --regenerate.`,
		Example: `  kpkg recover -n shop-restored
  kpkg recover postgresql
  kpkg recover shop webapp -f values.yaml`,
		Args: cli.Takes(0, 2),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			for _, name := range args[:min(1, len(args))] {
				if err := pkgformat.ValidateInstanceName(name); err != nil {
					return cli.UsageError{Cause: err}
				}
			}
			if flags.Timeout <= 0 {
				return cli.ErrNoTimeout
			}
			settings, err := values.Read(a, 1)
			if err != nil {
				return err
			}
			t, err := a.Connect(ctx, flags.Options)
			if err != nil {
				return err
			}
			if len(args) == 0 && len(settings) > 0 {
				return cli.Usagef("values are for rebuilding one record: name its instance")
			}
			if len(args) == 0 || t.Installer.IsMoved(ctx, state.Key{Namespace: t.Place.Namespace, Name: args[0]}) {
				return takeUpRestored(ctx, a, t, &flags)
			}
			key, lost, err := t.Installer.Lost(ctx, t.Place, args[0])
			if err != nil {
				return err
			}
			if !lost {
				return recoverSecrets(ctx, a, t, key, flags)
			}
			source := lastSeenPackage(t, key)
			if len(args) == 2 {
				source = args[1]
			}
			request, err := a.InstallRequest(ctx, source, flags.AllowNative)
			if err != nil {
				return err
			}
			return a.Transact(ctx, &flags, func(ctx context.Context, t *cli.Target) (*plan.Plan, error) {
				return t.Installer.Recover(ctx, t.Place, key, request, settings)
			})
		},
	}
	command.Flags().BoolVar(&flags.Regenerate, "regenerate", false, "make new values for secrets that are lost")
	values.AddTo(command)
	values.AddRelationFlags(command)
	flags.AddTo(command)
	flags.AddResolverFlags(command)
	command.Flags().Lookup("adopt").Usage = "let objects change to what the package makes"
	return command
}

// lastSeenPackage names an instance's package from this machine's mirror. Failing that, it is taken to have the instance's name.
func lastSeenPackage(t *cli.Target, key state.Key) string {
	clusters, _ := cli.Mirror().Read(t.Cluster.Endpoint()) // it is only a hint
	for _, cluster := range clusters {
		var seen []state.Summary
		for _, instance := range cluster.Instances {
			seen = append(seen, instance.Summary)
		}
		for _, summary := range append(seen, cluster.Vanished...) {
			switch release := summary.Release; {
			case summary.Key() != key || release.Version == "":
			case release.Origin.Repository != "":
				return release.Package
			case release.Origin.InRegistry():
				return release.Origin.Reference + "@" + release.Version
			default:
				return release.Origin.Reference
			}
		}
	}
	return key.Name
}

// recoverSecrets is for an instance whose record is whole.
func recoverSecrets(ctx context.Context, a *cli.App, t *cli.Target, key state.Key, flags cli.ChangeFlags) error {
	recovery, err := t.Installer.RecoverSecrets(ctx, key)
	if err != nil {
		return err
	}
	out := a.ScreenFor(flags.Output)
	if len(recovery.Recovered)+len(recovery.Regenerated) == 0 {
		out.Line("Nothing to do: the record and the generated secrets of ", key.Name, " are whole.")
		return nil
	}
	t.Introduce(out, "\n")
	if len(recovery.Recovered) > 0 {
		out.Line("kpkg will store again, from the live Secrets: ", strings.Join(recovery.Recovered, ", "))
	}
	if len(recovery.Regenerated) > 0 {
		next := "Its next install uses them."
		if recovery.Installed() {
			next = "Put them in its Secrets with `kpkg repair " + key.Name + " -n " + key.Namespace + "`, and then restart its pods."
		}
		out.Warn("these get new values, and what was encrypted or set up with the old ones won't take them: ", strings.Join(recovery.Regenerated, ", "), "\n", next)
	}
	return a.ChangeRecord(ctx, cli.RecordFlags{Yes: flags.Yes, DryRun: flags.Preview}, recovery.Save)
}
