package identity

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/state"
)

// at makes a site of a checkout's name, a path and a repository. That is empty outside Git, and ends in "!" if it has no remote.
func at(checkout, path, repository string) Site {
	repository, remoteless := strings.CutSuffix(repository, "!")
	location := state.Location{Path: path, Checkout: checkout, Repository: repository, HasRemote: repository != "" && !remoteless}
	return Site{Location: location, workTree: "/nowhere", legacyID: "legacy-" + checkout}
}

func keys(text string) []state.Key {
	var keys []state.Key
	for _, word := range strings.Fields(text) {
		namespace, name, _ := strings.Cut(word, "/")
		keys = append(keys, state.Key{Namespace: namespace, Name: name})
	}
	return keys
}

func keptBy(syncer state.Syncer, instances string) []state.Summary {
	var summaries []state.Summary
	for _, key := range keys(instances) {
		summaries = append(summaries, state.Summary{Name: key.Name, Namespace: key.Namespace, Cluster: key.ClusterScoped(), Reason: state.ReasonUser, Sync: syncer})
	}
	return summaries
}

func TestWhichFileIsIt(t *testing.T) {
	const none, change, keep, moved = reconcile.ClaimNone, reconcile.ClaimChange, reconcile.ClaimKeep, reconcile.ClaimMoved
	fetched := at(fetchedMark+"1", "a/packages.yaml", "repo")
	located := func(s Site) state.Syncer { return state.Syncer{ID: "id", File: "packages.yaml", Location: s.Location} }
	var (
		origin, clone = at("1", "a/packages.yaml", "repo"), at("2", "a/packages.yaml", "repo")
		inGit         = located(origin)
		unpushed      = located(at("1", "a/packages.yaml", "local!"))
		outside       = located(at("1", "/nowhere/a/packages.yaml", ""))
		named         = state.Syncer{ID: "shop", Location: origin.Location}
		legacy        = state.Syncer{ID: origin.legacyID, File: "packages.yaml"}
		legacyNamed   = state.Syncer{ID: "shop"}
		elsewhere     = at("2", "/nowhere/c/packages.yaml", "")
	)
	for _, c := range []struct {
		why    string
		keeper state.Syncer
		file   Claimant
		lists  string
		want   reconcile.Claim
	}{
		{"an entry is dropped", inGit, Claimant{Site: origin, LockID: "id"}, "web/blog", keep},
		{"every entry is replaced", inGit, Claimant{Site: origin, LockID: "id"}, "web/new", keep},
		{"the lock is deleted", inGit, Claimant{Site: origin}, "web/new", keep},
		{"it gains a name", inGit, Claimant{Site: clone, LockID: "id", Name: "shop"}, "web/blog", keep},
		{"it gets another name", named, Claimant{Site: origin, Name: "other"}, "web/blog", none},
		{"a clone", inGit, Claimant{Site: clone, LockID: "id"}, "web/blog", keep},
		{"a clone with no lock", inGit, Claimant{Site: clone}, "web/blog", keep},
		{"a clone that has made its own lock", inGit, Claimant{Site: clone, LockID: clone.NewID()}, "web/blog", keep},
		{"a clone that lists nothing", inGit, Claimant{Site: clone, LockID: "id"}, "", keep},
		{"a clone of what was pushed later", unpushed, Claimant{Site: clone, LockID: "id"}, "web/blog", keep},
		{"a clone that lists only others", inGit, Claimant{Site: clone, LockID: "id"}, "prod/blog kpkg-system/traefik", change},
		{"a clone that lists only another cluster-scoped instance", inGit, Claimant{Site: clone, LockID: "id"}, "kpkg-system/cert-manager", change},
		{"a source with the lock", inGit, Claimant{Site: fetched, LockID: "id"}, "web/blog", keep},
		{"a source with no lock", inGit, Claimant{Site: fetched}, "web/blog", change},
		{"a source that lists nothing", inGit, Claimant{Site: fetched, LockID: "id"}, "", change},
		{"the same source, emptied", located(fetched), Claimant{Site: fetched}, "", keep},
		{"the same source, with a new lock", located(fetched), Claimant{Site: fetched, LockID: "other"}, "web/blog", keep},
		{"a branch with its own lock", inGit, Claimant{Site: origin, LockID: "other"}, "web/blog", change},
		{"a copied folder", inGit, Claimant{Site: at("2", "c/packages.yaml", "repo"), LockID: "id"}, "web/blog", none},
		{"a copied name", named, Claimant{Site: at("2", "c/packages.yaml", "repo"), Name: "shop"}, "web/blog", none},
		{"a copied repository", unpushed, Claimant{Site: at("2", "a/packages.yaml", "copy!"), LockID: "id"}, "web/blog", change},
		{"another repository", inGit, Claimant{Site: at("2", "a/packages.yaml", "other")}, "web/blog", none},
		{"another repository in the same folder", inGit, Claimant{Site: at("1", "a/packages.yaml", "other")}, "web/blog", none},
		{"another project in the same folder", outside, Claimant{Site: at("1", "/nowhere/a/packages.yaml", ""), LockID: "other"}, "web/blog", none},
		{"an archive of the repository", inGit, Claimant{Site: at("2", "/nowhere/a/packages.yaml", ""), LockID: "id"}, "web/blog", change},
		{"a copy out of the repository", inGit, Claimant{Site: elsewhere, LockID: "id"}, "web/blog", none},
		{"one path in two containers", outside, Claimant{Site: at("2", "/nowhere/a/packages.yaml", ""), LockID: "id"}, "web/blog", keep},
		{"the same with no lock", outside, Claimant{Site: at("2", "/nowhere/a/packages.yaml", "")}, "web/blog", change},
		{"a second file with no lock", outside, Claimant{Site: elsewhere}, "web/blog", none},
		{"a move, unsaid", outside, Claimant{Site: elsewhere, LockID: "id"}, "web/blog", change},
		{"a move, said", inGit, Claimant{Site: elsewhere, MovedFrom: "a/packages.yaml"}, "web/blog", moved},
		{"a move of an unrelated file", inGit, Claimant{Site: elsewhere, MovedFrom: "a/packages.yaml"}, "web/new", none},
		{"old records, in place", legacy, Claimant{Site: origin}, "web/new", keep},
		{"old records, a clone", legacy, Claimant{Site: clone, LockID: legacy.ID}, "web/blog", keep},
		{"old records, a clone with no lock", legacy, Claimant{Site: clone}, "web/blog web/shop kpkg-system/traefik", keep},
		{"old records, a second file", legacy, Claimant{Site: elsewhere}, "web/blog", change},
		{"old records, a copy", legacy, Claimant{Site: elsewhere, LockID: legacy.ID}, "web/blog", change},
		{"old records, a copy for other namespaces", legacy, Claimant{Site: clone, LockID: legacy.ID}, "prod/blog", change},
		{"old records, an old export", legacy, Claimant{Site: clone, Name: legacy.ID}, "web/blog web/shop kpkg-system/traefik", none},
		{"old records, a name in place", legacyNamed, Claimant{Site: elsewhere, Name: "shop", LockID: elsewhere.legacyID}, "web/blog", keep},
		{"old records, a copied name", legacyNamed, Claimant{Site: elsewhere, Name: "shop", LockID: elsewhere.NewID()}, "web/blog", change},
	} {
		c.file.Listed = keys(c.lists)
		o := c.file.Resolve(keptBy(c.keeper, "web/shop web/blog kpkg-system/traefik"))
		if got := o.Claims[c.keeper]; got != c.want {
			t.Errorf("%s: the claim is %d, want %d", c.why, got, c.want)
		}
		if removes := len(o.Unlisted) > 0; removes && c.want < keep {
			t.Errorf("%s: it may remove %v", c.why, o.Unlisted)
		}
	}
}

