// Package sync reads a file of desired state and its lock, and turns them into a plan. It is not for import.
package sync

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/source"
	"kpkg.dev/kpkg/internal/sync/fault"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/pkgformat/sops"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

const (
	fileFormat = 1
	// maxEntries bounds the instances of one file, which are one transaction.
	maxEntries = 2000
	// maxItems bounds its repositories, and an entry's patches or objects.
	maxItems = 200
)

// File is a packages.yaml, with any others laid over it.
type File struct {
	reader *reader
	// paths lists the files, the base first.
	paths []string
	// name and namespace may be empty.
	name, namespace string
	// clusters, if not empty, holds the IDs of the only clusters that it is for.
	clusters     []string
	pinnedAt     yamldoc.Document
	noRecommends bool
	provided     map[string]string
	repositories []repository
	entries      []*entry
	log          fault.Log
}

type repository struct {
	repoindex.Repository
	at yamldoc.Document
}

// entry is one instance of the file.
type entry struct {
	reader          *reader
	at              yamldoc.Document
	name, namespace string
	// source is the package as it was written, and spec what that means.
	source, versions string
	spec             repoindex.Spec
	dependency       bool
	values           []pkgvalues.Edit
	decrypted        []decryptedValue
	secrets          []secretRef
	// hidden holds the texts in its patches that were encrypted.
	hidden       []string
	patches      []state.Patch
	patchSecrets []patchSecret
	serves       state.Consent
	use          state.Choices
	// addsObjects says that it lists some, whether or not they can be read.
	addsObjects bool
	// fault is why a file that it names can't be used. Its values and patches are then incomplete.
	fault error
	// lockedKeys names the settings of its values files that no key at hand opens.
	lockedKeys []string
	// pin is the release that the lock starts with.
	pin string
	// without names the recommendations and suggestions that it does without.
	without []string
	// overlay names the file that added it, unless that is the base file.
	overlay string
	// stray marks an overlay's entry that matches no earlier one, and names no package.
	stray bool
}

// Read reads a file, and lays the others over it. With [fault.EntryErrors], it also returns the file.
func Read(inputs Inputs, paths []string) (*File, error) {
	r := &reader{Inputs: inputs, keys: sync.OnceValues(sops.MachineKeys), decrypted: map[*yaml.Node]bool{}}
	f := &File{reader: r, paths: paths, log: fault.Log{Paths: paths}, provided: map[string]string{}}
	layers := append([]string{""}, f.overlays()...)
	for i, path := range paths {
		data, err := r.readFile(path)
		switch {
		case err == nil:
		case inputs.Checkout == nil:
			return nil, fmt.Errorf("%w\nName it with -f, or write one from the cluster with `kpkg export`", err)
		case i == 0:
			return nil, fmt.Errorf("%w\nName it in the address, as in git+URL#main:clusters/packages.yaml", err)
		default:
			return nil, fmt.Errorf("%w\nAn overlay is a file of the same source, with a path from the first file's folder", err)
		}
		documents, err := r.parse(path, data)
		switch {
		case err != nil:
			return nil, err
		case len(documents) > 1:
			return nil, documents[1].Errorf("a second document starts here: keep one list of packages, and give overrides with another -f")
		case len(documents) == 1:
			err = f.lay(documents[0], layers[i])
		case i == 0:
			err = fmt.Errorf("%s is empty, which may be a slip: to remove all that it installed, write `packages: []`", path)
		default:
			err = refuseBlank(path, data)
		}
		if err != nil {
			return nil, err
		}
	}
	return f, f.log.Err()
}

// Checkout returns the revision that the file was read from, or nil if it is on this machine.
func (f *File) Checkout() *source.Checkout { return f.reader.Checkout }

// overlays names the overriding files, from the folder of the base file.
func (f *File) overlays() []string {
	var names []string
	for _, path := range f.paths[1:] {
		name := filepath.Base(path)
		base, baseErr := filepath.Abs(filepath.Dir(f.paths[0]))
		if path, err := filepath.Abs(path); err == nil && baseErr == nil {
			if relative, err := filepath.Rel(base, path); err == nil {
				name = filepath.ToSlash(relative)
			}
		}
		names = append(names, name)
	}
	return names
}

// overlay names the overriding files together, for the lock.
func (f *File) overlay() string { return strings.Join(f.overlays(), "+") }

