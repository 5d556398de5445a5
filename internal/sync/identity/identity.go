// Package identity tells which of the files that a cluster's records name is the one being synced. It is not for import.
package identity

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/state"
)

// Claimant is a file that is being synced, with all that tells whether a record means it.
// An ID alone doesn't, as a copy of the file has it too.
type Claimant struct {
	Site Site
	// Name and LockID are empty if the file has none.
	Name, LockID string
	// LockIDOf returns the ID in the lock of another file on this machine, or nothing.
	LockIDOf func(path string) string
	// Namespace is for the entries that name none. NamesNamespace says that it is the file's, and not the command's.
	Namespace      string
	NamesNamespace bool
	Overlays       []string
	// Listed holds the instances of the entries, and Pinned those of their dependencies.
	Listed, Pinned []state.Key
	// MovedFrom is the place of a file that the user says has become this one.
	MovedFrom string
}

// keeper is a file as the cluster knows it, compared with the claimant.
type keeper struct {
	state.Syncer
	instances []state.Summary
	// overlaps says that the claimant lists one of its instances. Cluster-scoped ones don't count, as many files list them.
	overlaps bool
	// dropped holds what the claimant would remove if it were this file, dependencies aside.
	dropped []state.Summary
}

// Ownership is a claimant's standing in a cluster.
type Ownership struct {
	// Syncer is what records are to say of it, and LockID the ID for its lock.
	Syncer   state.Syncer
	LockID   string
	Claims   map[state.Syncer]reconcile.Claim
	Unlisted []state.Key
	Notices  []string
}

// Found reports whether any instance seems to be the claimant's.
func (o Ownership) Found() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(o.Claims)), func(claim reconcile.Claim) bool { return claim != reconcile.ClaimNone })
}

// Resolve decides which of the files that keep instances are the claimant.
func (c Claimant) Resolve(present []state.Summary) Ownership {
	keepers := c.keepers(present)
	known := slices.ContainsFunc(keepers, c.sameCheckout)
	o := Ownership{Claims: map[state.Syncer]reconcile.Claim{}}
	var same *keeper
	moved := false
	for _, k := range keepers {
		claim := c.claim(k, known)
		if claim != reconcile.ClaimKeep && c.wasAt(k) {
			claim, moved = reconcile.ClaimMoved, true
		}
		noneLocated := same == nil || same.Location == state.Location{}
		if claim == reconcile.ClaimKeep && noneLocated {
			same = k
		}
		o.Claims[k.Syncer] = claim
		o.Unlisted = append(o.Unlisted, c.unlisted(k, claim)...)
		o.Notices = append(o.Notices, c.leftAlone(k, claim)...)
	}
	if c.MovedFrom != "" && !moved {
		o.Notices = append(o.Notices, "warning: --moved-from does nothing: no other file at "+c.MovedFrom+" has this one's ID, or keeps an instance that it lists")
	}
	o.Syncer, o.LockID = c.identity(same, known)
	return o
}

// identity returns what records and the lock are to say of the claimant. Same is nil if it is new to the cluster.
func (c Claimant) identity(same *keeper, known bool) (syncer state.Syncer, lockID string) {
	lockID = cmp.Or(c.LockID, c.Site.NewID())
	if same != nil && same.File != "" && !c.lockCameWithFile() {
		lockID = same.ID
	}
	syncer = state.Syncer{ID: lockID, File: path.Base(c.Site.Path), Location: c.Site.Location, Namespace: c.Namespace}
	// A clone leaves the location as it is, so that a sync with nothing to do writes nothing.
	// A source replaces a clone's, so that it is known from then on.
	movesToSource := same != nil && isFetched(c.Site.Location) && !isFetched(same.Location)
	if !known && same != nil && same.Location != (state.Location{}) && !movesToSource {
		syncer.Location = same.Location
	}
	if c.Name != "" {
		syncer.ID, syncer.File = c.Name, ""
	}
	return syncer, lockID
}

func (c Claimant) keepers(present []state.Summary) []*keeper {
	var keepers []*keeper
	for _, s := range present {
		if s.Sync.ID == "" {
			continue
		}
		i := slices.IndexFunc(keepers, func(k *keeper) bool { return k.Syncer == s.Sync.Identity() })
		if i < 0 {
			i, keepers = len(keepers), append(keepers, &keeper{Syncer: s.Sync.Identity()})
		}
		k := keepers[i]
		k.instances = append(k.instances, s)
		switch {
		case slices.Contains(c.Listed, s.Key()):
			k.overlaps = k.overlaps || !s.Cluster
		case s.Reason != state.ReasonDependency && c.covers(s):
			k.dropped = append(k.dropped, s)
		}
	}
	return keepers
}