func TestCloneLeavesRecordsAsTheyAre(t *testing.T) {
	recorded := state.Syncer{ID: "id", File: "packages.yaml", Location: at("1", "packages.yaml", "repo").Location}
	clone := Claimant{Site: at("2", "packages.yaml", "repo"), Listed: keys("web/blog")}
	o := clone.Resolve(keptBy(recorded, "web/shop web/blog"))
	if o.Syncer != recorded || o.LockID != "id" || !slices.Equal(o.Unlisted, keys("web/shop")) || len(o.Notices) > 0 {
		t.Errorf("got %+v", o)
	}
}

func TestNamespacesAndOverlaysLeaveEachOtherAlone(t *testing.T) {
	here := at("1", "packages.yaml", "repo")
	with := func(namespace, overlay string) state.Syncer {
		return state.Syncer{ID: "id", File: "packages.yaml", Location: here.Location, Namespace: namespace, Overlay: overlay}
	}
	present := slices.Concat(
		keptBy(with("staging", ""), "staging/shop"), keptBy(with("prod", ""), "prod/shop"),
		keptBy(with("", "staging.yaml"), "tools/debug"), keptBy(with("", "prod.yaml"), "tools/backup"))
	o := Claimant{Site: here, LockID: "id", Namespace: "prod", NamesNamespace: true, Overlays: []string{"prod.yaml"}}.Resolve(present)
	if want := keys("prod/shop tools/backup"); !slices.Equal(o.Unlisted, want) || len(o.Notices) != 2 {
		t.Errorf("it may remove %v, and says %q; want %v, and a notice for each of the others", o.Unlisted, o.Notices, want)
	}
}

func TestASourceReplacesTheLocationOfACloneButNotOfAnotherSource(t *testing.T) {
	fetched := Claimant{Site: at(fetchedMark+"1", "packages.yaml", "repo"), LockID: "id", Listed: keys("web/blog")}
	for checkout, want := range map[string]string{"clone": fetchedMark + "1", fetchedMark + "2": fetchedMark + "2"} {
		recorded := state.Syncer{ID: "id", File: "packages.yaml", Location: at(checkout, "packages.yaml", "repo").Location}
		if got := fetched.Resolve(keptBy(recorded, "web/blog")).Syncer.Location.Checkout; got != want {
			t.Errorf("after %s the checkout is %s, want %s", checkout, got, want)
		}
	}
}

func TestOldRecordsGiveNothingToACopyInTheRepository(t *testing.T) {
	file := Claimant{Site: at("2", "c/packages.yaml", "repo"), LockID: "id", Listed: keys("web/blog")}
	file.Site.workTree = t.TempDir()
	file.LockIDOf = func(path string) string {
		return string(expect.Must(os.ReadFile(filepath.Join(filepath.Dir(path), "packages.lock"))))
	}
	present := keptBy(state.Syncer{ID: "id", File: "packages.yaml"}, "web/shop web/blog")
	for _, c := range []struct {
		folder, id string
		removes    int
	}{{"c", "id", 1}, {"b", "other", 1}, {"a", "id", 0}} {
		folder := fstest.MapFS{"packages.yaml": {}, "packages.lock": {Data: []byte(c.id)}}
		if err := os.CopyFS(filepath.Join(file.Site.workTree, c.folder), folder); err != nil {
			t.Fatal(err)
		}
		if unlisted := file.Resolve(present).Unlisted; len(unlisted) != c.removes {
			t.Errorf("once %s has a lock with the ID %s, it may remove %v; want %d", c.folder, c.id, unlisted, c.removes)
		}
	}
}
