package cmd

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/pkgformat"
)

const defaultTimeout = 5 * time.Minute

var errNoTimeout = usagef("--timeout must be more than zero, as in --timeout 10m")

func addAllowNative(command *cobra.Command, packages *[]string) {
	command.Flags().StringSliceVar(packages, "allow-native", nil, "let this `package`'s native program run")
}

func addAllNamespaces(command *cobra.Command, all *bool) {
	command.Flags().BoolVarP(all, "all-namespaces", "A", false, "look in every namespace")
}

// changeFlags are the flags of every command that changes the cluster.
type changeFlags struct {
	installer.Options
	yes    bool
	from   string
	output format
}

func (f *changeFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVarP(&f.yes, "yes", "y", false, "don't ask before changing the cluster")
	flags.BoolVar(&f.Preview, "dry-run", false, "show the plan with a diff, and change nothing")
	flags.BoolVar(&f.NoWait, "no-wait", false, "don't wait until the objects are ready")
	flags.DurationVar(&f.Timeout, "timeout", defaultTimeout, "limit for each wait: lock, rollout or Job")
	flags.BoolVar(&f.KeepFailed, "keep-failed", false, "leave a failed change as it is, to look into")
	flags.BoolVar(&f.ForceConflicts, "force-conflicts", false, "overwrite fields that someone else has set")
	flags.BoolVar(&f.Recreate, "recreate", false, "replace objects whose immutable fields change")
	flags.BoolVar(&f.AllowBrokenLinks, "allow-broken-links", false, "go on though a name or selector leads nowhere")
	addAllowNative(command, &f.AllowNative)
	f.output.addTo(command)
}

func (f *changeFlags) addResolverFlags(command *cobra.Command) {
	flags := command.Flags()
	f.addAdoptFlag(command)
	flags.BoolVar(&f.Prereleases, "pre", false, "consider prereleases")
	flags.BoolVar(&f.NoRecommends, "no-recommends", false, "leave out what is only recommended")
	f.addProvidedFlag(command)
	f.addSharingFlag(command)
}

func (f *changeFlags) addSharingFlag(command *cobra.Command) {
	command.Flags().BoolVar(&f.ShareSummaries, "share-summaries", false, "on GKE too, let all see what is cluster-scoped")
}

func (f *changeFlags) addAdoptFlag(command *cobra.Command) {
	command.Flags().BoolVar(&f.Adopt, "adopt", false, "take over objects that kubectl or Helm made")
}

func (f *changeFlags) addProvidedFlag(command *cobra.Command) {
	f.Provided = map[string]string{}
	command.Flags().Func("provided", "a dependency is already there: `NAME[=VERSION]`", func(arg string) error {
		name, version, versioned := strings.Cut(arg, "=")
		if _, err := semver.NewVersion(version); versioned && err != nil {
			return fmt.Errorf("%q is not a version: write one like 1.2.3", version)
		}
		f.Provided[name] = version
		return pkgformat.ValidateRelationName(name)
	})
}

// addProgramFlags adds --from and, if the program is optional, --no-hooks. They work around an installed program that is broken or gone.
func (f *changeFlags) addProgramFlags(command *cobra.Command, optional bool) {
	command.Flags().StringVar(&f.from, "from", "", "take the installed program from this `path`")
	if optional {
		command.Flags().BoolVar(&f.NoHooks, "no-hooks", false, "don't run the package's code")
	}
}

// recordFlags are the flags of a command that changes only kpkg's records.
type recordFlags struct{ yes, dryRun bool }

func (f *recordFlags) addTo(command *cobra.Command) {
	command.Flags().BoolVarP(&f.yes, "yes", "y", false, "don't ask first")
	command.Flags().BoolVar(&f.dryRun, "dry-run", false, "say what would be done, and change nothing")
}

// changeRecord asks for confirmation, and calls change. The caller has already described the change.
func (a *app) changeRecord(ctx context.Context, flags recordFlags, change func(context.Context) error) error {
	if flags.dryRun {
		return nil
	}
	if !flags.yes {
		if err := a.confirm(ctx, func(context.Context) {}); err != nil {
			return err
		}
	}
	if err := change(ctx); err != nil {
		return err
	}
	a.out.line(green("Complete!"))
	return nil
}

// scopeFlags choose the instances that a command looks at.
type scopeFlags struct{ all, offline bool }

func (f *scopeFlags) addTo(command *cobra.Command) {
	addAllNamespaces(command, &f.all)
	command.Flags().BoolVar(&f.offline, "offline", false, "answer from what this machine last saw")
}

func (f *scopeFlags) namespace(t *target) string {
	if f.all {
		return ""
	}
	return t.place.Namespace
}
