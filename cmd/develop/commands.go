// Package develop holds the commands that make packages, such as new, build and publish.
package develop

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
)

// Commands returns this group of commands.
func Commands(a *cli.App) []*cobra.Command {
	return []*cobra.Command{
		newNew(a), newTypes(a), newBuild(a), newLint(a), newTest(a), newPublish(a), newKeygen(a),
	}
}
