// Package mysql is the program of the mysql package, for every release series.
package mysql

import (
	"errors"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/sdk"
)

// Series is a line of MySQL releases that read each other's files. The values sort as text.
type Series string

// The series that have a package.
const (
	Series80 Series = "8.0"
	Series84 Series = "8.4"
)

var officialImages = map[Series]string{
	Series80: "docker.io/library/mysql:8.0.33",
	Series84: "docker.io/library/mysql:8.4.2",
}

// seriesOf cuts a package's version, such as 8.0.33, down to its series.
func seriesOf(version string) Series {
	major, rest, _ := strings.Cut(version, ".")
	minor, _, _ := strings.Cut(rest, ".")
	return Series(major + "." + minor)
}

// Main serves one run of the package for a series.
func Main(series Series) { sdk.Main(lifecycle(series)) }

func lifecycle(series Series) sdk.Package[config] {
	images := []string{officialImages[series]}
	if series == Series84 {
		images = append(images, officialImages[Series80]) // for the upgrade's backup
	}
	return sdk.Package[config]{
		Images: images, Install: install, Undo: undo, Check: check, Bind: bind, Unbind: unbind,
		Backup: backup, Restore: restore, Rotate: rotate,
		Actions: []sdk.Action[config]{{
			Name: "delete-old-data", Summary: "Delete the copies of the data that upgrades and rollbacks have kept", Run: deleteOldData,
		}},
	}
}

func install(c *sdk.Context, cfg config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	in, err := newInstance(c, cfg)
	if err != nil {
		return err
	}
	upgrades := c.From != nil && seriesOf(c.From.Version) < in.series
	if err := in.acceptData(upgrades); err != nil {
		return err
	}
	if upgrades {
		if err := in.upgrade(); err != nil {
			return err
		}
	}
	server := in.server()
	if err := c.Apply(server, server.Port(portName, port).Service().AppProtocol("tcp")); err != nil {
		return err
	}
	if in.data.createdBy < in.series {
		// Every revision on upgraded data names the step, so that a rollback which crosses the upgrade undoes it.
		if err := c.Step(openStep, func() error { return runTask(c, "", "open") }); err != nil {
			return err
		}
	}
	c.Note(fmt.Sprintf("MySQL %s is at %s:%d. The Secret %s holds root's password and a url.\nFor a prompt, run\n  kpkg exec %[4]s -n %[5]s -it -- mysql -u root",
		in.series, host(c), port, c.Name, c.Namespace))
	return errors.Join(c.Export("host", host(c)), c.Export("port", port))
}

// check logs in over TCP with the generated password, and wants a login without it refused.
func check(c *sdk.Context, _ config) error {
	password, err := c.Secret(rootSecret)
	if err != nil {
		return err
	}
	return runTask(c, password+"\n", "check")
}
