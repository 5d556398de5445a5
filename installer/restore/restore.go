// Package restore turns a backup into the goals of one transaction, and loads its data in the midst of that.
package restore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"kpkg.dev/kpkg/backups/archive"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/backup"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Request asks for a restore.
type Request struct {
	// Archive has been verified, and Address is where it is.
	Archive  *archive.Reader
	Contents *backup.Contents
	Address  string
	// Names, if there are any, are the only instances to restore, with their providers.
	Names    []string
	Settings instance.Settings
	// OpenPackage opens the archive of a package.
	OpenPackage func(ctx context.Context, data []byte, origin registry.Origin) (*registry.Package, error)

	// SaveUndo has fill write the copy of what the restore replaces, somewhere in UndoPlace, and returns its address. It is nil if the user wants none.
	SaveUndo  func(ctx context.Context, fill func(*archive.Writer) error) (string, error)
	UndoPlace string
	// Undoes is the restore that this one takes back, if it does, and Remove lists the instances that that one added.
	Undoes string
	Remove []state.Key
	// Proof leaves out what would reach past the namespace, or act by itself.
	Proof bool
}

// Restorer serves one plan.
type Restorer struct {
	Request
	Saver   backup.Saver
	Chooser choose.Chooser
	Place   installed.Place

	// parts holds the instances that are restored, by their keys in the backup.
	parts map[state.Key]*part
	undo  undoCopy
	// spared says why dependencies that an undo would remove stay.
	spared []string
	// turn is held while data is loaded. The archive serves one stream at a time, and a pod that copies files doesn't wait for long.
	turn sync.Mutex
}

// part is one instance of the backup.
type part struct {
	*backup.Instance
	// key is its instance's in the cluster.
	key state.Key
	// whole says that all its data is loaded, and not only that of the dependents which are.
	whole bool
	// keepsRelease says that the installed release is too new to go back, and loads the data as it is.
	keepsRelease bool
	// claims holds those that it fills. One that several instances mount is filled by the first.
	claims []backup.Claim
}

// Choose returns the request for the changes that the restore makes.
func (r *Restorer) Choose(ctx context.Context) (choose.Request, error) {
	request := choose.Request{Place: r.Place, Settings: r.Settings, Optionals: choose.Optionals{}, Amend: r.attach}
	if err := r.selectParts(); err != nil {
		return request, err
	}
	for _, key := range slices.SortedFunc(maps.Keys(r.parts), state.Key.Compare) {
		p := r.parts[key]
		goal, err := r.goalOf(ctx, p)
		if err != nil {
			return request, fmt.Errorf("%s: %w", key.Name, err)
		}
		if goal == nil {
			continue
		}
		request.Goals = append(request.Goals, goal)
		for name := range p.Input.Metadata.Options() {
			if p.Relations.Requires[name] != "" {
				request.Optionals[choose.Optional{Instance: p.key, Name: name}] = true
			}
		}
	}
	removals, err := r.removals(ctx)
	request.Goals = append(request.Goals, removals...)
	return request, err
}

func (r *Restorer) removals(ctx context.Context) ([]*choose.Goal, error) {
	if len(r.Remove) == 0 {
		return nil, nil
	}
	instances, err := r.Saver.Store.LoadEach(ctx, r.Remove)
	if err != nil {
		return nil, err
	}
	var goals []*choose.Goal
	for _, inst := range instances {
		if inst.Present() && r.Contents.Find(inst.Key) == nil {
			goal := choose.Removal(inst, false)
			goal.Undoes, goals = r.Undoes, append(goals, goal)
		}
	}
	found, err := installed.List(ctx, r.Saver.Store, r.Place, true)
	if err != nil {
		return nil, err
	}
	// What the restored instances used is for the resolver to say.
	var restored []state.Key
	for _, saved := range r.Contents.Instances {
		restored = append(restored, saved.Key)
	}
	goals, r.spared, err = choose.SparingShared(ctx, r.Saver.Store.Cluster, found, goals, restored...)
	return goals, err
}

