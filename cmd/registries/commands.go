// Package registries holds the commands that work on registries: login, logout and mirror.
package registries

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
)

// Commands returns this group of commands.
func Commands(a *cli.App) []*cobra.Command {
	return []*cobra.Command{
		newLogin(a), newLogout(a), newMirror(a),
	}
}
