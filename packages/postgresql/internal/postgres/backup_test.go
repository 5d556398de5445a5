package postgres

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

// withDependent returns a server of that major version, to which my-shop is bound, and a log of its later commands and Jobs.
func withDependent(t *testing.T, major int) (*sdktest.Instance, *[]string) {
	in := testInstance(t, &major)
	in.Version = fmt.Sprint(major, ".1")
	must(t, in.Install(nil))
	must(t, in.Bind("my-shop", nil))
	var log []string
	in.Exec = func(_ sdk.Ref, command sdk.Command) sdktest.Output {
		log = append(log, strings.TrimSpace(strings.Join(command.Args[2:], " ")+" "+command.Stdin))
		return sdktest.Output{Text: "DUMP"}
	}
	in.Job = func(job k8s.Job) sdktest.Output {
		log = append(log, fmt.Sprintf("%s with %d servers", job.Metadata.Name, *sdktest.Get[k8s.StatefulSet](in, "app").Spec.Replicas))
		return sdktest.Output{}
	}
	return in, &log
}

func TestOnlyAWholeRestoreStopsTheServer(t *testing.T) {
	for dependent, want := range map[string][]string{
		"my-shop": {"load kpkg_my_shop DUMP", "swap kpkg_my_shop"},
		"":        {"receive DUMP", "app-import with 0 servers", "app-swap with 0 servers"},
	} {
		older, _ := withDependent(t, 16)
		backup, err := older.Backup(dependent)
		must(t, err)
		newer, log := withDependent(t, 17)
		must(t, newer.Restore(backup))
		if !slices.Equal(*log, want) {
			t.Errorf("restoring %q ran %q, want %q", dependent, *log, want)
		}
		if slices.Contains(newer.Objects(), "PersistentVolumeClaim/app-backups") {
			t.Errorf("restoring %q made the backups' claim", dependent)
		}
	}
}

func TestABackupThatCannotLoadIsRefusedBeforeAnythingRuns(t *testing.T) {
	for want, backup := range map[string]sdktest.Backup{
		"run `kpkg upgrade app@17` first": {Version: "17.1", Streams: []sdktest.Stream{{Name: clusterStream}}},
		"which 16 can't load":             {Version: "17.1", Dependent: "my-shop", Streams: []sdktest.Stream{{Name: databaseStream}}},
		"can load only cluster.v1.sql":    {Version: "16.1", Streams: []sdktest.Stream{{Name: "cluster.v2.sql"}}},
	} {
		in, log := withDependent(t, 16)
		err := in.Restore(backup)
		if err == nil || !strings.Contains(err.Error(), want) || len(*log) > 0 {
			t.Errorf("got %v after %q, want %q", err, *log, want)
		}
	}
}

func TestAFailedLoadIsNotSwappedIn(t *testing.T) {
	in, _ := withDependent(t, 17)
	backup, err := in.Backup("my-shop")
	must(t, err)
	var tasks []string
	in.Exec = func(_ sdk.Ref, command sdk.Command) sdktest.Output {
		tasks = append(tasks, command.Args[2])
		return sdktest.Output{Code: 1}
	}
	if err := in.Restore(backup); err == nil || !slices.Equal(tasks, []string{"load"}) {
		t.Errorf("got %v after %q", err, tasks)
	}
}

func TestListingBackupsAppliesNothing(t *testing.T) {
	in, log := withDependent(t, 17)
	must(t, in.Action("list-backups"))
	if len(*log) > 0 {
		t.Errorf("with no claim for backups, it ran %q", *log)
	}
	must(t, in.Action("backup"))
	must(t, in.Action("list-backups"))
	for _, effect := range in.Last.Effects {
		if effect.Changes() {
			t.Errorf("it asked for %+v", effect)
		}
	}
	if want := []string{"app-backup with 1 servers", "app-list with 1 servers"}; !slices.Equal(*log, want) {
		t.Errorf("ran %q, want %q", *log, want)
	}
}
