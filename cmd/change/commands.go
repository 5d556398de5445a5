// Package change holds the commands that change what is installed, such as install, upgrade and remove.
package change

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
)

// Commands returns this group of commands.
func Commands(a *cli.App) []*cobra.Command {
	return []*cobra.Command{
		newInstall(a), newUpgrade(a), newDowngrade(a), newReinstall(a), newRemove(a), newAutoremove(a), newRollback(a),
		newRun(a), newMark(a), newHold(a), newUnhold(a), newRecover(a), newForget(a),
	}
}