// covers reports whether this sync has a say in an instance: it has the namespace and the overlay that brought it.
func (c Claimant) covers(s state.Summary) bool {
	sameNamespace := s.Sync.Namespace == "" || s.Sync.Namespace == c.Namespace
	sameOverlay := s.Sync.Overlay == "" || slices.Contains(c.Overlays, s.Sync.Overlay)
	return sameNamespace && sameOverlay
}

func (c Claimant) hasID(k *keeper) bool { return k.ID == c.Name || k.ID == c.LockID }

// lockCameWithFile reports whether there is a lock that wasn't made here. Only then does its ID tell which file this is not.
func (c Claimant) lockCameWithFile() bool {
	return c.LockID != "" && c.LockID != c.Site.NewID() && c.LockID != c.Site.legacyID
}

// hasOtherID reports whether the keeper has a name that the claimant lacks, or another lock.
func (c Claimant) hasOtherID(k *keeper) bool {
	named := k.File == ""
	return !c.hasID(k) && (named || c.lockCameWithFile())
}

// sameCheckout reports whether the keeper lay at the claimant's very path on this machine, and not in another project.
func (c Claimant) sameCheckout(k *keeper) bool {
	there, here := k.Location, c.Site.Location
	if isFetched(here) {
		return there.Checkout == here.Checkout // no other project can be at a source's address, whatever becomes of the lock
	}
	otherRepository := there.HasRemote && here.HasRemote && there.Repository != here.Repository && !c.hasID(k)
	return there.Checkout == here.Checkout && !otherRepository && !c.hasOtherID(k)
}

func (c Claimant) wasAt(k *keeper) bool {
	related := c.hasID(k) || k.overlaps
	if c.MovedFrom == "" || !related {
		return false
	}
	absolute, _ := filepath.Abs(c.MovedFrom) // then only the text is compared
	return slices.Contains([]string{c.MovedFrom, filepath.ToSlash(realPath(absolute))}, k.Place())
}

// claim says how sure it is that a keeper is the claimant. Known says that the cluster knows the claimant's very checkout.
func (c Claimant) claim(k *keeper, known bool) reconcile.Claim {
	there, here := k.Location, c.Site.Location
	switch {
	case c.sameCheckout(k):
		return reconcile.ClaimKeep
	case c.hasOtherID(k):
		return c.claimRelocked(k)
	case there == state.Location{}:
		return c.claimUnlocated(k)
	case there.InGit() && here.InGit():
		return c.claimInGit(k, known)
	case there.Path == here.Path && c.hasID(k):
		return c.claimByEntries(k, known) // on another machine, as in a container
	case there.Path == here.Path:
		return guess(k)
	case c.hasID(k) && c.mayBeUnpackedFrom(there):
		return reconcile.ClaimChange
	}
	return reconcile.ClaimNone
}

// claimRelocked is for a keeper with another ID. In the same place of one repository, its lock was made anew, or it is on another branch.
func (c Claimant) claimRelocked(k *keeper) reconcile.Claim {
	there, here := k.Location, c.Site.Location
	samePlace := here.InGit() && there.Repository == here.Repository && there.Path == here.Path
	if samePlace && k.File != "" {
		return reconcile.ClaimChange
	}
	return reconcile.ClaimNone
}

func (c Claimant) claimInGit(k *keeper, known bool) reconcile.Claim {
	there, here := k.Location, c.Site.Location
	pushedSince := !there.HasRemote && here.HasRemote && c.hasID(k)
	switch {
	case there.Path != here.Path:
		return reconcile.ClaimNone
	case there.Repository == here.Repository || pushedSince:
		return c.claimByEntries(k, known)
	case c.hasID(k):
		return reconcile.ClaimChange // a mirror, or else a copy of the whole repository
	}
	return reconcile.ClaimNone
}

// claimByEntries is for a keeper in the claimant's place in another checkout. That is the same file,
// unless it has been rewritten to list none of the keeper's instances, and others instead.
func (c Claimant) claimByEntries(k *keeper, known bool) reconcile.Claim {
	listsOthers := slices.ContainsFunc(c.Listed, func(key state.Key) bool {
		return !key.ClusterScoped() || (installed.Set{Summaries: k.instances}).Find(key) == nil
	})
	proven := k.overlaps || (!listsOthers && !known)
	if isFetched(c.Site.Location) {
		// Two branches or tags of one source often hold unrelated files at one path, and the agent asks nobody.
		proven = k.overlaps && c.hasID(k)
	}
	if proven || len(k.dropped) == 0 {
		return reconcile.ClaimKeep
	}
	return reconcile.ClaimChange
}

