package cmd

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
)

// fullDisk fails every write.
type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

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

func TestLostOutputFailsTheCommand(t *testing.T) {
	lines := []string{
		"kpkg", "kpkg version", "kpkg --version", "kpkg help install", "kubectl-install --help", "kubectl_complete-kpkg ins",
		"kpkg completion bash", "kpkg completion zsh", "kpkg completion fish", "kpkg completion powershell",
	}
	eachCommand(newRoot(&app{}), func(command *cobra.Command) { lines = append(lines, command.CommandPath()+" --help") })
	for _, line := range lines {
		var stderr bytes.Buffer
		code := Main(strings.Fields(line), nil, fullDisk{}, &stderr)
		said := stderr.String()
		if code != exitFailed || strings.Count(said, "\n") != 1 || !strings.HasPrefix(said, "error: can't write to standard output: "+syscall.ENOSPC.Error()) {
			t.Errorf("%s: exit %d, with %q", line, code, said)
		}
	}
}

func TestOutputHasNoHoles(t *testing.T) {
	disk := &fillingDisk{writesToFail: 1}
	out := newScreen(disk)
	for _, text := range []string{"first", "second", "third"} {
		out.line(text)
	}
	if got := disk.written.String(); got != "first\n" {
		t.Errorf("the disk has %q", got)
	}
}

func TestOutcomeWithLostOutput(t *testing.T) {
	for _, c := range []struct {
		outcome error
		changed bool
		want    string
	}{
		{nil, false, "its output is incomplete"},
		{errDifferences, false, "its output is incomplete"},
		{nil, true, "the change itself was made"},
		{errPlanNotShown, false, "; nothing was changed"},
		{errors.New("timed out"), false, "timed out\ncan't write to standard error"},
	} {
		a := &app{out: newScreen(io.Discard), err: newScreen(fullDisk{}), changed: c.changed}
		a.err.line("progress")
		err := a.withOutputError(c.outcome)
		if !errors.Is(err, syscall.ENOSPC) || errors.Is(err, errDifferences) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
