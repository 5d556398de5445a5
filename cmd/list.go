package cmd

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// listed is an instance as -o prints it.
type listed struct {
	Name      string          `json:"name"`
	Namespace string          `json:"namespace"`
	Scope     pkgformat.Scope `json:"scope"`
	Package   string          `json:"package"`
	Version   string          `json:"version"`
	Release   int             `json:"release"`
	Digest    string          `json:"digest"`
	Source    string          `json:"source"`
	Revision  int             `json:"revision"`
	Status    state.Status    `json:"status"`
	Operation state.Operation `json:"operation,omitempty"`
	Reason    state.Reason    `json:"reason"`
	Held      bool            `json:"held,omitempty"`
	Paused    bool            `json:"paused,omitempty"`
	Updated   time.Time       `json:"updated"`
	// Cluster is filled by `list --all-clusters`.
	Cluster *state.Cluster `json:"cluster,omitempty"`
	// seen is when the mirror last saw that cluster.
	seen time.Time `json:"-"`
	// Kept is filled by `list --kept` and by status.
	Kept []state.ObjectID `json:"kept,omitempty"`
}

func listedOf(s state.Summary) listed {
	scope := pkgformat.ScopeNamespace
	if s.Cluster {
		scope = pkgformat.ScopeCluster
	}
	return listed{
		Name: s.Name, Namespace: s.Namespace, Scope: scope, Package: s.Release.Package, Version: s.Release.Version,
		Release: s.Release.Release, Digest: s.Release.Digest, Source: s.Release.Origin.String(),
		Revision: s.Revision, Status: s.Status, Operation: s.Operation, Reason: s.Reason, Held: s.Held, Paused: s.Paused, Updated: s.Updated,
	}
}

func (l listed) statusText() string {
	text := strings.TrimSpace(string(l.Status) + " " + string(l.Operation))
	if l.Held {
		text += ", held"
	}
	if l.Paused {
		text += ", paused"
	}
	return text
}

// mirrored returns what this machine last saw of the target cluster.
func (a *app) mirrored(t *target, namespace string) ([]state.Mirrored, error) {
	clusters, err := mirror().Read(t.Cluster.Endpoint())
	if err != nil {
		return nil, err
	}
	if len(clusters) == 0 {
		return nil, fmt.Errorf("this machine has no copy of what %s holds\nRun `kpkg list -A` while the cluster can be reached", t.context)
	}
	a.err.line(dim("As last seen from this machine, " + timeText(clusters[0].Seen)))
	return slices.DeleteFunc(clusters[0].Instances, func(m state.Mirrored) bool { return !m.Summary.Key().Within(namespace) }), nil
}

func timeText(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

func newList(a *app) *cobra.Command {
	var (
		scope                     scopeFlags
		kept, available, clusters bool
		output                    format
	)
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List what is installed, or available",
		Long:    "List the instances in the namespace, and the cluster-scoped ones.",
		Example: `  kpkg list -A

  # The data that removed or upgraded instances have left
  kpkg list --kept

  # What the repositories offer; this needs no cluster
  kpkg list --available`,
		Args: takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			if available {
				return a.search(command.Context(), "", output)
			}
			if clusters {
				return a.listClusters(output)
			}
			t, err := a.connect(command.Context(), installer.Options{})
			if err != nil {
				return err
			}
			var instances []listed
			if kept {
				instances, err = withKeptData(command.Context(), t, scope)
			} else {
				instances, err = installed(command.Context(), a, t, scope)
			}
			switch {
			case err != nil:
				return err
			case output != "":
				return emit(a.out, output, instances)
			case kept && len(instances) == 0:
				a.err.line("No data is kept.")
			case kept:
				showKept(a.out, instances)
			case len(instances) == 0 && scope.all:
				a.err.line("Nothing is installed.")
			case len(instances) == 0:
				a.err.line("Nothing is installed in namespace ", t.place.Namespace, ".")
			default:
				showInstances(a.out, instances)
			}
			return nil
		},
	}
	scope.addTo(command)
	command.Flags().BoolVar(&kept, "kept", false, "list the data that only --purge deletes")
	command.Flags().BoolVar(&available, "available", false, "list the packages in the repositories")
	command.Flags().BoolVar(&clusters, "all-clusters", false, "list what this machine last saw of every cluster")
	command.MarkFlagsMutuallyExclusive("kept", "offline", "available")
	command.MarkFlagsMutuallyExclusive("kept", "all-clusters", "available")
	output.addTo(command)
	return command
}

