package mysql

import (
	"fmt"
	"strings"

	"kpkg.dev/kpkg/sdk"
)

// The streams of a backup, each of SQL. Their names carry the version of the format.
const (
	// bindingStream is the only one in a dependent's backup. It doesn't name its database.
	bindingStream = "v1.database"

	// A backup of all the data has the accounts, a stream for each dependent's database, and one for all the others.
	accountsStream        = "v1.accounts"
	dependentStreamPrefix = "v1.dependent."
	othersStream          = "v1.others"
)

func backup(c *sdk.Context, _ config, d sdk.Data) error {
	save := func(stream string, task ...string) error {
		return c.Save(stream, serverRef(c), taskCommand("", task...))
	}
	if d.Binding != nil {
		return save(bindingStream, "dump-dependent", userOf(d.Binding.Dependent))
	}
	// The server also knows of removed dependents, whose data is kept.
	users, err := c.Exec(serverRef(c), taskCommand("", "list-dependents"))
	if err != nil {
		return err
	}
	if err := save(accountsStream, "dump-accounts"); err != nil {
		return err
	}
	for _, user := range strings.Fields(users.Text()) {
		if err := save(dependentStreamPrefix+user, "dump-dependent", user); err != nil {
			return err
		}
	}
	return save(othersStream, "dump-others")
}

func restore(c *sdk.Context, _ config, d sdk.Data) error {
	if made, own := seriesOf(d.Version), seriesOf(c.Version); made > own {
		return fmt.Errorf("the backup is from MySQL %s, and %s may not load it\nRun `kpkg upgrade %s@%[1]s` first", made, own, c.Name)
	}
	for _, stream := range d.Streams {
		if !strings.HasPrefix(stream, "v1.") {
			return fmt.Errorf("the backup's stream %s is in a format that this release doesn't know\nRun `kpkg upgrade %s` first", stream, c.Name)
		}
	}
	if d.Binding == nil {
		return restoreAll(c, d.Streams)
	}
	password, err := c.Secret(bindingSecret)
	if err != nil {
		return err
	}
	return c.Load(bindingStream, serverRef(c), taskCommand(password+"\n", "restore-dependent", userOf(d.Binding.Dependent)))
}

// restoreAll keeps the server closed to clients from its first task to its last, also if it is killed in between.
func restoreAll(c *sdk.Context, streams []string) error {
	password, err := c.Secret(rootSecret)
	if err != nil {
		return err
	}
	if err := c.Load(accountsStream, serverRef(c), taskCommand(password+"\n", "begin-restore")); err != nil {
		return err
	}
	for _, stream := range streams {
		user, ofDependent := strings.CutPrefix(stream, dependentStreamPrefix)
		if !ofDependent {
			continue
		}
		if err := c.Load(stream, serverRef(c), taskCommand("", "load-dependent", user)); err != nil {
			return err
		}
	}
	if err := c.Load(othersStream, serverRef(c), taskCommand("", "load-others")); err != nil {
		return err
	}
	lockedOut, err := c.Exec(serverRef(c), taskCommand("", "end-restore"))
	if err == nil && lockedOut.Known() && lockedOut.Text() != "" {
		c.Note("These accounts can't log in, as this server lacks their plugin. Give each a password with ALTER USER ... IDENTIFIED WITH caching_sha2_password:\n" +
			strings.TrimSpace(lockedOut.Text()))
	}
	return err
}
