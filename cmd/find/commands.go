// Package find holds the commands that find packages, and empty their caches: search, info, repo and clean.
package find

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
)

// Commands returns this group of commands.
func Commands(a *cli.App) []*cobra.Command {
	return []*cobra.Command{
		newSearch(a), newInfo(a), newRepo(a), newClean(a),
	}
}
