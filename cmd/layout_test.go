package cmd

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/state"
)

func changeOf(operation state.Operation, namespace, name string) *installer.Change {
	return &installer.Change{Key: state.Key{Namespace: namespace, Name: name}, Name: name, Namespace: namespace, Package: name, Operation: operation, Origin: "base"}
}

func tableText(changes []*installer.Change, width int) string {
	var text strings.Builder
	out := newScreen(&text)
	out.terminal = true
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
	if got := tableText([]*installer.Change{old, db, web, feeds}, 80); got != want {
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
			text := tableText([]*installer.Change{change}, width)
			for i, letter := range []string{"Q", "X", "Z", "J"} {
				if strings.Count(text, letter) != lengths[i] {
					t.Fatalf("want %d of %s in\n%s", lengths[i], letter, text)
				}
			}
			for line := range strings.SplitSeq(text, "\n") {
				if columns(line) > width {
					t.Fatalf("wider than %d:\n%s", width, text)
				}
			}
		}
	}
}

func plainText(lines [][]styled) string {
	texts := make([]string, len(lines))
	for i, line := range lines {
		for _, part := range line {
			texts[i] += part.text
		}
	}
	return strings.Join(texts, "\n")
}

func TestCrowdedBoardShowsThoseAtWork(t *testing.T) {
	var changes []*installer.Change
	for i := range 40 {
		changes = append(changes, changeOf(state.OpInstall, fmt.Sprint("ns", i), "web"))
	}
	var b board
	now := time.Unix(0, 0)
	b.begin(changes)
	b.note(installer.Event{Kind: installer.EventDone, Key: changes[0].Key}, now)
	b.note(installer.Event{Kind: installer.EventProgress, Key: changes[39].Key, Text: "waiting\nfor \x1b[31mit"}, now)
	b.download(registry.Download{Name: "caddy", Digest: "a", Received: 5e5, Size: 2e6}, 79)
	want := `⠋ caddy     [#####---------------] 500 kB of 2.0 MB
⠋ ns39/web  waiting for it (3s)
  2 at work, 38 queued, 1 ended`
	if got := plainText(b.Frame(now.Add(3*time.Second), 79, 12)); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestFrameFitsTheTerminal(t *testing.T) {
	for width := 24; width < 100; width += 5 {
		for height := 1; height < 8; height++ {
			var b board
			for i := range 5 {
				change := changeOf(state.OpUpgrade, "shop", strings.Repeat("n", 1+15*i))
				b.begin([]*installer.Change{change})
				b.note(installer.Event{Kind: installer.EventProgress, Key: change.Key, Text: strings.Repeat("word ", 8*i)}, time.Unix(0, 0))
			}
			b.download(registry.Download{Name: "caddy", Received: 3e6, Size: 2e6}, width)
			lines := strings.Split(plainText(b.Frame(time.Unix(4000, 0), width, height)), "\n")
			for _, line := range lines {
				if len(lines) > height || columns(line) > width {
					t.Fatalf("larger than %dx%d:\n%s", width, height, strings.Join(lines, "\n"))
				}
			}
		}
	}
}

func TestMessagesWrapOnATerminalAndKeepCommandsWhole(t *testing.T) {
	lead := strings.Repeat("word ", 12)
	for text, want := range map[string]string{
		lead + "and some overhanging words":       lead + "and some\noverhanging words",
		lead + "so run `kpkg repair caddy`.":      lead + "so run\n`kpkg repair caddy`.",
		lead + "delete it: kpkg remove --purge a": lead + "delete\nit: kpkg remove --purge a",
		"see\n  " + lead + lead + "end":           "see\n  " + lead + lead + "end",
	} {
		for terminal, want := range map[bool]string{true: want, false: text} {
			var got strings.Builder
			(&screen{writer: &got, terminal: terminal}).message(red("error:"), text)
			if got.String() != "error: "+want+"\n" {
				t.Errorf("terminal %v: got %q, want %q", terminal, got.String(), want)
			}
		}
	}
}

func TestWideTableTightensToFitATerminal(t *testing.T) {
	row := strings.Fields("411dc1b6 2026-12-26T09:52 admin postgresql run-list-backups 17.10.0 REV OUTCOME")
	for terminal, gap := range map[bool]string{true: " ", false: "  "} {
		var got strings.Builder
		(&screen{writer: &got, terminal: terminal}).table("", nil, [][]string{row})
		if want := strings.Join(row, gap) + "\n"; got.String() != want {
			t.Errorf("terminal %v: got %q, want %q", terminal, got.String(), want)
		}
	}
}
