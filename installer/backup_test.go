package installer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"filippo.io/age"

	"kpkg.dev/kpkg/backups/archive"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/backup"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/restore"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/state"
)

type planning = func(context.Context, *installer.Installer) (*plan.Plan, error)

// shelf keeps backups in memory, by address.
type shelf struct {
	t     *testing.T
	key   archive.Key
	files map[string][]byte
}

func newShelf(t *testing.T) *shelf {
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	s := &shelf{t: t, files: map[string][]byte{}}
	must(t, s.key.AddIdentities([]byte(identity.String())))
	return s
}

func (s *shelf) write(_ context.Context, fill func(*archive.Writer) error) (string, error) {
	var file bytes.Buffer
	begun, err := archive.Begin(s.key)
	must(s.t, err)
	if err := begun.Write(&file, fill); err != nil {
		return "", err
	}
	address := fmt.Sprint("backup-", len(s.files))
	s.files[address] = file.Bytes()
	return address, nil
}

func (s *shelf) restore(address string, amend func(*restore.Request)) planning {
	return func(ctx context.Context, in *installer.Installer) (*plan.Plan, error) {
		from, err := archive.Open(bytes.NewReader(s.files[address]), int64(len(s.files[address])), s.key)
		must(s.t, err)
		contents, err := backup.ReadContents(from)
		must(s.t, err)
		request := restore.Request{Archive: from, Contents: contents, Address: address, SaveUndo: s.write}
		if amend != nil {
			amend(&request)
		}
		return in.Restore(ctx, installertest.Place, request)
	}
}

// undo is `history undo`.
func (s *shelf) undo(ctx context.Context, in *installer.Installer) (*plan.Plan, error) {
	p, err := in.Undo(ctx, installertest.Place, "")
	if way, ok := errors.AsType[*restore.Way](err); ok {
		return s.restore(way.Copy, way.Apply)(ctx, in)
	}
	return p, err
}

// backedUp returns a site with shop 1.0.0, and a shelf with backup-0 of it.
func backedUp(t *testing.T, names ...string) (*shopSite, *shelf) {
	s, backups := newShopSite(t), newShelf(t)
	s.install("shop@1.0.0")
	s.Cluster.Data = []byte("early rows")
	_, err := s.installer().Backup(t.Context(), installertest.Place, installer.BackupRequest{Names: names}, backups.write)
	must(t, err)
	return s, backups
}

// forbidLoadsUnderPods fails the test if data is loaded while shop runs.
func (s *shopSite) forbidLoadsUnderPods() {
	s.onWrite = func(w installertest.Write) {
		if slices.Contains(w.Command, "restore") && s.has(shopDeployment) {
			s.t.Error("data was loaded under running pods")
		}
	}
}

// hasRestored reports whether a restore of shop has committed.
func (s *shopSite) hasRestored() bool {
	shop, err := s.installer().Store().Read(s.t.Context(), keyOf("shop"))
	must(s.t, err)
	return slices.ContainsFunc(shop.Record.History, func(e state.Event) bool { return e.Operation == state.OpRestore && e.Outcome == state.OutcomeDone })
}

func TestRestoreOnAnEmptyClusterSurvivesAKillAtAnyWrite(t *testing.T) {
	for _, names := range [][]string{{"shop"}, nil} {
		original, backups := backedUp(t, names...)
		for writes, killed := 0, true; killed; writes += killStride() {
			s := newShopSite(t)
			s.forbidLoadsUnderPods()
			killed, _ = s.run(writes, backups.restore("backup-0", nil))
			if !s.hasRestored() {
				s.mustRun(backups.restore("backup-0", nil))
			}
			if s.snapshot() != original.snapshot() || s.password("binding.shop") != original.password("binding.shop") {
				t.Fatalf("%v, after %d writes: got %s, want %s", names, writes, s.snapshot(), original.snapshot())
			}
			if changes := s.planInstall("shop@1.0.0").Changes; len(changes) > 0 || slices.Contains(s.commands, "migrate") {
				t.Fatalf("%v, after %d writes: %d changes are left, after the commands %q", names, writes, len(changes), s.commands)
			}
		}
	}
}

// movedOn is [backedUp], after which shop has got a new version, a new key and more rows.
func movedOn(t *testing.T, names ...string) (s *shopSite, backups *shelf, saved string) {
	s, backups = backedUp(t, names...)
	saved = s.snapshot()
	s.install("shop@1.1.0")
	s.mustRun(rotation("shop", "", "key"))
	s.Cluster.Data, s.commands = []byte("later rows"), nil
	s.forbidLoadsUnderPods()
	return s, backups, saved
}

func TestRestoreOverLiveDataResumesOrIsUndoneAtAnyWrite(t *testing.T) {
	for _, names := range [][]string{{"shop"}, nil} {
		for writes, killed := 0, true; killed; writes += killStride() {
			for _, resumes := range []bool{true, false} {
				s, backups, saved := movedOn(t, names...)
				live, before := s.snapshot(), len(s.record(keyOf("shop")).Events())+len(s.record(keyOf("db")).Events())
				killed, _ = s.run(writes, backups.restore("backup-0", nil))
				begun := len(s.record(keyOf("shop")).Events())+len(s.record(keyOf("db")).Events()) > before
				if resumes && !s.hasRestored() {
					s.mustRun(backups.restore("backup-0", nil))
				}
				if resumes && s.snapshot() != saved {
					t.Fatalf("%v, resumed after %d writes: got %s, want %s", names, writes, s.snapshot(), saved)
				}
				if resumes || begun {
					s.mustRun(backups.undo)
				}
				if s.snapshot() != live || !s.has(shopDeployment) || slices.Contains(s.commands, "migrate") {
					t.Fatalf("%v, undone after %d writes: got %s, want %s, after the commands %q", names, writes, s.snapshot(), live, s.commands)
				}
			}
		}
	}
}

