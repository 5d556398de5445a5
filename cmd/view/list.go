package view

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/mirrordb"
)

// Listed is an instance as -o prints it.
type Listed struct {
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
	Cluster *mirrordb.Cluster `json:"cluster,omitempty"`
	// Seen is when the mirror last saw that cluster.
	Seen time.Time `json:"-"`
	// Kept is filled by `list --kept` and by status.
	Kept []state.ObjectID `json:"kept,omitempty"`
}

// ListedOf converts a record's summary.
func ListedOf(s state.Summary) Listed {
	scope := pkgformat.ScopeNamespace
	if s.Cluster {
		scope = pkgformat.ScopeCluster
	}
	return Listed{
		Name: s.Name, Namespace: s.Namespace, Scope: scope, Package: s.Release.Package, Version: s.Release.Version,
		Release: s.Release.Release, Digest: s.Release.Digest, Source: s.Release.Origin.String(),
		Revision: s.Revision, Status: s.Status, Operation: s.Operation, Reason: s.Reason, Held: s.Held, Paused: s.Paused, Updated: s.Updated,
	}
}

// StatusText returns the status, with any pending operation, hold and pause.
func (l Listed) StatusText() string {
	text := strings.TrimSpace(string(l.Status) + " " + string(l.Operation))
	if l.Held {
		text += ", held"
	}
	if l.Paused {
		text += ", paused"
	}
	return text
}

// TimeText returns a time in the local zone, to the minute.
func TimeText(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

// Instances prints the table of `list`.
func Instances(out *terminal.Screen, instances []Listed) {
	var rows [][]string
	for _, l := range instances {
		rows = append(rows, []string{l.Name, l.Namespace, l.Package, l.Version, strconv.Itoa(l.Revision), l.StatusText(), string(l.Reason)})
	}
	out.Table("", []string{"NAME", "NAMESPACE", "PACKAGE", "VERSION", "REV", "STATUS", "REASON"}, rows)
}

// Kept prints a row for each object that the instances have kept.
func Kept(out *terminal.Screen, instances []Listed) {
	var rows [][]string
	for _, l := range instances {
		for _, id := range l.Kept {
			rows = append(rows, []string{l.Name, l.Namespace, l.StatusText(), objectText(id, l.Namespace)})
		}
	}
	out.Table("", []string{"NAME", "NAMESPACE", "STATUS", "KEPT"}, rows)
}

// Clusters prints the table of `list --all-clusters`. Each instance must have its Cluster.
func Clusters(out *terminal.Screen, instances []Listed) {
	var rows [][]string
	for _, l := range instances {
		cluster := fmt.Sprintf("%s (%.8s)", l.Cluster.Context, l.Cluster.ID)
		rows = append(rows, []string{cluster, l.Name, l.Namespace, l.Package, l.Version, l.StatusText(), TimeText(l.Seen)})
	}
	out.Table("", []string{"CLUSTER", "NAME", "NAMESPACE", "PACKAGE", "VERSION", "STATUS", "SEEN"}, rows)
}
