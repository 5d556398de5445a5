package terminal

import (
	"bytes"
	"strings"
	"syscall"
	"testing"
)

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
			(&Screen{writer: &got, Terminal: terminal}).Message(Red("error:"), text)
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
		(&Screen{writer: &got, Terminal: terminal}).Table("", nil, [][]string{row})
		if want := strings.Join(row, gap) + "\n"; got.String() != want {
			t.Errorf("terminal %v: got %q, want %q", terminal, got.String(), want)
		}
	}
}

// fillingDisk fails one write, and takes all the others.
type fillingDisk struct {
	written      bytes.Buffer
	writesToFail int
}

func (d *fillingDisk) Write(data []byte) (int, error) {
	d.writesToFail--
	if d.writesToFail == -1 {
		return 0, syscall.ENOSPC
	}
	return d.written.Write(data)
}

func TestOutputHasNoHoles(t *testing.T) {
	disk := &fillingDisk{writesToFail: 1}
	out := NewScreen(disk)
	for _, text := range []string{"first", "second", "third"} {
		out.Line(text)
	}
	if got := disk.written.String(); got != "first\n" {
		t.Errorf("the disk has %q", got)
	}
}
