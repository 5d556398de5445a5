// Package maintain holds the commands that keep a cluster as it should be, such as sync, verify and repair.
package maintain

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
)

// Commands returns this group of commands.
func Commands(a *cli.App) []*cobra.Command {
	return []*cobra.Command{
		newSync(a), newLock(a), newExport(a), newVerify(a), newRepair(a), newRender(a),
	}
}