// selectParts takes the named instances, or else all that were saved whole, and then their providers.
func (r *Restorer) selectParts() error {
	r.parts = map[state.Key]*part{}
	var restorable []string
	for _, saved := range r.Contents.Instances {
		if saved.Whole == nil {
			continue
		}
		restorable = append(restorable, saved.Key.Name)
		if len(r.Names) == 0 || slices.Contains(r.Names, saved.Key.Name) {
			r.include(saved, true)
		}
	}
	for _, name := range r.Names {
		if !slices.Contains(restorable, name) {
			return fmt.Errorf("the backup can't restore %s. It can restore: %s", name, strings.Join(restorable, ", "))
		}
	}
	return nil
}

func (r *Restorer) include(saved *backup.Instance, whole bool) {
	p := r.parts[saved.Key]
	if p == nil {
		p = &part{Instance: saved, key: instance.KeyFor(saved.Input.Metadata.Manifest, r.Place.Namespace, saved.Key.Name)}
		if saved.Shared {
			p.key = saved.Key
		}
		r.parts[saved.Key] = p
	}
	if !whole || p.whole {
		return
	}
	p.whole = true
	p.claims = slices.DeleteFunc(slices.Clone(saved.Whole.Claims), func(claim backup.Claim) bool { return r.fills(saved.Namespace, claim.Name) })
	for _, key := range saved.Relations.Providers() {
		if provider := r.Contents.Find(key); provider != nil && !key.ClusterScoped() {
			_, hasBinding := provider.Bindings[provider.NameOf(saved)]
			// An undo names all that was replaced whole. The copy may hold more, which the restore never touched.
			if hasBinding || r.Undoes == "" {
				r.include(provider, !hasBinding && provider.Whole != nil)
			}
		}
	}
}

func (r *Restorer) fills(namespace, claim string) bool {
	for _, p := range r.parts {
		if p.Namespace == namespace && slices.ContainsFunc(p.claims, func(other backup.Claim) bool { return other.Name == claim }) {
			return true
		}
	}
	return false
}

// goalOf returns nil for a provider that is there already or is another namespace's, and only takes its dependents' data.
func (r *Restorer) goalOf(ctx context.Context, p *part) (*choose.Goal, error) {
	if p.Shared {
		return nil, nil
	}
	live, err := r.Saver.Store.Load(ctx, p.key)
	if err != nil {
		return nil, err
	}
	if !p.whole {
		if there, err := r.hasProvider(ctx, p, live); there || err != nil {
			return nil, err
		}
	}
	pkg, err := r.packageFor(ctx, p, live)
	if err != nil {
		return nil, err
	}
	place := r.Place
	if p.key.ClusterScoped() && !place.Explicit && !live.Present() {
		place = installed.Place{Namespace: p.Namespace, Explicit: true}
	}
	spec := repoindex.Spec{Kind: repoindex.SpecFile, Location: pkg.Name}
	goal, err := r.Chooser.Installation(ctx, place, choose.InstallRequest{Spec: spec, Package: pkg, Name: p.key.Name})
	if err != nil {
		return nil, err
	}
	goal.MayHop, goal.ReplacesData = false, p.whole && !p.HasCode()
	goal.Backup, goal.Undoes, goal.Syncer = r.Contents.ID, r.Undoes, live.Record.Sync
	if live.Current == nil && live.Unfinished == nil {
		goal.Syncer = state.Syncer{}
	}
	goal.Reason = p.Reason
	if live.Current != nil && live.Record.Reason == state.ReasonUser {
		goal.Reason = state.ReasonUser
	}
	// A provider that comes back to data of its own keeps the settings that go with it.
	returns := !p.whole && live.LeftData()
	err = p.relocate()
	if !p.keepsRelease && !returns {
		goal.Input = r.inputFor(p, live)
	}
	return goal, err
}

