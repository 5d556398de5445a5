// Package safekeeping holds the commands that look after data and passwords: backup, restore and rotate.
package safekeeping

import (
	"github.com/spf13/cobra"

	"kpkg.dev/kpkg/cmd/cli"
)

// Commands returns this group of commands.
func Commands(a *cli.App) []*cobra.Command {
	return []*cobra.Command{newBackup(a), newBackups(a), newRestore(a), newRotate(a)}
}

func addHelperImage(command *cobra.Command, image *string) {
	command.Flags().StringVar(image, "helper-image", "", "copy claims' files with this `image` of busybox")
}