// guess is for a keeper of which only the instances tell. That never justifies a removal.
func guess(k *keeper) reconcile.Claim {
	switch {
	case !k.overlaps:
		return reconcile.ClaimNone
	case len(k.dropped) > 0:
		return reconcile.ClaimChange
	}
	return reconcile.ClaimKeep
}

// claimUnlocated is for records from before they noted locations. Their IDs were made of the file's path, which proves that one.
func (c Claimant) claimUnlocated(k *keeper) reconcile.Claim {
	named := k.File == ""
	switch {
	case k.ID == c.Site.legacyID, named && c.LockID == c.Site.legacyID:
		return reconcile.ClaimKeep
	case !named && k.File != path.Base(c.Site.Path):
		return reconcile.ClaimNone
	case !named && k.ID != c.LockID && c.Name != "":
		return reconcile.ClaimNone // such as an export
	case !c.hasID(k):
		return guess(k)
	case c.Site.InGit() && len(k.dropped) > 0 && c.Site.hasTwin(c.LockID, c.LockIDOf):
		return reconcile.ClaimChange // either could be the copy
	case c.Site.InGit():
		return c.claimByEntries(k, false)
	}
	return max(guess(k), reconcile.ClaimChange)
}

// mayBeUnpackedFrom reports whether two locations, not both in Git, could be of one file that was archived, or moved.
func (c Claimant) mayBeUnpackedFrom(there state.Location) bool {
	here := c.Site.Location
	switch {
	case there.InGit():
		return strings.HasSuffix(here.Path, "/"+there.Path)
	case here.InGit():
		return strings.HasSuffix(there.Path, "/"+here.Path)
	}
	return path.Base(there.Path) == path.Base(here.Path) && !c.Site.hasOtherFileAt(there)
}

// unlisted returns those of a keeper's instances that the claimant doesn't list, and has a say in.
func (c Claimant) unlisted(k *keeper, claim reconcile.Claim) []state.Key {
	var keys []state.Key
	for _, s := range k.instances {
		if claim == reconcile.ClaimNone || slices.Contains(c.Listed, s.Key()) || !c.covers(s) {
			continue
		}
		needed := s.Reason == state.ReasonDependency && slices.Contains(c.Pinned, s.Key())
		if claim != reconcile.ClaimChange || needed {
			keys = append(keys, s.Key())
		}
	}
	return keys
}

// leftAlone tells of the instances that the user may expect the sync to remove or keep, and gives the way on.
func (c Claimant) leftAlone(k *keeper, claim reconcile.Claim) []string {
	if claim == reconcile.ClaimKeep || claim == reconcile.ClaimMoved {
		return c.outOfScope(k)
	}
	related := k.ID == cmp.Or(c.Name, c.LockID) || k.overlaps
	if !related || c.Site.hasOtherFileAt(k.Location) {
		return nil
	}
	advice := "\nIf that file has become this one, add --moved-from " + k.Place()
	switch {
	case len(k.dropped) > 0:
		return []string{fmt.Sprintf("Not listed here, and left alone: %s. Nothing proves that this file is their keeper, %s%s", names(k.dropped), k.Syncer, advice)}
	case claim == reconcile.ClaimNone && k.overlaps:
		return []string{fmt.Sprintf("Another file, %s, keeps instances that this one lists%s", k.Syncer, advice)}
	}
	return nil
}

// outOfScope tells of the file's own instances that came with another overlay, or another `namespace` at its top.
func (c Claimant) outOfScope(k *keeper) []string {
	var notices []string
	for _, s := range k.instances {
		switch {
		case c.covers(s) || slices.Contains(c.Listed, s.Key()):
		case s.Sync.Overlay != "" && !slices.Contains(c.Overlays, s.Sync.Overlay):
			notices = append(notices, fmt.Sprintf("%s is left alone, as the overlay %s brought it. To remove it: kpkg remove %[1]s -n %[3]s", s.Name, s.Sync.Overlay, s.Namespace))
		case c.NamesNamespace:
			notices = append(notices, fmt.Sprintf("%s is left alone, as it was synced for namespace %s. To remove it: kpkg remove %[1]s -n %[2]s", s.Name, s.Namespace))
		}
	}
	return notices
}

func names(instances []state.Summary) string {
	const most = 10
	var names []string
	for _, s := range instances[:min(most, len(instances))] {
		names = append(names, s.Key().String())
	}
	if len(instances) > most {
		names = append(names, fmt.Sprintf("and %d more", len(instances)-most))
	}
	return strings.Join(names, ", ")
}
