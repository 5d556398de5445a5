package rabbit

import (
	"fmt"
	"strings"

	"kpkg.dev/kpkg/sdk"
)

// stream names a backup's only stream. kpkg_backup.erl describes its format.
const stream = "broker"

// taskOn returns a task for a dependent's vhost, or for the whole node.
func taskOn(d sdk.Data, name string) sdk.Command {
	if d.Binding == nil {
		return task("", name)
	}
	return task("", name, accountOf(*d.Binding))
}

func backup(c *sdk.Context, _ config, d sdk.Data) error {
	omissions, err := c.Exec(serverOf(c), taskOn(d, "omissions"))
	if err != nil {
		return err
	}
	if omissions.Known() {
		for line := range strings.Lines(omissions.Text()) {
			c.Warn(strings.TrimSpace(line))
		}
	}
	return c.Save(stream, serverOf(c), taskOn(d, "save"))
}

func (s Series) restore(c *sdk.Context, _ config, d sdk.Data) error {
	saved := seriesOf(d.Version)
	if sdk.CompareVersions(saved, s.name) > 0 {
		return fmt.Errorf("the backup is from RabbitMQ %s, whose messages %s can't read: run `kpkg upgrade %s@%[1]s` first", saved, s.name, c.Name)
	}
	load := taskOn(d, "load")
	if d.Binding != nil {
		// The user may have been lost with the data, which Bind doesn't notice.
		password, err := c.Secret(bindingSecret)
		if err != nil {
			return err
		}
		load.Stdin = password + "\n"
	}
	return c.Load(stream, serverOf(c), load)
}
