package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"kpkg.dev/kpkg/cmd/terminal"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/state"
)

const (
	// smallestShownDownload leaves out manifests and signatures.
	smallestShownDownload = 64 << 10
	maxLabelWidth         = 28
	barWidth              = 20
)

// Board is the state of what is going on: a row for each instance that changes, and one for each download or copy.
type Board struct {
	tasks     []*task
	downloads []registry.Download
	transfers []event.Event
	// Shown is what has scrolled past above the rows, or has gone into a pipe.
	Shown Shown
}

// task is one instance's part in a running transaction.
type task struct {
	key   state.Key
	label string
	words wording
	// phase is the last event that wasn't a log or a warning.
	phase event.Kind
	// doing is the last news of its progress.
	doing           string
	failed, undoing bool
	// began is zero while it waits for its turn, and ended while it works.
	began, ended time.Time
}

// Empty reports whether the board has no rows.
func (b *Board) Empty() bool { return len(b.tasks)+len(b.downloads)+len(b.transfers) == 0 }

// Begin adds a queued row for each change.
func (b *Board) Begin(changes []*plan.Change) {
	names := map[string]int{}
	for _, change := range changes {
		names[change.Name]++
	}
	for _, change := range changes {
		label := change.Name
		if names[label] > 1 {
			label = change.Namespace + "/" + label
		}
		b.tasks = append(b.tasks, &task{key: change.Key, label: label, words: wordingOf(change.Operation)})
	}
}

// Note takes an event that belongs in a row, and reports whether it did.
func (b *Board) Note(e event.Event, now time.Time) bool {
	if e.Kind == event.Transferring {
		b.transfers = slices.DeleteFunc(b.transfers, func(other event.Event) bool { return other.Instance == e.Instance })
		if !e.Transfer.Over {
			b.transfers = append(b.transfers, e)
		}
		return !e.Transfer.Over
	}
	at := slices.IndexFunc(b.tasks, func(t *task) bool { return t.key == e.Key })
	if at < 0 || e.Kind == event.Log || e.Kind == event.Warning {
		return false
	}
	t := b.tasks[at]
	if t.began.IsZero() {
		t.began = now
	}
	t.phase = e.Kind
	switch e.Kind {
	case event.Progress:
		t.doing, t.ended = e.Text, time.Time{}
	case event.Undoing:
		t.doing, t.ended, t.undoing = "", time.Time{}, true
	case event.Done, event.Failed:
		t.ended, t.failed = cmp.Or(t.ended, now), t.failed || e.Kind == event.Failed
	}
	return true
}

// End clears the tasks, and returns how each has ended. Committed tells whose change has gone through.
func (b *Board) End(now time.Time, width int, committed func(state.Key) bool) [][]terminal.Styled {
	var lines [][]terminal.Styled
	labels := b.labelWidth(width)
	for _, t := range b.tasks {
		mark, text := terminal.Yellow("!"), "unfinished"
		switch done := t.phase == event.Done; {
		case committed(t.key):
			mark, text = terminal.Green("✓"), t.words.done
		case t.failed && t.undoing && done:
			mark, text = terminal.Red("✗"), "failed, and undone"
		case t.failed:
			mark, text = terminal.Red("✗"), "failed"
		case t.undoing && done:
			mark, text = terminal.Yellow("↩"), "undone"
		case t.began.IsZero():
			mark, text = terminal.Dim("·"), "not begun"
		}
		lines = append(lines, row(mark, t.label, labels, text, t.elapsed(now), width))
	}
	// If nothing began, as when the plan went stale, the error says it all.
	if !slices.ContainsFunc(b.tasks, func(t *task) bool { return !t.began.IsZero() }) {
		lines = nil
	}
	b.tasks = nil
	return lines
}

// Download notes how far one has come, and returns a line for one that has arrived.
func (b *Board) Download(d registry.Download, width int) [][]terminal.Styled {
	at := slices.IndexFunc(b.downloads, func(other registry.Download) bool { return other.Digest == d.Digest })
	switch {
	case d.Size < smallestShownDownload, d.Over && at < 0:
	case d.Over:
		b.downloads = slices.Delete(b.downloads, at, at+1)
		if d.Received == d.Size {
			return [][]terminal.Styled{row(terminal.Green("✓"), d.Name, min(terminal.Columns(d.Name), labelLimit(width)), "downloaded", sizeText(d.Size), width)}
		}
	case at < 0:
		b.downloads = append(b.downloads, d)
	default:
		b.downloads[at] = d
	}
	return nil
}

