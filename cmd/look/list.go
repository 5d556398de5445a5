package look

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/cmd/find"
	"kpkg.dev/kpkg/cmd/format"
	"kpkg.dev/kpkg/cmd/view"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/overview"
	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/mirrordb"
)

func newList(a *cli.App) *cobra.Command {
	var (
		scope                           cli.ScopeFlags
		kept, available, clusters, helm bool
		image                           string
		output                          format.Output
	)
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List what is installed, or available",
		Long: `List the instances in the namespace, and the cluster-scoped ones, with their
health. With -o, each has its images too.

--image takes a name, a name with a tag, a digest, or a pattern with *. The exit
code is 1 if some instance's images couldn't all be seen.`,
		Example: `  kpkg list -A

  # Who runs an image
  kpkg list -A --image nginx:1.25

  # The data that removed or upgraded instances have left
  kpkg list --kept

  # What the repositories offer; this needs no cluster
  kpkg list --available`,
		Args: cli.Takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if available {
				return find.Search(command.Context(), a, "", output)
			}
			if command.Flags().Changed("image") {
				return listByImage(command.Context(), a, scope, image, output)
			}
			if clusters {
				return listClusters(a, output)
			}
			t, err := a.Connect(command.Context(), installer.Options{})
			if err != nil {
				return err
			}
			if helm {
				return listHelm(command.Context(), a, t, scope.Namespace(t), output)
			}
			var instances []view.Listed
			switch {
			case kept:
				instances, err = withKeptData(command.Context(), t, scope)
			case scope.Offline:
				instances, err = listMirrored(a, t, scope)
			default:
				instances, err = listLive(command.Context(), a, t, scope)
			}
			switch {
			case err != nil:
				return err
			case output != "":
				return format.Emit(a.Out, output, instances)
			case kept && len(instances) == 0:
				a.Err.Line("No data is kept.")
			case kept:
				view.Kept(a.Out, instances)
			case len(instances) == 0:
				a.Err.Line("Nothing is installed", inScope(t, scope), ".")
			default:
				view.Instances(a.Out, instances)
			}
			return nil
		},
	}
	scope.AddTo(command)
	command.Flags().BoolVar(&kept, "kept", false, "list the data that only --purge deletes")
	command.Flags().BoolVar(&available, "available", false, "list the packages in the repositories")
	command.Flags().BoolVar(&clusters, "all-clusters", false, "list what this machine last saw of every cluster")
	command.Flags().BoolVar(&helm, "helm", false, "list the Helm releases that aren't adopted yet")
	command.Flags().StringVar(&image, "image", "", "list the instances with an image that fits a `pattern`")
	command.MarkFlagsMutuallyExclusive("kept", "offline", "available", "helm", "image")
	command.MarkFlagsMutuallyExclusive("kept", "all-clusters", "available", "helm", "image")
	output.AddTo(command)
	return command
}

// inScope ends a sentence with the namespace, unless the command looks in all.
func inScope(t *cli.Target, scope cli.ScopeFlags) string {
	if scope.All {
		return ""
	}
	return " in namespace " + t.Place.Namespace
}

// observe looks at the instances in scope, and notes them in the mirror. It warns of a namespace that doesn't exist.
func observe(ctx context.Context, a *cli.App, t *cli.Target, scope cli.ScopeFlags) (overview.Overview, error) {
	var identifying sync.WaitGroup
	defer identifying.Wait()
	identifying.Go(func() { t.Identity() })
	listings, err := t.Installer.Store().Records.ListWithObjects(ctx, scope.Namespace(t))
	if err != nil {
		return overview.Overview{}, err
	}
	summaries := make([]state.Summary, len(listings))
	for i, listing := range listings {
		summaries[i] = listing.Summary
	}
	identifying.Go(func() { _ = cli.Mirror().PutList(t.Identity(), scope.Namespace(t), summaries) }) // the cluster is the truth
	if missing := installed.MissingNamespace(ctx, t.Cluster, scope.Namespace(t), summaries); missing != "" {
		a.Err.Warn(missing)
	}
	return overview.Read(ctx, t.Cluster, scope.Namespace(t), listings)
}

func listLive(ctx context.Context, a *cli.App, t *cli.Target, scope cli.ScopeFlags) ([]view.Listed, error) {
	seen, err := observe(ctx, a, t, scope)
	instances := []view.Listed{}
	for _, instance := range seen.Instances {
		instances = append(instances, view.Observed(instance))
	}
	return instances, err
}

func listMirrored(a *cli.App, t *cli.Target, scope cli.ScopeFlags) ([]view.Listed, error) {
	mirrored, err := a.Mirrored(t, scope.Namespace(t))
	instances := []view.Listed{}
	for _, instance := range mirrored {
		if instance.Summary.Status != state.StatusRemoved {
			instances = append(instances, view.ListedOf(instance.Summary))
		}
	}
	return instances, err
}

func withKeptData(ctx context.Context, t *cli.Target, scope cli.ScopeFlags) ([]view.Listed, error) {
	records, err := t.Installer.Records(ctx, scope.Namespace(t))
	instances := []view.Listed{}
	for _, record := range records {
		if len(record.KeptData()) > 0 {
			instance := view.ListedOf(record.Summary())
			instance.Kept = record.KeptData()
			instances = append(instances, instance)
		}
	}
	return instances, err
}

// listClusters answers from the mirror alone, for every namespace unless -n names one.
func listClusters(a *cli.App, output format.Output) error {
	clusters, err := cli.Mirror().Read("")
	if err != nil {
		return err
	}
	slices.SortStableFunc(clusters, func(a, b mirrordb.MirroredCluster) int { return strings.Compare(a.Context, b.Context) })
	instances := []view.Listed{}
	for _, cluster := range clusters {
		for _, m := range cluster.Instances {
			if m.Summary.Status == state.StatusRemoved || !m.Summary.Key().Within(a.Overrides.Context.Namespace) {
				continue
			}
			l := view.ListedOf(m.Summary)
			l.Cluster, l.Seen = &cluster.Cluster, cluster.Seen
			instances = append(instances, l)
		}
	}
	switch {
	case output != "":
		return format.Emit(a.Out, output, instances)
	case len(instances) == 0:
		a.Err.Line("This machine has seen nothing installed. Run `kpkg list -A` against each cluster.")
	default:
		view.Clusters(a.Out, instances)
	}
	return nil
}
