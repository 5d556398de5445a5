package safekeeping

import (
	"cmp"
	"context"
	"os"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/schedule"
	"kpkg.dev/kpkg/registry"
)

// scheduleVariable names the CronJob in a scheduled run. Only such a run, whose rights end
// at its namespace, takes code from that namespace's Secrets, where no signature vouches for it.
const scheduleVariable = "KPKG_BACKUP_SCHEDULE"

// withCopies returns the installer to back up with.
func withCopies(ctx context.Context, a *cli.App, t *cli.Target) *installer.Installer {
	cronJob := os.Getenv(scheduleVariable)
	if cronJob == "" {
		return t.Installer
	}
	config := t.Installer.Config()
	config.Catalog = copiesFirst{config.Catalog, a.Registry(), config.Cluster, t.Place.Namespace, cronJob}
	return installer.New(ctx, config)
}

// copiesFirst is a catalog that prefers a schedule's copies, so that a backup needs no registry.
type copiesFirst struct {
	installer.Catalog
	registry           *registry.Client
	cluster            cluster.Reader
	namespace, cronJob string
}

func (c copiesFirst) Reopen(ctx context.Context, origin registry.Origin, name, version, digest string) (*registry.Package, error) {
	copied, unreadable := schedule.ReadCopy(ctx, c.cluster, c.namespace, c.cronJob, origin, digest)
	if copied == nil {
		pkg, err := c.Catalog.Reopen(ctx, origin, name, version, digest)
		if err != nil {
			return nil, cmp.Or(unreadable, err)
		}
		return pkg, nil
	}
	pkg, err := c.registry.AddArchive(ctx, copied.Archive, origin)
	if err != nil {
		return nil, err
	}
	pkg.ImageMap = copied.ImageMap
	return pkg, nil
}
