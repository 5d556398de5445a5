// Package look holds the commands that show what is installed, such as list, status and history.
package look

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
)

// Commands returns this group of commands.
func Commands(a *cli.App) []*cobra.Command {
	return []*cobra.Command{
		newList(a), newStatus(a), newHistory(a), newSteps(a), newCheckUpgrade(a), newWhy(a), newOwns(a),
	}
}