// Frame returns at least one line and at most height. If the rows don't all fit, those at work come first.
func (b *Board) Frame(now time.Time, width, height int) [][]terminal.Styled {
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	busy := terminal.Cyan(string(spinner[now.UnixNano()/int64(terminal.FramePeriod)%int64(len(spinner))]))
	labels, crowded := b.labelWidth(width), len(b.tasks)+len(b.downloads)+len(b.transfers) > height
	var lines [][]terminal.Styled
	for _, d := range b.downloads {
		lines = append(lines, row(busy, d.Name, labels, bar(d.Received, d.Size, now), "", width))
	}
	for _, e := range b.transfers {
		lines = append(lines, row(busy, e.Instance, labels, bar(e.Transfer.Done, e.Transfer.Total, now)+"  "+e.Text, "", width))
	}
	queued, ended := 0, 0
	for _, t := range b.tasks {
		mark, text := busy, cmp.Or(t.doing, strings.ToLower(t.words.doing))
		switch {
		case t.began.IsZero():
			mark, text = terminal.Dim("·"), "queued"
			queued++
		case t.phase == event.Failed:
			mark, text = terminal.Red("✗"), "failed"
			ended++
		case t.phase == event.Done && t.undoing:
			mark, text = terminal.Yellow("↩"), "undone"
			ended++
		case t.phase == event.Done:
			mark, text = terminal.Green("✓"), "done"
			ended++
		case t.undoing:
			text = strings.TrimSuffix("undoing: "+t.doing, ": ")
		}
		if !crowded || mark == busy {
			lines = append(lines, row(mark, t.label, labels, text, t.elapsed(now), width))
		}
	}
	if !crowded {
		return lines
	}
	tally := fmt.Sprintf("  %d at work, %d queued, %d ended", len(lines), queued, ended)
	return append(lines[:min(len(lines), height-1)], []terminal.Styled{terminal.Dim(terminal.Clipped(tally, width))})
}

// bar draws how much has been done. With no total, a block goes round.
func bar(done, total int64, now time.Time) string {
	const block = 4
	if total == 0 {
		at := int(now.UnixNano() / int64(terminal.FramePeriod) % (barWidth - block + 1))
		return fmt.Sprintf("[%s%s%s] %s", strings.Repeat("-", at), strings.Repeat("#", block), strings.Repeat("-", barWidth-block-at), sizeText(done))
	}
	filled := int(barWidth * min(done, total) / total)
	return fmt.Sprintf("[%s%s] %s of %s", strings.Repeat("#", filled), strings.Repeat("-", barWidth-filled), sizeText(done), sizeText(total))
}

func labelLimit(width int) int { return min(maxLabelWidth, width/3) }

func (b *Board) labelWidth(width int) int {
	widest := 0
	for _, t := range b.tasks {
		widest = max(widest, terminal.Columns(t.label))
	}
	for _, d := range b.downloads {
		widest = max(widest, terminal.Columns(d.Name))
	}
	for _, e := range b.transfers {
		widest = max(widest, terminal.Columns(e.Instance))
	}
	return min(widest, labelLimit(width))
}

func (t *task) elapsed(now time.Time) string {
	if t.began.IsZero() {
		return ""
	}
	return cmp.Or(t.ended, now).Sub(t.began).Truncate(time.Second).String()
}

// row lays out one line. Only its text gives way to the width.
func row(mark terminal.Styled, label string, labelWidth int, text, remark string, width int) []terminal.Styled {
	if remark != "" {
		remark = " (" + remark + ")"
	}
	room := width - labelWidth - 4
	if room < 2*terminal.Columns(remark) {
		remark = ""
	}
	return []terminal.Styled{
		mark, {Text: " "}, terminal.Bold(terminal.Padded(terminal.Clipped(label, labelWidth), labelWidth)),
		{Text: "  " + terminal.Clipped(terminal.OneLine(text), room-terminal.Columns(remark))}, terminal.Dim(remark),
	}
}

func sizeText(bytes int64) string {
	if bytes < 1e6 {
		return fmt.Sprintf("%d kB", bytes/1e3)
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
}
