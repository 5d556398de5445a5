package cmd

import (
	"bytes"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
)

// fullDisk fails every write.
type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestLostOutputFailsTheCommand(t *testing.T) {
	lines := []string{
		"kpkg", "kpkg version", "kpkg --version", "kpkg help install", "kubectl-install --help", "kubectl_complete-kpkg ins",
		"kpkg completion bash", "kpkg completion zsh", "kpkg completion fish", "kpkg completion powershell",
	}
	cli.EachCommand(newRoot(&cli.App{}), func(command *cobra.Command) { lines = append(lines, command.CommandPath()+" --help") })
	for _, line := range lines {
		var stderr bytes.Buffer
		code := Main(strings.Fields(line), nil, fullDisk{}, &stderr)
		said := stderr.String()
		if code != exitFailed || strings.Count(said, "\n") != 1 || !strings.HasPrefix(said, "error: can't write to standard output: "+syscall.ENOSPC.Error()) {
			t.Errorf("%s: exit %d, with %q", line, code, said)
		}
	}
}
