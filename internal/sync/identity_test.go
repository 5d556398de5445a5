package sync

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/state"
)

// at makes a site of a checkout's name, a path and a repository. That is empty outside Git, and ends in "!" if it has no remote.
func at(checkout, path, repository string) site {
	repository, remoteless := strings.CutSuffix(repository, "!")
	location := state.Location{Path: path, Checkout: checkout, Repository: repository, HasRemote: repository != "" && !remoteless}
	return site{Location: location, workTree: "/nowhere", legacyID: "legacy-" + checkout}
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
	located := func(s site) state.Syncer { return state.Syncer{ID: "id", File: "packages.yaml", Location: s.Location} }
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
		file   claimant
		lists  string
		want   reconcile.Claim
	}{
		{"an entry is dropped", inGit, claimant{site: origin, lockID: "id"}, "web/blog", keep},
		{"every entry is replaced", inGit, claimant{site: origin, lockID: "id"}, "web/new", keep},
		{"the lock is deleted", inGit, claimant{site: origin}, "web/new", keep},
		{"it gains a name", inGit, claimant{site: clone, lockID: "id", name: "shop"}, "web/blog", keep},
		{"it gets another name", named, claimant{site: origin, name: "other"}, "web/blog", none},
		{"a clone", inGit, claimant{site: clone, lockID: "id"}, "web/blog", keep},
		{"a clone with no lock", inGit, claimant{site: clone}, "web/blog", keep},
		{"a clone that has made its own lock", inGit, claimant{site: clone, lockID: clone.newID()}, "web/blog", keep},
		{"a clone that lists nothing", inGit, claimant{site: clone, lockID: "id"}, "", keep},
		{"a clone of what was pushed later", unpushed, claimant{site: clone, lockID: "id"}, "web/blog", keep},
		{"a clone that lists only others", inGit, claimant{site: clone, lockID: "id"}, "prod/blog kpkg-system/traefik", change},
		{"a branch with its own lock", inGit, claimant{site: origin, lockID: "other"}, "web/blog", change},
		{"a copied folder", inGit, claimant{site: at("2", "c/packages.yaml", "repo"), lockID: "id"}, "web/blog", none},
		{"a copied name", named, claimant{site: at("2", "c/packages.yaml", "repo"), name: "shop"}, "web/blog", none},
		{"a copied repository", unpushed, claimant{site: at("2", "a/packages.yaml", "copy!"), lockID: "id"}, "web/blog", change},
		{"another repository", inGit, claimant{site: at("2", "a/packages.yaml", "other")}, "web/blog", none},
		{"another repository in the same folder", inGit, claimant{site: at("1", "a/packages.yaml", "other")}, "web/blog", none},
		{"another project in the same folder", outside, claimant{site: at("1", "/nowhere/a/packages.yaml", ""), lockID: "other"}, "web/blog", none},
		{"an archive of the repository", inGit, claimant{site: at("2", "/nowhere/a/packages.yaml", ""), lockID: "id"}, "web/blog", change},
		{"a copy out of the repository", inGit, claimant{site: elsewhere, lockID: "id"}, "web/blog", none},
		{"one path in two containers", outside, claimant{site: at("2", "/nowhere/a/packages.yaml", ""), lockID: "id"}, "web/blog", keep},
		{"the same with no lock", outside, claimant{site: at("2", "/nowhere/a/packages.yaml", "")}, "web/blog", change},
		{"a second file with no lock", outside, claimant{site: elsewhere}, "web/blog", none},
		{"a move, unsaid", outside, claimant{site: elsewhere, lockID: "id"}, "web/blog", change},
		{"a move, said", inGit, claimant{site: elsewhere, movedFrom: "a/packages.yaml"}, "web/blog", moved},
		{"a move of an unrelated file", inGit, claimant{site: elsewhere, movedFrom: "a/packages.yaml"}, "web/new", none},
		{"old records, in place", legacy, claimant{site: origin}, "web/new", keep},
		{"old records, a clone", legacy, claimant{site: clone, lockID: legacy.ID}, "web/blog", keep},
		{"old records, a clone with no lock", legacy, claimant{site: clone}, "web/blog web/shop kpkg-system/traefik", keep},
		{"old records, a second file", legacy, claimant{site: elsewhere}, "web/blog", change},
		{"old records, a copy", legacy, claimant{site: elsewhere, lockID: legacy.ID}, "web/blog", change},
		{"old records, a copy for other namespaces", legacy, claimant{site: clone, lockID: legacy.ID}, "prod/blog", change},
		{"old records, an old export", legacy, claimant{site: clone, name: legacy.ID}, "web/blog web/shop kpkg-system/traefik", none},
		{"old records, a name in place", legacyNamed, claimant{site: elsewhere, name: "shop", lockID: elsewhere.legacyID}, "web/blog", keep},
		{"old records, a copied name", legacyNamed, claimant{site: elsewhere, name: "shop", lockID: elsewhere.newID()}, "web/blog", change},
	} {
		c.file.listed = keys(c.lists)
		o := c.file.resolve(keptBy(c.keeper, "web/shop web/blog kpkg-system/traefik"))
		if got := o.claims[c.keeper]; got != c.want {
			t.Errorf("%s: the claim is %d, want %d", c.why, got, c.want)
		}
		if removes := len(o.unlisted) > 0; removes && c.want < keep {
			t.Errorf("%s: it may remove %v", c.why, o.unlisted)
		}
	}
}

func TestCloneLeavesRecordsAsTheyAre(t *testing.T) {
	recorded := state.Syncer{ID: "id", File: "packages.yaml", Location: at("1", "packages.yaml", "repo").Location}
	clone := claimant{site: at("2", "packages.yaml", "repo"), listed: keys("web/blog")}
	o := clone.resolve(keptBy(recorded, "web/shop web/blog"))
	if o.syncer != recorded || o.lockID != "id" || !slices.Equal(o.unlisted, keys("web/shop")) || len(o.notices) > 0 {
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
	o := claimant{site: here, lockID: "id", namespace: "prod", namesNamespace: true, overlays: []string{"prod.yaml"}}.resolve(present)
	if want := keys("prod/shop tools/backup"); !slices.Equal(o.unlisted, want) || len(o.notices) != 2 {
		t.Errorf("it may remove %v, and says %q; want %v, and a notice for each of the others", o.unlisted, o.notices, want)
	}
}

func TestOldRecordsGiveNothingToACopyInTheRepository(t *testing.T) {
	file := claimant{site: at("2", "c/packages.yaml", "repo"), lockID: "id", listed: keys("web/blog")}
	file.site.workTree = t.TempDir()
	present := keptBy(state.Syncer{ID: "id", File: "packages.yaml"}, "web/shop web/blog")
	for _, c := range []struct {
		folder, id string
		removes    int
	}{{"c", "id", 1}, {"b", "other", 1}, {"a", "id", 0}} {
		folder := fstest.MapFS{"packages.yaml": {}, "packages.lock": {Data: []byte("id: " + c.id)}}
		if err := os.CopyFS(filepath.Join(file.site.workTree, c.folder), folder); err != nil {
			t.Fatal(err)
		}
		if unlisted := file.resolve(present).unlisted; len(unlisted) != c.removes {
			t.Errorf("once %s has a lock with the ID %s, it may remove %v; want %d", c.folder, c.id, unlisted, c.removes)
		}
	}
}
