// Package postgres is the program of the postgresql package, for every major version.
package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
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
	})
}

// store says where the rows are. It is exported, and so follows rollbacks and outlasts a removal.
type store struct {
	Major int    `json:"major"`
	Claim string `json:"claim"`
	// Image can read the files, which the next major version's can't.
	Image string `json:"image"`
	// Origin is the claim that the rows were migrated from, if they were.
	Origin string `json:"origin,omitzero"`
}

const storeExport = "data"

func currentStore(c *sdk.Context) (store, error) {
	var data store
	err := c.Exported().Get(storeExport, &data)
	return data, err
}

func (p program) install(c *sdk.Context, cfg config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	data, err := p.findStore(c)
	if err != nil {
		return err
	}
	in, err := newInstance(c, cfg, data)
	if err != nil {
		return err
	}
	in.data.Major, in.data.Image = p.major, cmp.Or(cfg.Image, p.image)
	if data.Major < p.major {
		if err := in.migrate(data); err != nil {
			return err
		}
	}
	server := in.server()
	if err := c.Apply(server, server.Port(portName, port).Service()); err != nil {
		return err
	}
	if in.data.Origin != "" {
		if err := in.open(data.Major < p.major); err != nil {
			return err
		}
	}
	c.Note(fmt.Sprintf("PostgreSQL %d is at %s:%d. The Secret %s holds the superuser's password and a url.\nFor a prompt, run\n  kubectl exec -it -n %s %s -- psql",
		p.major, in.host(), port, c.Name, c.Namespace, in.pod().Name))
	return errors.Join(
		c.Export(storeExport, in.data), c.Export("host", in.host()), c.Export("port", port))
}

// findStore returns the instance's data, or a place for new data. It refuses data that this version can't take.
func (p program) findStore(c *sdk.Context) (store, error) {
	fresh := store{Major: p.major, Claim: kube.Name(c.Name, strconv.Itoa(p.major))}
	data, err := currentStore(c)
	if errors.Is(err, sdk.ErrNotFound) {
		return fresh, warnOfStrayData(c, fresh.Claim)
	}
	if err != nil {
		return data, err
	}
	if data.Major > p.major {
		way := fmt.Sprintf("To return to the rows from before the upgrade, find the last revision of %d in `kpkg status %s` and run `kpkg rollback %[2]s REVISION`", p.major, c.Name)
		if c.From == nil {
			way = fmt.Sprintf("To take the data back, install postgresql@%d", data.Major)
		}
		return data, fmt.Errorf("the data in the claim %s is PostgreSQL %d's, which %d can't read\n%s\nFor an empty PostgreSQL %[3]d, install it under another --name",
			data.Claim, data.Major, p.major, way)
	}
	claim, err := sdk.Get[k8s.PersistentVolumeClaim](c, data.Claim)
	switch {
	case err == nil && c.From == nil:
		return data, warnOfNewerData(c, claim)
	case !errors.Is(err, sdk.ErrNotFound):
		return data, err
	case c.From != nil || data.Major != p.major:
		return data, fmt.Errorf("the claim %s, which held the data, is gone\nPut it back; or remove %s, install postgresql@%d for an empty server, and restore a backup", data.Claim, c.Name, data.Major)
	}
	c.Warn("the claim " + data.Claim + ", which held the data, is gone: the server starts empty")
	return store{Major: p.major, Claim: data.Claim}, nil
}

// warnOfStrayData names volumes that outlived the instance's record, as after `kpkg forget`.
func warnOfStrayData(c *sdk.Context, used string) error {
	claims, err := sdk.List[k8s.PersistentVolumeClaim](c, dataLabel+"="+c.Name)
	for _, claim := range claims {
		if name := claim.Metadata.Name; name != used {
			c.Warn("the claim " + name + " holds data of an earlier " + c.Name + ", and is not used: this server's data is in " + used)
		}
	}
	return err
}

// warnOfNewerData names volumes that a major upgrade made from the one in use, and then opened to clients.
// The record doesn't lead to them if that upgrade was rolled back, or was removed before it had finished.
func warnOfNewerData(c *sdk.Context, used *k8s.PersistentVolumeClaim) error {
	claims, err := sdk.List[k8s.PersistentVolumeClaim](c, dataLabel+"="+c.Name)
	for _, claim := range claims {
		if m := claim.Metadata; m.CreationTimestamp > used.Metadata.CreationTimestamp && m.Annotations[unusedAnnotation] == "" {
			c.Warn(fmt.Sprintf("the rows come from the claim %s, as they were before a major upgrade; what was written after it is only in the claim %s, which is kept and not used",
				used.Metadata.Name, m.Name))
		}
	}
	return err
}

// check logs in over TCP with the generated password.
func check(c *sdk.Context, cfg config) error {
	in, err := installed(c, cfg)
	if err != nil {
		return err
	}
	return in.exec(in.password+"\n", "login")
}
