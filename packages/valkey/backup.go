package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
)

// The streams of `kpkg backup`. A change of format takes a new name.
const (
	// databaseStream has a line with the server's version, and then the commands that make one database's keys.
	databaseStream = "database.v1.resp"
	// snapshotStream has the same line, and then an RDB file.
	snapshotStream = "snapshot.v1.rdb"
	// usersStream is an ACL file without the default user.
	usersStream = "users.v1.acl"
)

func backup(c *sdk.Context, _ config, data sdk.Data) error {
	if b := data.Binding; b != nil {
		return c.Save(databaseStream, serverRef(c), task(transferScript, "save", strconv.Itoa(databaseOf(*b))))
	}
	if err := c.Save(snapshotStream, serverRef(c), task(transferScript, "save_all")); err != nil {
		return err
	}
	return c.Save(usersStream, serverRef(c), task(transferScript, "save_users"))
}

func restore(c *sdk.Context, cfg config, data sdk.Data) error {
	b := data.Binding
	if b == nil {
		return restoreAll(c, cfg, data)
	}
	if err := checkStreams(c, data, databaseStream); err != nil {
		return err
	}
	return c.Load(databaseStream, serverRef(c), task(transferScript, "load", userOf(*b), strconv.Itoa(databaseOf(*b))))
}

// restoreAll puts the backup beside the data, stops the server, and swaps the two. kpkg starts the server again.
func restoreAll(c *sdk.Context, cfg config, data sdk.Data) error {
	if err := checkStreams(c, data, snapshotStream, usersStream); err != nil {
		return err
	}
	server, _, err := newServer(c, cfg)
	if err != nil {
		return err
	}
	c.Warn("all keys and users are replaced, and the server restarts")
	if err := c.Load(snapshotStream, server, task(transferScript, "receive")); err != nil {
		return err
	}
	if err := c.Load(usersStream, server, task(transferScript, "receive_users")); err != nil {
		return err
	}
	if err := c.Apply(server.Replicas(0)); err != nil {
		return err
	}
	if err := c.WaitGone(sdk.Ref{APIVersion: "v1", Kind: "Pod", Name: c.Name + "-0"}); err != nil {
		return err
	}
	_, err = c.Job(server.Job(task(transferScript, "swap").Args...))
	return err
}

// checkStreams leaves it to the scripts to compare versions, as the setting image may give the server another than the package's.
func checkStreams(c *sdk.Context, data sdk.Data, known ...string) error {
	if slices.Equal(data.Streams, known) {
		return nil
	}
	return fmt.Errorf("the backup has %s, and this release of the package can load only %s: upgrade %s first",
		strings.Join(data.Streams, ", "), strings.Join(known, ", "), c.Name)
}
