// Package operate holds the commands that reach an instance's running app: logs, exec, open, restart and credentials.
package operate

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
)

// Commands returns this group of commands.
func Commands(a *cli.App) []*cobra.Command {
	return []*cobra.Command{newLogs(a), newExec(a), newOpen(a), newRestart(a), newCredentials(a)}
}