func TestAMigrationFromAfterTheBackupRunsAgain(t *testing.T) {
	s, backups, _ := movedOn(t, "shop")
	s.mustRun(backups.restore("backup-0", nil))
	if work := s.planInstall("shop@1.1.0").Changes[0].Work; !slices.Contains(work, "run the step migrate-1.1.0") {
		t.Errorf("the upgrade's work is %q", work)
	}
}

func TestRestoreReplacesNothingThatItCannotSave(t *testing.T) {
	withoutCopy := func(r *restore.Request) { r.SaveUndo = nil }
	s, backups, saved := movedOn(t, "shop")
	live := s.snapshot()
	s.Cluster.Fails = func(command []string) bool { return command[0] == "backup" }
	_, err := s.run(-1, backups.restore("backup-0", nil))
	wantError(t, err, "can't be saved first", "--no-undo", "was undone")
	if s.snapshot() != live || !s.has(shopDeployment) {
		t.Errorf("got %s, want %s, and running", s.snapshot(), live)
	}

	must(t, s.planRemove("shop", false).execute())
	_, err = s.run(-1, backups.restore("backup-0", nil))
	wantError(t, err, "data of shop", "--no-undo")
	s.mustRun(backups.restore("backup-0", withoutCopy))
	if s.snapshot() != saved {
		t.Errorf("got %s, want %s", s.snapshot(), saved)
	}
	_, err = s.run(-1, backups.undo)
	wantError(t, err, "made no copy")
}

func TestOnlyAWholeBackupIsNoted(t *testing.T) {
	s, backups := backedUp(t, "shop")
	first := s.record(keyOf("shop")).LastBackup
	if first.To != "backup-0" || s.record(keyOf("db")).LastBackup.To != "" {
		t.Errorf("shop has %+v, and db %+v", first, s.record(keyOf("db")).LastBackup)
	}
	s.Cluster.Fails = func([]string) bool { return true }
	_, err := s.installer().Backup(t.Context(), installertest.Place, installer.BackupRequest{Names: []string{"shop"}}, backups.write)
	wantError(t, err, "it fails")
	if len(backups.files) != 1 || !reflect.DeepEqual(s.record(keyOf("shop")).LastBackup, first) {
		t.Error("a backup that failed counts")
	}
}

func TestAnotherRestoreReplacesNothingThatThePendingOneHasNotSaved(t *testing.T) {
	s, backups, _ := movedOn(t)
	s.options.KeepFailed = true
	s.Cluster.Fails = func(command []string) bool { return command[0] == "restore" }
	_, err := s.run(-1, backups.restore("backup-0", func(r *restore.Request) { r.Names = []string{"shop"} }))
	wantError(t, err, "unfinished")
	_, err = s.run(-1, backups.restore("backup-0", nil))
	wantError(t, err, "another restore")
}

func TestAProviderThatIsRestoredAloneKeepsItsDependentsData(t *testing.T) {
	_, backups := backedUp(t, "db")
	s := newShopSite(t)
	s.mustRun(backups.restore("backup-0", nil))
	if binding := s.record(keyOf("db")).Binding("shop"); binding == nil || !binding.Released {
		t.Errorf("the binding is %+v", binding)
	}
}

func TestUndoLeavesAProviderThatTheRestoreNeverTouched(t *testing.T) {
	s, backups := backedUp(t, "shop")
	later := metadata("shop", "1.2.0")
	later.Requires = map[string]string{"db": "*", "search": "*"}
	s.Catalog.Add(later, scripted(shopCode))
	s.Catalog.Add(metadata("search", "1.0.0"), scripted(func(p *script) { p.apply(configMap("search", "x")) }))
	s.install("shop@1.2.0")
	s.mustRun(backups.restore("backup-0", nil))
	s.mustRun(backups.undo)
	if s.value("shop") != "1.2.0" || s.record(keyOf("search")).LastRevision != 1 {
		t.Errorf("shop is at %s, and search has the history %+v", s.value("shop"), s.record(keyOf("search")).History)
	}
}

func TestUndoRemovesWhatTheRestoreAdded(t *testing.T) {
	s, backups := newShopSite(t), newShelf(t)
	s.Catalog.Add(metadata("blog", "1.0.0"), scripted(func(p *script) { p.apply(configMap("blog", "x")) }))
	s.install("shop@1.0.0", "blog")
	_, err := s.installer().Backup(t.Context(), installertest.Place, installer.BackupRequest{}, backups.write)
	must(t, err)
	must(t, s.planRemove("blog", true).execute())
	s.Cluster.Data = []byte("later rows")
	s.options.KeepFailed = true
	for _, fails := range []string{"restore", "nothing"} {
		s.Cluster.Fails = func(command []string) bool { return command[0] == fails }
		if _, err := s.run(-1, backups.restore("backup-0", nil)); (err != nil) != (fails == "restore") {
			t.Fatalf("when %s fails: %v", fails, err)
		}
		s.Cluster.Fails = nil
		s.mustRun(backups.undo)
		if s.record(keyOf("blog")).Installed || s.record(keyOf("blog")).Pending != nil || string(s.Cluster.Data) != "later rows" {
			t.Errorf("when %s fails: blog has %+v, and the data is %q", fails, s.record(keyOf("blog")).Summary(), s.Cluster.Data)
		}
	}
}
