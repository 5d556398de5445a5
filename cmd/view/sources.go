package view

import (
	"fmt"
	"strings"
	"time"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/pull"
	"kpkg.dev/kpkg/internal/source"
)

// Source prints which commit of a source is applied, and which have failed.
func Source(out *terminal.Screen, s pull.Status, now time.Time) {
	const heading = "Synced from"
	addresses := append([]string{s.Source}, s.Overlays...)
	text := " " + strings.Join(addresses, " + ")
	if width, _ := out.Size(); out.Terminal && terminal.Columns(heading+text) > width {
		text = "\n  " + strings.Join(addresses, "\n  + ")
	}
	out.Line("\n", terminal.Bold(heading), text)
	row := func(label terminal.Styled, text string) {
		out.Line("  ", label, strings.Repeat(" ", max(1, 10-len(label.Text))), text)
	}
	detail := func(text string) { out.Line(terminal.Indented("    ", out.Fit(4, text))) }
	if s.Agent != nil {
		row(terminal.Bold("Agent:"), agentText(s))
	}
	if s.Overdue(now) {
		detail("It hasn't looked since, so it is probably not running. See its pod in namespace " + s.Namespace)
	}
	if s.Unreachable != "" {
		row(terminal.Red("Source:"), "can't be fetched, so nothing is changed")
		detail(s.Unreachable)
	}
	row(terminal.Green("Applied:"), commitText(s.Applied))
	if s.Applying != nil {
		row(terminal.Yellow("Applying:"), commitText(s.Applying))
	}
	if s.Planned != nil {
		row(terminal.Yellow("Planned:"), commitText(s.Planned))
		detail("It would change " + differing(s) + ". The agent's log has the diff")
	}
	for _, failure := range s.Failed {
		row(terminal.Red("Failed:"), commitText(&failure.Commit))
		detail(failure.Reason)
		if !failure.Retry.IsZero() {
			detail(fmt.Sprintf("After %s, it is tried again at %s", message.Count(failure.Attempts, "attempt"), TimeText(failure.Retry)))
		}
	}
}

// InstanceOfSource follows [Source], and says where one instance is if that isn't the applied commit.
func InstanceOfSource(out *terminal.Screen, s pull.Status, namespace, name string) {
	instance, _ := s.Instance(namespace, name)
	if instance.Revision != "" && (s.Applied == nil || s.Applied.Revision != instance.Revision || len(s.Failed) > 0) {
		out.Line("  ", name, " itself is at ", source.Short(instance.Revision), ".")
	}
}

func agentText(s pull.Status) string {
	verb := "syncs"
	if s.Agent.PlanOnly {
		verb = "only plans,"
	}
	interval := time.Duration(s.Agent.IntervalSeconds) * time.Second
	return fmt.Sprintf("%s every %s; last looked %s", verb, strings.Replace(interval.String(), "m0s", "m", 1), TimeText(s.Checked))
}

// RevisionText names a commit or an artifact, in a line.
func RevisionText(revision, subject string) string {
	return strings.TrimSpace(source.Short(revision) + "  " + terminal.Clipped(terminal.OneLine(subject), 56))
}

func commitText(c *pull.Commit) string {
	if c == nil {
		return "no commit yet as a whole"
	}
	return strings.TrimSpace(source.Short(c.Revision) + "  " + TimeText(c.Since) + "  " + terminal.Clipped(terminal.OneLine(c.Subject), 36))
}

func differing(s pull.Status) string {
	var names []string
	for _, instance := range s.Instances {
		if instance.Differs {
			names = append(names, instance.Name)
		}
	}
	return message.Shorten(strings.Join(names, ", "), 400)
}