func (p *part) relocate() error {
	whole := p.Whole
	if whole == nil {
		whole = &backup.Whole{}
	}
	return instance.Relocate(p.Key, p.key, p.Secrets, &whole.Steps, &p.Input.Patches, &whole.Exports)
}

// hasProvider reports whether the namespace has an instance of a provider's package, under any name.
func (r *Restorer) hasProvider(ctx context.Context, p *part, live instance.Instance) (bool, error) {
	if live.Present() {
		return live.Current != nil && live.Current.Package == p.Release.Package, nil
	}
	summaries, err := r.Saver.Store.Records.List(ctx, r.Place.Namespace)
	return slices.ContainsFunc(summaries, func(s state.Summary) bool {
		return s.Key().Namespace == r.Place.Namespace && s.Release.Package == p.Release.Package && installed.IsPresent(s) && s.Revision > 0
	}), err
}

// packageFor returns the backup's package, unless the data has to go to a newer one that is installed.
func (r *Restorer) packageFor(ctx context.Context, p *part, live instance.Instance) (*registry.Package, error) {
	programs, there := r.Saver.Programs, live.Current
	if !p.whole && live.LeftData() {
		there = live.LastRun
	}
	if there != nil && there.Package == p.Release.Package && (p.HasCode() || !p.whole) && crossesBoundary(p, there) {
		if err := checkCanLoad(p, live.Key, there); err != nil {
			return nil, err
		}
		p.keepsRelease = true
		return programs.Find(ctx, there)
	}
	recorded := &instance.Release{Release: p.Release}
	given := programs.From != nil && programs.From.Name == p.Release.Package
	if given || !r.Archive.Has(p.PackageEntry()) {
		return programs.Find(ctx, recorded)
	}
	// This kpkg's own release of the version may mend a fault of the one that was saved.
	if p.Release.Origin.Repository == repoindex.Base {
		if pkg, err := programs.Find(ctx, recorded); err == nil && pkg.Version == p.Release.Version && pkg.Release >= p.Release.Release {
			return pkg, nil
		}
	}
	data, err := r.Archive.ReadBytes(p.PackageEntry(), pkgformat.MaxArchiveBytes)
	if err != nil {
		return nil, err
	}
	pkg, err := r.OpenPackage(ctx, data, p.Release.Origin)
	if err != nil {
		return nil, fmt.Errorf("the backup's copy of %s: %w", p.Release.Package, err)
	}
	pkg.ImageMap = p.ImageMap
	return pkg, nil
}

// crossesBoundary reports whether the files of the backup's version and of another may be of no use to each other.
func crossesBoundary(p *part, other *instance.Release) bool {
	_, oneWay := pkgformat.OneWayBetween(p.Input.Metadata.Manifest, other.Manifest())
	return oneWay || pkgformat.MajorOf(p.Release.Version) != pkgformat.MajorOf(other.Version)
}

// checkCanLoad refuses an installed release that is too old for the backup's data.
func checkCanLoad(p *part, key state.Key, rel *instance.Release) error {
	switch {
	case crossesBoundary(p, rel) && pkgformat.Compare(p.Input.Metadata.Manifest, rel.Manifest()) > 0:
		return fmt.Errorf("the data is from %s %s, and %s is at %s\nRun `kpkg upgrade %[3]s@%[2]s%[5]s` first, or restore into another namespace",
			p.Release.Package, p.Release.Version, key.Name, rel.Version, key.NamespaceFlag())
	case !rel.Handles(protocol.EntryRestore):
		return fmt.Errorf("the release of %s, %s, has no code to load a backup\nRun `kpkg upgrade %[1]s%[3]s` first", key.Name, rel.FullVersion(), key.NamespaceFlag())
	}
	return nil
}

// Provided returns what the restored instances were told is there without kpkg.
func Provided(contents *backup.Contents) map[string]string {
	provided := map[string]string{}
	for _, saved := range contents.Instances {
		maps.Copy(provided, saved.Relations.Declared)
	}
	return provided
}
