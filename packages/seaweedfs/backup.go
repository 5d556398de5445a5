package main

import "kpkg.dev/kpkg/sdk"

// stream holds all that is saved. scripts/backup.sh describes its format.
const stream = "objects"

func backup(c *sdk.Context, _ config, d sdk.Data) error {
	return c.Save(stream, serverOf(c), task("", "backup", accountOf(c, d.Binding).bucket))
}

func restore(c *sdk.Context, _ config, d sdk.Data) error {
	return c.Load(stream, serverOf(c), task("", "restore", accountOf(c, d.Binding).bucket))
}
