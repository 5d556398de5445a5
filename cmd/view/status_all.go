package view

import (
	"fmt"
	"strings"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/overview"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/pull"
)

// Digest is what `status -o` prints when no instance is named.
type Digest struct {
	Instances []Brief `json:"instances"`
	// Sources are those in Git or a registry that the instances are synced from.
	Sources []pull.Status `json:"sources,omitempty"`
}

// Brief is an instance in a [Digest].
type Brief struct {
	Listed
	Unfinished *unfinished `json:"unfinished,omitempty"`
	// change describes the unfinished change.
	change string
}

// DigestOf converts the instances of an overview.
func DigestOf(instances []overview.Instance) Digest {
	digest := Digest{Instances: make([]Brief, len(instances))}
	for i, inst := range instances {
		brief := &digest.Instances[i]
		brief.Listed = Observed(inst)
		if inst.Record != nil && inst.Record.Pending != nil {
			pending := inst.Record.Pending
			brief.Unfinished = &unfinished{Transaction: pending.Transaction, Failure: pending.Failure}
			brief.change = instance.DescribePending(pending)
		}
	}
	return digest
}

// troubles lists what needs the user's attention.
func (b Brief) troubles() (lines []string) {
	switch {
	case b.Unfinished == nil:
	case b.Unfinished.Failure != "":
		firstLine, _, _ := strings.Cut(b.Unfinished.Failure, "\n")
		lines = append(lines, "Failed: "+b.change+": "+firstLine)
	default:
		lines = append(lines, "Running or cut short: "+b.change)
	}
	for _, cause := range b.Causes {
		lines = append(lines, causeText(cause, b.Namespace))
	}
	return lines
}

// StatusOfAll prints a row for each instance, then what is wrong with each, and a count.
func StatusOfAll(out *terminal.Screen, digest Digest) {
	var rows [][]string
	counts, unfinishedCount := map[overview.Health]int{}, 0
	for _, b := range digest.Instances {
		rows = append(rows, []string{b.Name, b.Namespace, b.Version, b.StatusText(), string(b.Health)})
		counts[b.Health]++
		if b.Operation != "" {
			unfinishedCount++
		}
	}
	out.Table("", []string{"NAME", "NAMESPACE", "VERSION", "STATUS", "HEALTH"}, rows)
	anyTrouble := false
	for _, b := range digest.Instances {
		troubles := b.troubles()
		anyTrouble = anyTrouble || len(troubles) > 0
		terminal.Section(out, b.label(), troubles, func(line string) []string { return []string{line} })
	}
	var tally []string
	for _, health := range []overview.Health{overview.Healthy, overview.Progressing, overview.Unhealthy, overview.Unknown} {
		if counts[health] > 0 {
			tally = append(tally, fmt.Sprint(counts[health], " ", health))
		}
	}
	total := message.Count(len(rows), "instance") + ": " + strings.Join(tally, ", ")
	if unfinishedCount > 0 {
		total += "; " + message.Count(unfinishedCount, "unfinished change")
	}
	out.Line("\n", total, ".")
	if anyTrouble {
		out.Line("For more on one: kpkg status NAME -n NAMESPACE")
	}
}
