package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/pkgformat"
)

// DefaultTimeout is the default of --timeout.
const DefaultTimeout = 5 * time.Minute

// ErrNoTimeout refuses a --timeout of zero or less.
var ErrNoTimeout = Usagef("--timeout must be more than zero, as in --timeout 10m")

// AddAllowNative defines --allow-native.
func AddAllowNative(command *cobra.Command, packages *[]string) {
	command.Flags().StringSliceVar(packages, "allow-native", nil, "let this `package`'s native program run")
}

// AddAllowClusterWide defines --allow-cluster-wide.
func AddAllowClusterWide(command *cobra.Command, allow *bool) {
	command.Flags().BoolVar(allow, "allow-cluster-wide", false, "trust a chart's record beyond its namespace")
}

// AddAllNamespaces defines -A.
func AddAllNamespaces(command *cobra.Command, all *bool) {
	command.Flags().BoolVarP(all, "all-namespaces", "A", false, "look in every namespace")
}

// ChangeFlags are the flags of every command that changes the cluster.
type ChangeFlags struct {
	installer.Options
	Yes    bool
	from   string
	Output format.Output
}

// AddTo defines the flags that all changing commands take.
func (f *ChangeFlags) AddTo(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVarP(&f.Yes, "yes", "y", false, "don't ask before changing the cluster")
	flags.BoolVar(&f.Preview, "dry-run", false, "show the plan with a diff, and change nothing")
	flags.BoolVar(&f.NoWait, "no-wait", false, "don't wait until the objects are ready")
	flags.DurationVar(&f.Timeout, "timeout", DefaultTimeout, "limit for each wait: lock, rollout or Job")
	flags.BoolVar(&f.KeepFailed, "keep-failed", false, "leave a failed change as it is, to look into")
	flags.BoolVar(&f.ForceConflicts, "force-conflicts", false, "overwrite fields that someone else has set")
	flags.BoolVar(&f.Recreate, "recreate", false, "replace objects whose immutable fields change")
	flags.BoolVar(&f.AllowBrokenLinks, "allow-broken-links", false, "go on though a name or selector leads nowhere")
	AddAllowNative(command, &f.AllowNative)
	AddAllowClusterWide(command, &f.AllowClusterWide)
	f.Output.AddTo(command)
	refuseSavePlan(command)
}

// AddResolverFlags defines the flags of a command that chooses versions and dependencies.
func (f *ChangeFlags) AddResolverFlags(command *cobra.Command) {
	flags := command.Flags()
	f.AddAdoptFlag(command)
	flags.BoolVar(&f.Prereleases, "pre", false, "consider prereleases")
	flags.BoolVar(&f.NoRecommends, "no-recommends", false, "leave out what is only recommended")
	f.AddProvidedFlag(command)
	f.AddSharingFlag(command)
}

// AddSharingFlag defines --share-summaries.
func (f *ChangeFlags) AddSharingFlag(command *cobra.Command) {
	command.Flags().BoolVar(&f.ShareSummaries, "share-summaries", false, "on GKE too, let all see what is cluster-scoped")
}

// AddAdoptFlag defines --adopt.
func (f *ChangeFlags) AddAdoptFlag(command *cobra.Command) {
	command.Flags().BoolVar(&f.Adopt, "adopt", false, "take over objects that kubectl or Helm made")
}

// AddProvidedFlag defines --provided.
func (f *ChangeFlags) AddProvidedFlag(command *cobra.Command) {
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

// AddProgramFlags adds --from and, if the program is optional, --no-hooks. They work around an installed program that is broken or gone.
func (f *ChangeFlags) AddProgramFlags(command *cobra.Command, optional bool) {
	command.Flags().StringVar(&f.from, "from", "", "take the installed program from this `path`")
	if optional {
		command.Flags().BoolVar(&f.NoHooks, "no-hooks", false, "don't run the package's code or hooks")
	}
}

// RecordFlags are the flags of a command that changes only kpkg's records.
type RecordFlags struct{ Yes, DryRun bool }

// AddTo defines --yes and --dry-run.
func (f *RecordFlags) AddTo(command *cobra.Command) {
	command.Flags().BoolVarP(&f.Yes, "yes", "y", false, "don't ask first")
	command.Flags().BoolVar(&f.DryRun, "dry-run", false, "say what would be done, and change nothing")
}

// ChangeRecord asks for confirmation, and calls change. The caller has already described the change.
func (a *App) ChangeRecord(ctx context.Context, flags RecordFlags, change func(context.Context) error) error {
	if flags.DryRun {
		return nil
	}
	if !flags.Yes {
		if err := a.Confirm(ctx); err != nil {
			return err
		}
	}
	if err := change(ctx); err != nil {
		return err
	}
	a.Out.Line(terminal.Green("Complete!"))
	return nil
}

// ScopeFlags choose the instances that a command looks at.
type ScopeFlags struct{ All, Offline bool }

// AddTo defines -A and --offline.
func (f *ScopeFlags) AddTo(command *cobra.Command) {
	AddAllNamespaces(command, &f.All)
	command.Flags().BoolVar(&f.Offline, "offline", false, "answer from what this machine last saw")
}

// Namespace returns the namespace to look in, or "" for all.
func (f *ScopeFlags) Namespace(t *Target) string {
	if f.All {
		return ""
	}
	return t.Place.Namespace
}
