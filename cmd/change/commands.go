// Package change holds the commands that change what is installed, such as install, upgrade and remove.
package change

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
)

// Commands returns this group of commands.
func Commands(a *cli.App) []*cobra.Command {
	return []*cobra.Command{
		cli.Savable(newInstall(a)), cli.Savable(newUpgrade(a)), cli.Savable(newDowngrade(a)), cli.Savable(newReinstall(a)),
		cli.Savable(newRemove(a)), cli.Savable(newAutoremove(a)), cli.Savable(newRollback(a)), cli.Savable(newRun(a)),
		newApply(a), newMark(a), newHold(a), newUnhold(a), newRecover(a), newForget(a),
	}
}
