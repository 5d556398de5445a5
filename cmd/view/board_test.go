package view

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/state"
)

func plainText(lines [][]terminal.Styled) string {
	texts := make([]string, len(lines))
	for i, line := range lines {
		for _, part := range line {
			texts[i] += part.Text
		}
	}
	return strings.Join(texts, "\n")
}

func TestCrowdedBoardShowsThoseAtWork(t *testing.T) {
	var changes []*plan.Change
	for i := range 40 {
		changes = append(changes, changeOf(state.OpInstall, fmt.Sprint("ns", i), "web"))
	}
	var b Board
	now := time.Unix(0, 0)
	b.Begin(changes)
	b.Note(event.Event{Kind: event.Done, Key: changes[0].Key}, now)
	b.Note(event.Event{Kind: event.Progress, Key: changes[39].Key, Text: "waiting\nfor \x1b[31mit"}, now)
	b.Download(registry.Download{Name: "caddy", Digest: "a", Received: 5e5, Size: 2e6}, 79)
	want := `⠋ caddy     [#####---------------] 500 kB of 2.0 MB
⠋ ns39/web  waiting for it (3s)
  2 at work, 38 queued, 1 ended`
	if got := plainText(b.Frame(now.Add(3*time.Second), 79, 12)); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestEndTellsEachChangeApart(t *testing.T) {
	changes := []*plan.Change{changeOf(state.OpInstall, "shop", "web"), changeOf(state.OpInstall, "shop", "db"), changeOf(state.OpInstall, "shop", "app")}
	var b Board
	now := time.Unix(0, 0)
	b.Begin(changes)
	b.Note(event.Event{Kind: event.Done, Key: changes[0].Key}, now)
	b.Note(event.Event{Kind: event.Failed, Key: changes[1].Key}, now)
	want := `✓ web  installed (0s)
✗ db   failed (0s)
· app  not begun`
	if got := plainText(b.End(now, 79, func(key state.Key) bool { return key == changes[0].Key })); got != want || !b.Empty() {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestFrameFitsTheTerminal(t *testing.T) {
	for width := 24; width < 100; width += 5 {
		for height := 1; height < 8; height++ {
			var b Board
			for i := range 5 {
				change := changeOf(state.OpUpgrade, "shop", strings.Repeat("n", 1+15*i))
				b.Begin([]*plan.Change{change})
				b.Note(event.Event{Kind: event.Progress, Key: change.Key, Text: strings.Repeat("word ", 8*i)}, time.Unix(0, 0))
			}
			b.Download(registry.Download{Name: "caddy", Received: 3e6, Size: 2e6}, width)
			lines := strings.Split(plainText(b.Frame(time.Unix(4000, 0), width, height)), "\n")
			for _, line := range lines {
				if len(lines) > height || terminal.Columns(line) > width {
					t.Fatalf("larger than %dx%d:\n%s", width, height, strings.Join(lines, "\n"))
				}
			}
		}
	}
}
