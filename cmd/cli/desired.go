package cli

import (
	"context"
	"errors"
	"os"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/render"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/internal/source"
	"kpkg.dev/kpkg/internal/sync"
	"kpkg.dev/kpkg/internal/sync/fault"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// DesiredFiles returns the files of desired state that a command is given in place of packages: as its arguments, or
// with -f if it has none. With neither it is packages.yaml, if that is there. It returns none if the arguments are something else.
func (f *ValueFlags) DesiredFiles(args []string) (FileFlags, error) {
	if len(args) > 0 && !isDesiredFile(args[0]) {
		return FileFlags{}, nil
	}
	files := FileFlags{Paths: slices.Clone(args)}
	for _, flag := range f.Files {
		files.Paths = append(files.Paths, flag.arg)
	}
	if _, err := os.Stat(source.DefaultFile); err == nil && len(files.Paths) == 0 {
		files.Paths = []string{source.DefaultFile}
	}
	if len(files.Paths) > 0 && len(f.Others) > 0 {
		return files, Usagef("values and patches on the command line are for a package; for %s, put them in an overlay, and add it with -f", files.Paths[0])
	}
	return files, nil
}

// isDesiredFile tells a packages.yaml from Kubernetes objects. It doesn't open a pipe, which can be read only once.
func isDesiredFile(path string) bool {
	if source.IsOrigin(path) {
		return true
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || !yamldoc.IsDocumentFile(path) {
		return false
	}
	data, _ := yamldoc.ReadFile(path) // whoever reads it next reports a fault
	documents, _ := yamldoc.ReadManifests(path, data)
	if len(documents) == 0 {
		return false
	}
	_, listsPackages := documents[0].Member("packages")
	_, isObject := documents[0].Member("kind")
	return listsPackages && !isObject
}

// Desired is a file's instances, as they are known with no cluster.
type Desired struct {
	Job       *sync.Job
	Instances []*sync.Instance
	// Faults are those of the entries that are not among the instances.
	Faults []fault.Fault
}

// OpenDesired reads the files and their lock, and opens their packages. It writes nothing.
func (a *App) OpenDesired(ctx context.Context, files FileFlags, frozen bool, allowNative []string) (Desired, error) {
	if err := CheckNamespace(a.OfflineNamespace()); err != nil {
		return Desired{}, err
	}
	job, err := a.OpenFiles(ctx, files, allowNative)
	if _, inEntries := errors.AsType[fault.EntryErrors](err); err != nil && (!inEntries || job == nil) {
		return Desired{}, err
	}
	for _, notice := range job.File.Notices() {
		a.Err.Warn(notice)
	}
	job.Frozen = frozen
	desired := Desired{Job: job}
	desired.Instances, desired.Faults = job.Offline(ctx, a.OfflineNamespace())
	if len(job.Added) > 0 && !frozen && !job.Lock.Binding() {
		a.Err.Warn(job.Lock.Path + " doesn't pin " + message.Count(len(job.Added), "package") + ", whose versions may change; run `kpkg lock`")
	}
	return desired, context.Cause(ctx)
}

// Members returns the instances for a renderer, each told the same of the cluster.
func (d Desired) Members(facts protocol.Facts, kinds []string) []*render.Member {
	members := make([]*render.Member, len(d.Instances))
	for i, inst := range d.Instances {
		inst.Facts, inst.Kinds = facts, kinds
		members[i] = inst.Member
	}
	return members
}
