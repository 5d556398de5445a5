package view

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/state"
)

func changeOf(operation state.Operation, namespace, name string) *plan.Change {
	return &plan.Change{Key: state.Key{Namespace: namespace, Name: name}, Name: name, Namespace: namespace, Package: name, Operation: operation, Origin: "base"}
}

func tableText(changes []*plan.Change, width int) string {
	var text strings.Builder
	out := terminal.NewScreen(&text)
	out.Terminal = true
	showTransactionTable(out, changes, width)
	showTransactionSummary(out, changes, width)
	return text.String()
}

func TestTransactionTable(t *testing.T) {
	old, db := changeOf(state.OpRemove, "shop", "valkey"), changeOf(state.OpInstall, "shop", "postgresql")
	web, feeds := changeOf(state.OpUpgrade, "shop", "docs"), changeOf(state.OpInstall, "shop", "miniflux")
	old.From, db.To, db.Reason, feeds.To = "9.1.0-1", "17.10.0-1", state.ReasonDependency, "2.3.5-1"
	web.Package, web.From, web.To, web.Origin, web.Unsigned = "caddy", "2.10.0-1", "2.11.0-1", "oci://registry.example.com/platform/caddy", true
	want := `================================================================================
 Name          Version               Namespace  Source
================================================================================
Installing:
 miniflux      2.3.5-1               shop       base
Installing dependencies:
 postgresql    17.10.0-1             shop       base
Upgrading:
 docs (caddy)  2.10.0-1 -> 2.11.0-1  shop
   from oci://registry.example.com/platform/caddy (unsigned)
Removing:
 valkey        9.1.0-1               shop       base

Transaction Summary
================================================================================
Install  2 packages
Upgrade  1 package
Remove   1 package
`
	if got := tableText([]*plan.Change{old, db, web, feeds}, 80); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestTransactionTableFitsAndCutsNothing(t *testing.T) {
	// Each cell is a run of a letter that the table has nowhere else.
	for width := 40; width <= 120; width += 8 {
		for size := 1; size < 1<<8; size++ {
			lengths := [4]int{1 + size&3*20, 1 + size>>2&3*15, 1 + size>>4&3*20, 1 + size>>6*50}
			change := changeOf(state.OpInstall, strings.Repeat("Z", lengths[2]), strings.Repeat("Q", lengths[0]))
			change.To, change.Origin = strings.Repeat("X", lengths[1]), strings.Repeat("J", lengths[3])
			text := tableText([]*plan.Change{change}, width)
			for i, letter := range []string{"Q", "X", "Z", "J"} {
				if strings.Count(text, letter) != lengths[i] {
					t.Fatalf("want %d of %s in\n%s", lengths[i], letter, text)
				}
			}
			for line := range strings.SplitSeq(text, "\n") {
				if terminal.Columns(line) > width {
					t.Fatalf("wider than %d:\n%s", width, text)
				}
			}
		}
	}
}