func installed(ctx context.Context, a *app, t *target, scope scopeFlags) ([]listed, error) {
	var summaries []state.Summary
	if scope.offline {
		instances, err := a.mirrored(t, scope.namespace(t))
		if err != nil {
			return nil, err
		}
		for _, instance := range instances {
			summaries = append(summaries, instance.Summary)
		}
	} else {
		var identifying sync.WaitGroup
		defer identifying.Wait()
		identifying.Go(func() { t.identity() })
		var err error
		summaries, err = t.Store().List(ctx, scope.namespace(t))
		if err != nil {
			return nil, err
		}
		_ = mirror().PutList(t.identity(), scope.namespace(t), summaries) // the cluster is the truth
	}
	instances := []listed{}
	for _, summary := range summaries {
		if summary.Status != state.StatusRemoved {
			instances = append(instances, listedOf(summary))
		}
	}
	return instances, nil
}

func withKeptData(ctx context.Context, t *target, scope scopeFlags) ([]listed, error) {
	records, err := t.Records(ctx, scope.namespace(t))
	instances := []listed{}
	for _, record := range records {
		if len(record.KeptData()) > 0 {
			instance := listedOf(record.Summary())
			instance.Kept = record.KeptData()
			instances = append(instances, instance)
		}
	}
	return instances, err
}

// showInstances prints the table of `list`.
func showInstances(out *screen, instances []listed) {
	var rows [][]string
	for _, l := range instances {
		rows = append(rows, []string{l.Name, l.Namespace, l.Package, l.Version, strconv.Itoa(l.Revision), l.statusText(), string(l.Reason)})
	}
	out.table("", []string{"NAME", "NAMESPACE", "PACKAGE", "VERSION", "REV", "STATUS", "REASON"}, rows)
}

// showKept prints a row for each object that the instances have kept.
func showKept(out *screen, instances []listed) {
	var rows [][]string
	for _, l := range instances {
		for _, id := range l.Kept {
			rows = append(rows, []string{l.Name, l.Namespace, l.statusText(), objectText(id, l.Namespace)})
		}
	}
	out.table("", []string{"NAME", "NAMESPACE", "STATUS", "KEPT"}, rows)
}

// listClusters answers from the mirror alone, for every namespace unless -n names one.
func (a *app) listClusters(output format) error {
	clusters, err := mirror().Read("")
	if err != nil {
		return err
	}
	slices.SortStableFunc(clusters, func(a, b state.MirroredCluster) int { return strings.Compare(a.Context, b.Context) })
	instances := []listed{}
	for _, cluster := range clusters {
		for _, m := range cluster.Instances {
			if m.Summary.Status == state.StatusRemoved || !m.Summary.Key().Within(a.overrides.Context.Namespace) {
				continue
			}
			l := listedOf(m.Summary)
			l.Cluster, l.seen = &cluster.Cluster, cluster.Seen
			instances = append(instances, l)
		}
	}
	switch {
	case output != "":
		return emit(a.out, output, instances)
	case len(instances) == 0:
		a.err.line("This machine has seen nothing installed. Run `kpkg list -A` against each cluster.")
	default:
		showClusters(a.out, instances)
	}
	return nil
}

// showClusters prints the table of `list --all-clusters`. Each instance must have its Cluster.
func showClusters(out *screen, instances []listed) {
	var rows [][]string
	for _, l := range instances {
		cluster := fmt.Sprintf("%s (%.8s)", l.Cluster.Context, l.Cluster.ID)
		rows = append(rows, []string{cluster, l.Name, l.Namespace, l.Package, l.Version, l.statusText(), timeText(l.seen)})
	}
	out.table("", []string{"CLUSTER", "NAME", "NAMESPACE", "PACKAGE", "VERSION", "STATUS", "SEEN"}, rows)
}