// lay reads one file over the earlier ones. Overlay is its name, or empty for the base file.
func (f *File) lay(d yamldoc.Document, overlay string) error {
	if format, ok := d.Member("format"); ok && format.Node.Value != strconv.Itoa(fileFormat) {
		return format.Errorf("this kpkg reads format %d, not %.20q: %w", fileFormat, format.Node.Value, pkgformat.ErrNewerFormat)
	}
	var cluster, repositories, packages yamldoc.Document
	recommends := !f.noRecommends
	err := d.Fill(yamldoc.Fields{
		"format": new(int), "name": &f.name, "namespace": &f.namespace, "cluster": &cluster, "recommends": &recommends,
		"provided": &f.provided, "repositories": &repositories, "packages": &packages,
	})
	err = cmp.Or(err, checkNamespace(d, f.namespace), f.checkProvided(d))
	if err != nil {
		return err
	}
	f.noRecommends = !recommends
	if _, pins := d.Member("cluster"); pins {
		if err := f.pin(d, cluster); err != nil {
			return err
		}
	}
	if packages.Node == nil && overlay == "" {
		return d.Errorf("there is no list of packages, which may be a slip: to remove all that the file installed, write `packages: []`")
	}
	if err := eachItem(repositories, "repositories", maxItems, f.layRepository); err != nil {
		return err
	}
	// What this file lists twice is a slip; what an earlier one lists is overridden.
	earlier, seen := slices.Clone(f.entries), map[*entry]bool{}
	return eachItem(packages, "packages", maxEntries, func(item yamldoc.Document) error {
		f.log.Note(item, f.layEntry(item, overlay, earlier, seen))
		return nil
	})
}

func eachItem(list yamldoc.Document, what string, limit int, visit func(yamldoc.Document) error) error {
	switch {
	case list.Node == nil:
		return nil
	case list.Node.Kind != yaml.SequenceNode:
		return list.Errorf("%s must be a list, with a line that starts with `- name:` for each", what)
	case len(list.Node.Content) > limit:
		return list.Errorf("there are more %s than the limit of %d: split the file", what, limit)
	}
	for _, item := range list.Items() {
		if err := visit(item); err != nil {
			return err
		}
	}
	return nil
}

func checkNamespace(at yamldoc.Document, namespace string) error {
	if err := object.ValidateNamespace(namespace); err != nil && namespace != "" {
		return at.Errorf("%w", err)
	}
	return nil
}

func (f *File) checkProvided(at yamldoc.Document) error {
	for name, version := range f.provided {
		if _, err := semver.NewVersion(version); version != "" && err != nil {
			return at.Errorf("provided: %.60q is not a version: write one like 1.2.3, or none", version)
		}
		if err := pkgformat.ValidateRelationName(name); err != nil {
			return at.Errorf("provided: %w", err)
		}
	}
	return nil
}

// pin refuses an empty pin, as from an unset variable, which would otherwise fit every cluster.
func (f *File) pin(file, cluster yamldoc.Document) error {
	f.clusters, f.pinnedAt = nil, cluster
	if cluster.Node != nil {
		for _, id := range append(cluster.Items(), cluster) {
			if id.Node.Kind == yaml.ScalarNode && id.Node.Value != "" {
				f.clusters = append(f.clusters, id.Node.Value)
			}
		}
	}
	if len(f.clusters) == 0 {
		return file.Errorf("cluster must be a cluster's ID, or a list of them: see `kpkg export --pin`")
	}
	return nil
}

func (f *File) layRepository(item yamldoc.Document) error {
	r := repository{repoindex.Repository{Priority: repoindex.DefaultPriority}, item}
	err := item.Fill(yamldoc.Fields{"name": &r.Name, "address": &r.Address, "priority": &r.Priority, "key": &r.Key, "allowUnsigned": &r.AllowUnsigned, "charts": &r.Charts})
	if err != nil {
		return err
	}
	_, hasKey := item.Member("key")
	if ofCharts := r.Charts || (registry.Origin{Reference: r.Address}).OnWeb(); ofCharts && !hasKey {
		r.AllowUnsigned = true
	}
	if (r.Key == "") != r.AllowUnsigned {
		return item.Errorf("a repository needs either `key:`, with the publisher's public key or its file, or `allowUnsigned: true`")
	}
	if r.Key != "" && !strings.Contains(r.Key, "-----BEGIN") {
		key, err := f.reader.readFile(item.Beside(r.Key))
		if err != nil {
			return item.Errorf("%w", err)
		}
		r.Key = string(key)
	}
	i := slices.IndexFunc(f.repositories, func(other repository) bool { return other.Name == r.Name })
	switch {
	case i < 0:
		f.repositories = append(f.repositories, r)
	case f.repositories[i].at.File == item.File:
		return item.Errorf("the repository %s is listed twice; it is also on line %d", r.Name, f.repositories[i].at.Line)
	default:
		f.repositories[i] = r
	}
	return nil
}
