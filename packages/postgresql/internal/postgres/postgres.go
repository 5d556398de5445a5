// Package postgres is the program of the postgresql package, for every major version.
package postgres

import (
	"cmp"
	"errors"
	"fmt"

	"kpkg.dev/kpkg/sdk"
)

// program is the package for one major version.
type program struct {
	major int
	image string
}

// Main serves one run of the package for a major version, whose official image is given.
func Main(major int, image string) {
	p := program{major, image}
	sdk.Main(sdk.Package[config]{
		Images: []string{image}, Install: p.install, Undo: undo, Check: check, Actions: actions, Bind: bind, Unbind: unbind,
		Backup: saveData, Restore: restoreData, Rotate: rotate,
	})
}

func (p program) install(c *sdk.Context, cfg config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	claims, err := listDataClaims(c)
	if err != nil {
		return err
	}
	data, err := p.findStore(c, claims)
	if err != nil {
		return err
	}
	in, err := newInstance(c, cfg, data)
	if err != nil {
		return err
	}
	in.data.Major, in.data.Image = p.major, cmp.Or(cfg.Image, p.image)
	migrates := data.Major < p.major
	if err := in.guardChangeOfOwner(migrates, data.Major); err != nil {
		return err
	}
	if migrates {
		if err := in.migrate(data, claims); err != nil {
			return err
		}
	}
	server := in.server()
	if err := c.Apply(server, server.Port(portName, port).Service().AppProtocol("tcp")); err != nil {
		return err
	}
	recorded, err := currentStore(c)
	switch {
	case errors.Is(err, sdk.ErrNotFound):
		err = in.takeBackBackups(claims)
	case err == nil && !migrates:
		err = errors.Join(in.markLatest(claims, false), in.retainBackups())
	}
	if err != nil {
		return err
	}
	if in.data.Origin != "" {
		if err := in.open(c.From != nil && recorded.Major == p.major); err != nil {
			return err
		}
	}
	c.Note(fmt.Sprintf("PostgreSQL %d is at %s:%d. The Secret %s holds the superuser's password and a url.\nFor a prompt, run\n  kpkg exec %[4]s -n %[5]s -it -- psql",
		p.major, in.host(), port, c.Name, c.Namespace))
	return errors.Join(
		c.Export(storeExport, in.data), c.Export("host", in.host()), c.Export("port", port))
}

// check logs in over TCP with the generated password.
func check(c *sdk.Context, cfg config) error {
	in, err := installed(c, cfg)
	if err != nil {
		return err
	}
	return in.exec(in.password+"\n", "login")
}
