package postgres

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

// The streams of `kpkg backup`. A change of format takes a new name.
const (
	// clusterStream is the output of pg_dumpall.
	clusterStream = "cluster.v1.sql"
	// databaseStream makes the roles that a dependent's database refers to, and goes on with the output of pg_dump --create.
	databaseStream = "database.v1.sql"
)

const transferFile = "transfer.sh"

func saveData(c *sdk.Context, cfg config, data sdk.Data) error {
	in, err := serving(c, cfg)
	if err != nil {
		return err
	}
	if data.Binding == nil {
		return c.Save(clusterStream, in.serverRef(), scriptCommand(transferFile, "save_all"))
	}
	return c.Save(databaseStream, in.serverRef(), scriptCommand(transferFile, "save", roleOf(*data.Binding)))
}

func restoreData(c *sdk.Context, cfg config, data sdk.Data) error {
	if data.Binding == nil {
		in, err := installed(c, cfg)
		if err != nil {
			return err
		}
		return in.restoreCluster(data)
	}
	in, err := serving(c, cfg)
	if err != nil {
		return err
	}
	return in.restoreDatabase(data)
}

// restoreDatabase leaves the server running. The swap is a command of its own, so that a load which outlives kpkg replaces nothing.
func (in *instance) restoreDatabase(data sdk.Data) error {
	if err := in.checkLoadable(data, databaseStream); err != nil {
		return err
	}
	roles := []string{roleOf(*data.Binding)}
	if data.SavedAs != "" && data.SavedAs != data.Binding.Dependent {
		roles = append(roles, roleOf(sdk.Binding{Dependent: data.SavedAs}))
	}
	if err := in.c.Load(databaseStream, in.serverRef(), scriptCommand(transferFile, append([]string{"load"}, roles...)...)); err != nil {
		return err
	}
	return in.execScript(transferFile, "", append([]string{"swap"}, roles...)...)
}

// restoreCluster puts the dump on the data's volume while the server runs, and then goes on as the action restore does.
// kpkg starts the server again.
func (in *instance) restoreCluster(data sdk.Data) error {
	if err := in.checkLoadable(data, clusterStream); err != nil {
		return err
	}
	in.c.Warn("all databases and roles are replaced, and no client can connect while the backup is loaded")
	if err := in.c.Load(clusterStream, in.serverRef(), scriptCommand(transferFile, "receive")); err != nil {
		return err
	}
	if err := in.stop(); err != nil {
		return err
	}
	for _, job := range []*kube.Job{in.volumeJob(in.dataClaim(), "import"), in.volumeJob(in.dataClaim(), "swap")} {
		if _, err := in.c.Job(job); err != nil {
			return err
		}
	}
	return nil
}

func (in *instance) checkLoadable(data sdk.Data, stream string) error {
	major, err := majorOf(data.Version)
	switch {
	case err != nil:
		return fmt.Errorf("the backup names no version of PostgreSQL: %w", err)
	case major > in.data.Major:
		return fmt.Errorf("the backup is from PostgreSQL %d, which %d can't load: run `kpkg upgrade %s@%[1]d` first", major, in.data.Major, in.c.Name)
	case !slices.Contains(data.Streams, stream):
		return fmt.Errorf("the backup has %s, and this release of the package can load only %s: upgrade %s first", strings.Join(data.Streams, ", "), stream, in.c.Name)
	}
	return nil
}

func majorOf(version string) (int, error) {
	digits, _, _ := strings.Cut(version, ".")
	return strconv.Atoi(digits)
}
