package cmd

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

func newRecover(a *app) *cobra.Command {
	var (
		flags  changeFlags
		values valueFlags
	)
	command := &cobra.Command{
		Use:   "recover NAME [PACKAGE[@RANGE]]",
		Short: "Rebuild a lost record or lost generated secrets",
		Long: `Rebuild an instance's record, or its generated secrets, from its live objects.

For a record that is gone or damaged, kpkg finds the version of the package that
makes just those objects, and takes its steps as done. Give the values and patches
that it had. No object is changed unless you add --adopt, and no secret gets a new
value unless you add --regenerate.`,
		Example: `  kpkg recover postgresql
  kpkg recover shop webapp -f values.yaml`,
		Args: takes(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			if err := pkgformat.ValidateName(args[0]); err != nil {
				return usageError{cause: err}
			}
			if flags.Timeout <= 0 {
				return errNoTimeout
			}
			settings, err := values.read(a, 1)
			if err != nil {
				return err
			}
			t, err := a.connect(ctx, flags.Options)
			if err != nil {
				return err
			}
			key, lost, err := t.Lost(ctx, t.place, args[0])
			if err != nil {
				return err
			}
			if !lost {
				return a.recoverSecrets(ctx, t, key, flags)
			}
			source := lastSeenPackage(t, key)
			if len(args) == 2 {
				source = args[1]
			}
			request, err := a.installRequest(ctx, source, flags.AllowNative)
			if err != nil {
				return err
			}
			return a.transact(ctx, &flags, func(ctx context.Context, t *target) (*installer.Plan, error) {
				return t.Recover(ctx, t.place, key, request, settings)
			})
		},
	}
	command.Flags().BoolVar(&flags.Regenerate, "regenerate", false, "make new values for secrets that are lost")
	values.addTo(command)
	flags.addTo(command)
	flags.addResolverFlags(command)
	command.Flags().Lookup("adopt").Usage = "let objects change to what the package makes"
	return command
}

// lostRecords returns the instances whose records are lost. With names it returns none, as looking up such a name already fails.
func (t *target) lostRecords(ctx context.Context, everywhere bool, names []string) ([]*installer.LostRecordError, error) {
	switch {
	case len(names) > 0:
		return nil, nil
	case everywhere:
		return t.LostRecords(ctx, "")
	}
	return t.LostRecords(ctx, t.place.Namespace)
}

// lastSeenPackage names an instance's package from this machine's mirror. Failing that, it is taken to have the instance's name.
func lastSeenPackage(t *target, key state.Key) string {
	clusters, _ := mirror().Read(t.Cluster.Endpoint()) // it is only a hint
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
func (a *app) recoverSecrets(ctx context.Context, t *target, key state.Key, flags changeFlags) error {
	recovery, err := t.RecoverSecrets(ctx, key)
	if err != nil {
		return err
	}
	out := a.view(flags.output)
	if len(recovery.Recovered)+len(recovery.Regenerated) == 0 {
		out.line("Nothing to do: the record and the generated secrets of ", key.Name, " are whole.")
		return nil
	}
	t.introduce(out, "\n")
	if len(recovery.Recovered) > 0 {
		out.line("kpkg will store again, from the live Secrets: ", strings.Join(recovery.Recovered, ", "))
	}
	if len(recovery.Regenerated) > 0 {
		next := "Its next install uses them."
		if recovery.Installed() {
			next = "Put them in its Secrets with `kpkg repair " + key.Name + " -n " + key.Namespace + "`, and then restart its pods."
		}
		out.warn("these get new values, and what was encrypted or set up with the old ones won't take them: ", strings.Join(recovery.Regenerated, ", "), "\n", next)
	}
	return a.changeRecord(ctx, recordFlags{yes: flags.yes, dryRun: flags.Preview}, recovery.Save)
}
