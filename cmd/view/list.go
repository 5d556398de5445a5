package view

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/overview"
	"kpkg.dev/kpkg/internal/message"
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
	// The fields from Health to ImagesIncomplete are filled only if the cluster was asked. See [overview.Instance].
	Health           overview.Health  `json:"health,omitempty"`
	Causes           []overview.Cause `json:"causes,omitempty"`
	Images           []string         `json:"images,omitzero"`
	ImagesIncomplete string           `json:"imagesIncomplete,omitempty"`
	// Matches is filled by `list --image`.
	Matches []overview.ImageUse `json:"matches,omitempty"`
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

// Observed converts an instance that was looked at in the cluster.
func Observed(i overview.Instance) Listed {
	l := ListedOf(i.Summary)
	l.Health, l.Causes, l.Images, l.ImagesIncomplete = i.Health, i.Causes, i.ImageNames(), i.ImagesIncomplete
	return l
}

// label names the instance among those of several namespaces.
func (l Listed) label() string { return l.Namespace + "/" + l.Name }

func causeText(cause overview.Cause, namespace string) string {
	if cause.Object == (state.ObjectID{}) {
		return cause.Reason
	}
	return objectText(cause.Object, namespace) + ": " + cause.Reason
}

// shortCause gives the gravest cause, and counts the others.
func (l Listed) shortCause() string {
	text := causeText(l.Causes[0], l.Namespace)
	if more := len(l.Causes) - 1; more > 0 {
		text += fmt.Sprintf(" (and %d more)", more)
	}
	return text
}

func (l Listed) healthText() string {
	if len(l.Causes) == 0 {
		return string(l.Health)
	}
	return string(l.Health) + ": " + l.shortCause()
}

// Instances prints the table of `list`. In a pipe an instance has one line, which ends with the cause of its health.
// A terminal has no room for that, so the causes follow the table.
func Instances(out *terminal.Screen, instances []Listed) {
	table := [][]string{{"NAME", "NAMESPACE", "PACKAGE", "VERSION", "REV", "STATUS", "REASON", "HEALTH"}}
	var causes [][]string
	for _, l := range instances {
		health := l.healthText()
		if out.Terminal && len(l.Causes) > 0 {
			health, causes = string(l.Health), append(causes, []string{l.label(), l.shortCause()})
		}
		table = append(table, []string{l.Name, l.Namespace, l.Package, l.Version, strconv.Itoa(l.Revision), l.StatusText(), string(l.Reason), health})
	}
	if !slices.ContainsFunc(instances, func(l Listed) bool { return l.Health != "" }) {
		dropColumn(table, "HEALTH")
	}
	for _, title := range []string{"REASON", "REV"} {
		if !fits(out, table) {
			dropColumn(table, title)
		}
	}
	out.Table("", table[0], table[1:])
	if len(causes) > 0 {
		out.Line()
		out.Table("", nil, causes)
	}
}

// fits reports whether a table has room, with the narrowest gaps.
func fits(out *terminal.Screen, table [][]string) bool {
	room, _ := out.Size()
	for _, width := range terminal.ColumnWidths(table) {
		room -= width + 1
	}
	return !out.Terminal || room >= -1
}

func dropColumn(table [][]string, title string) {
	at := slices.Index(table[0], title)
	for i, row := range table {
		table[i] = slices.Delete(row, at, at+1)
	}
}

// Matches prints the table of `list --image`. If it is too wide for a terminal, each image heads its own rows.
func Matches(out *terminal.Screen, instances []Listed) {
	table := [][]string{{"NAME", "NAMESPACE", "OBJECT", "PODS", "IMAGE"}}
	byImage := map[string][][]string{}
	for _, l := range instances {
		for _, use := range l.Matches {
			object := objectText(use.Object, l.Namespace)
			table = append(table, []string{l.Name, l.Namespace, object, strconv.Itoa(use.Pods), use.Image})
			byImage[use.Image] = append(byImage[use.Image], []string{l.label(), object, message.Count(use.Pods, "pod")})
		}
	}
	if fits(out, table) {
		out.Table("", table[0], table[1:])
		return
	}
	for _, image := range slices.Sorted(maps.Keys(byImage)) {
		out.Line(terminal.Bold(terminal.OneLine(image)))
		out.Table("  ", nil, byImage[image])
	}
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
