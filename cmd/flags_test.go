package cmd

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
)

func TestSharedFlagsAgree(t *testing.T) {
	t.Setenv("KPKG_HOME", t.TempDir())
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Chdir(t.TempDir())
	if err := os.WriteFile("packages.yaml", []byte("packages: []"), 0o600); err != nil {
		t.Fatal(err)
	}
	cli.EachCommand(newRoot(&cli.App{}), func(command *cobra.Command) {
		if flag := command.Flags().Lookup("allow-native"); flag != nil && flag.Value.Type() != "stringSlice" {
			t.Errorf("%s takes no commas in --allow-native", command.CommandPath())
		}
		if command.Flags().Lookup("timeout") == nil {
			return
		}
		var args []string
		for command.ValidateArgs(args) != nil {
			args = append(args, "app")
		}
		var out bytes.Buffer
		code := Main(slices.Concat(strings.Fields(command.CommandPath()), args, []string{"--timeout", "0"}), nil, &out, &out)
		if code != exitUsage || !strings.Contains(out.String(), cli.ErrNoTimeout.Error()) {
			t.Errorf("%s --timeout 0 exits with %d: %s", command.CommandPath(), code, out.String())
		}
	})
}
