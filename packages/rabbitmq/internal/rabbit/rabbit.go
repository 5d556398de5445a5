// Package rabbit is the program of the rabbitmq package, for every release series.
package rabbit

import (
	"errors"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/sdk"
)

// Series is a release series of RabbitMQ. A node can't read the files of a later one.
type Series struct {
	name, image string
	// previous is the series that this one upgrades from, if any.
	previous *Series
}

// The series that have a package.
var (
	Series313 = Series{name: "3.13", image: "docker.io/library/rabbitmq:3.13.7"}
	Series42  = Series{name: "4.2", image: "docker.io/library/rabbitmq:4.2.5", previous: &Series313}
)

// Main serves one run of the package for a series.
func Main(s Series) { sdk.Main(s.lifecycle()) }

func (s Series) lifecycle() sdk.Package[config] {
	images := []string{s.image}
	if s.previous != nil {
		images = append(images, s.previous.image)
	}
	return sdk.Package[config]{
		Images: images, Install: s.install, Undo: s.undo, Check: check,
		Bind: bind, Unbind: unbind, Backup: backup, Restore: s.restore, Rotate: rotate,
	}
}

// seriesOf cuts a version such as 4.2.5 down to 4.2.
func seriesOf(version string) string {
	major, rest, _ := strings.Cut(version, ".")
	minor, _, _ := strings.Cut(rest, ".")
	return major + "." + minor
}

func (s Series) install(c *sdk.Context, cfg config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	password, err := c.Secret(adminSecret)
	if err != nil {
		return err
	}
	data, err := s.findData(c)
	if err != nil {
		return err
	}
	n := node{c: c, series: s, cfg: cfg, data: data, password: password}
	if data.series != s.name {
		if n.data, err = n.upgrade(); err != nil {
			return err
		}
	}
	if n.data.upgradedFrom != "" {
		if err := s.barRollback(c); err != nil {
			return err
		}
	}
	server := n.server()
	c.Note(fmt.Sprintf("RabbitMQ %s is at %s:%d. The Secret %s holds the administrator's password and a url.\nTo see its vhosts, run\n  kpkg exec %[4]s -n %[5]s -- rabbitmqctl list_vhosts",
		s.name, host(c), amqpPort, c.Name, c.Namespace))
	return errors.Join(c.Apply(server, n.service(server)), c.Export("host", host(c)), c.Export("port", amqpPort))
}

// check logs in over TCP with the generated password.
func check(c *sdk.Context, _ config) error {
	password, err := c.Secret(adminSecret)
	if err != nil {
		return err
	}
	return run(c, password+"\n", "check")
}
