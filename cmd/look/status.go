package look

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/internal/pull"
	"kpkg.dev/kpkg/state"
)

func newStatus(a *cli.App) *cobra.Command {
	var (
		scope   cli.ScopeFlags
		objects bool
		output  format.Output
	)
	command := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show an instance's version, values and health",
		Long: `Show an instance's version, values and health, and any change that is
unfinished. With no name, show all instances in short, with the causes of what
is unhealthy or unfinished. For what is synced from Git or a registry, show the
commit that is applied, and any that has failed.`,
		Example: `  kpkg status caddy

  # What needs attention, in every namespace
  kpkg status -A

  # The objects of the installed revision, with secrets masked
  kpkg status caddy --objects`,
		Args: cli.Takes(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			if objects && len(args) == 0 {
				return cli.Usagef("--objects is for one instance: kpkg status NAME --objects")
			}
			t, err := a.Connect(ctx, installer.Options{})
			if err != nil {
				return err
			}
			if len(args) == 0 {
				return showAll(ctx, a, t, scope, output)
			}
			named, err := locate(ctx, t, scope, args[0])
			switch {
			case err != nil:
				return err
			case len(named) > 1 && (objects || output != ""):
				return ambiguousError(named)
			case objects:
				return showObjects(ctx, a, t, named[0].Key(), output)
			}
			for i, summary := range named {
				if i > 0 {
					a.Out.Line()
				}
				if err := showOne(ctx, a, t, summary, output); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cli.AddAllNamespaces(command, &scope.All)
	command.Flags().BoolVar(&objects, "objects", false, "print its objects as YAML, with secrets masked")
	output.AddTo(command)
	return command
}

// locate returns the instance that a name means or, with -A, all that have it.
func locate(ctx context.Context, t *cli.Target, scope cli.ScopeFlags, name string) ([]state.Summary, error) {
	if !scope.All {
		summary, err := installed.Locate(ctx, t.Installer.Store(), t.Place, name)
		return []state.Summary{summary}, err
	}
	summaries, err := t.Installer.Store().Records.List(ctx, "")
	if err != nil {
		return nil, err
	}
	return installed.Everywhere(summaries, name)
}

func ambiguousError(named []state.Summary) error {
	namespaces := make([]string, len(named))
	for i, summary := range named {
		namespaces[i] = summary.Namespace
	}
	return fmt.Errorf("-o and --objects are for one instance, and there is a %s in each of %s\nName one with -n, in place of -A", named[0].Name, strings.Join(namespaces, ", "))
}

func showOne(ctx context.Context, a *cli.App, t *cli.Target, summary state.Summary, output format.Output) error {
	status, err := t.Installer.Inspector().Status(ctx, summary)
	if err != nil {
		return err
	}
	if status.Record != nil {
		t.Remember([]*state.Record{status.Record})
	}
	described := view.Describe(status)
	if summary.Sync.ID != "" {
		described.Sources = sources(ctx, a, t, func(s pull.Status) bool { return s.Keeps(summary.Namespace, summary.Name) })
	}
	if output != "" {
		return format.Emit(a.Out, output, described)
	}
	view.Status(a.Out, status, described)
	for _, s := range described.Sources {
		view.Source(a.Out, s, time.Now())
		view.InstanceOfSource(a.Out, s, summary.Namespace, summary.Name)
	}
	return nil
}

func showAll(ctx context.Context, a *cli.App, t *cli.Target, scope cli.ScopeFlags, output format.Output) error {
	seen, err := observe(ctx, a, t, scope)
	if err != nil {
		return err
	}
	digest := view.DigestOf(seen.Instances)
	digest.Sources = sources(ctx, a, t, func(s pull.Status) bool { return scope.All || s.Touches(t.Place.Namespace) })
	switch {
	case output != "":
		return format.Emit(a.Out, output, digest)
	case len(digest.Instances) == 0:
		a.Err.Line("Nothing is installed", inScope(t, scope), ".")
	default:
		view.StatusOfAll(a.Out, digest)
	}
	for _, s := range digest.Sources {
		view.Source(a.Out, s, time.Now())
	}
	return nil
}

// sources returns the statuses of the sources that matter. The rest of the status is worth showing without them.
func sources(ctx context.Context, a *cli.App, t *cli.Target, matters func(pull.Status) bool) []pull.Status {
	all, err := pull.Store{Client: t.Cluster}.List(ctx, t.Place.Namespace)
	if err != nil {
		a.Err.Warn("can't tell which commits are applied: ", err)
	}
	return slices.DeleteFunc(all, func(s pull.Status) bool { return !matters(s) })
}

func showObjects(ctx context.Context, a *cli.App, t *cli.Target, key state.Key, output format.Output) error {
	objects, err := t.Installer.Inspector().Objects(ctx, key)
	if err != nil {
		return err
	}
	if output == "json" {
		return format.Emit(a.Out, output, view.NewObjectList(objects))
	}
	for _, obj := range objects {
		a.Out.Line("---")
		if err := format.Emit(a.Out, "yaml", obj); err != nil {
			return err
		}
	}
	return nil
}
