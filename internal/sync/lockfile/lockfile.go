// Package lockfile reads, updates and writes a packages.lock. It is not for import.
package lockfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/internal/wholefile"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	repoindex "kpkg.dev/kpkg/repo-index"
)

const (
	currentFormat = 1
	header        = "# Written by kpkg. Commit it, and change it with `kpkg lock`.\n"
)

// Lock is a packages.lock.
type Lock struct {
	Format int `yaml:"format"`
	// ID tells the file from others of its name, wherever it is checked out.
	ID   string `yaml:"id"`
	Pins []Pin  `yaml:"packages"`

	// Path is where it is kept.
	Path string `yaml:"-"`
	// saved is what the file holds, in the form that it would be written in. It is nil if there is none.
	saved []byte
	// fetched says that it is in a checkout, and so is never written.
	fetched bool
}

// Binding reports whether the lock is one that can't be added to, as it was fetched with its file.
func (l *Lock) Binding() bool { return l.fetched && l.saved != nil }

// Exists reports whether the lock was read from a file, or has been written to one.
func (l *Lock) Exists() bool { return l.saved != nil }

// Pin is one build that the file needs.
type Pin struct {
	Name    string `yaml:"name" json:"name"`
	Version string `yaml:"version" json:"version"`
	Release int    `yaml:"release,omitempty" json:"release,omitempty"`
	// Request is the entry's package and range. It is empty for a dependency.
	Request string `yaml:"request,omitempty" json:"request,omitempty"`
	Source  string `yaml:"source" json:"source"`
	// Digest is empty for a base package and a source folder, whose digests depend on what built them.
	Digest string `yaml:"digest,omitempty" json:"digest,omitempty"`
	// Overlays, if not empty, names the only overriding files that need it.
	Overlays []string `yaml:"overlays,omitempty,flow" json:"overlays,omitempty"`

	// Series is known only for a pin that this command has chosen.
	Series pkgformat.Series `yaml:"-" json:"-"`
}

func (p Pin) String() string { return p.Name + " " + p.Manifest().FullVersion() }

// Manifest has only the name, the version and the release.
func (p Pin) Manifest() pkgformat.Manifest {
	return pkgformat.Manifest{Name: p.Name, Version: p.Version, Release: p.Release}
}

// Same allows a digest to be at another source, such as a mirror.
func (p Pin) Same(other Pin) bool {
	sourceAgrees := p.Digest != "" || p.Source == other.Source
	return p.Name == other.Name && p.Request == other.Request && p.Digest == other.Digest && sourceAgrees && p.String() == other.String()
}

// IsVersionOf goes by the name, the version and the release.
func (p Pin) IsVersionOf(build repoindex.Build) bool {
	return p.Name == build.Name && p.Version == build.Version && p.Release == build.Release
}

// IsEarlierReleaseOf reports whether a base package has replaced the pinned one with a later release of the same
// version. A kpkg holds only one release of each version, so without this a new kpkg would break every lock.
func (p Pin) IsEarlierReleaseOf(build repoindex.Build) bool {
	bothBase := p.Source == repoindex.Base && p.Digest == "" && build.Origin.Repository == repoindex.Base
	return bothBase && p.Name == build.Name && p.Version == build.Version && p.Release < build.Release
}

// Read reads the lock that is beside a file. It is empty if there is none. Fetched says that they are in a checkout.
func Read(file string, readFile func(path string) ([]byte, error), fetched bool) (*Lock, error) {
	lock := &Lock{Format: currentFormat, Path: strings.TrimSuffix(file, filepath.Ext(file)) + ".lock", fetched: fetched}
	data, err := readFile(lock.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return lock, nil
	}
	if err == nil {
		err = lock.decode(data)
	}
	if err != nil && !errors.Is(err, pkgformat.ErrNewerFormat) {
		err = fmt.Errorf("%w\nRestore the lock from Git, or delete it and run `kpkg lock`", err)
	}
	return lock, err
}

var conflictMark = regexp.MustCompile(`(?m)^<{7} `)

func (l *Lock) decode(data []byte) error {
	if conflictMark.Match(data) {
		return fmt.Errorf("%s has an unresolved merge conflict", l.Path)
	}
	documents, err := yamldoc.ReadDocuments(l.Path, data)
	if err != nil {
		return err
	}
	if len(documents) != 1 {
		return fmt.Errorf("%s must hold one document, and has %d", l.Path, len(documents))
	}
	d := documents[0]
	if format, _ := d.Member("format"); format.Node != nil && format.Node.Value != strconv.Itoa(currentFormat) {
		return format.Errorf("this kpkg reads locks of format %d, not %.20q: %w", currentFormat, format.Node.Value, pkgformat.ErrNewerFormat)
	}
	var pins yamldoc.Document
	if err := d.Fill(yamldoc.Fields{"format": &l.Format, "id": &l.ID, "packages": &pins}); err != nil {
		return err
	}
	if l.ID == "" {
		return d.Errorf("the lock has no id")
	}
	for _, item := range pins.Items() {
		var p Pin
		err := item.Fill(yamldoc.Fields{
			"name": &p.Name, "version": &p.Version, "release": &p.Release, "request": &p.Request, "source": &p.Source, "digest": &p.Digest, "overlays": &p.Overlays,
		})
		if err != nil {
			return err
		}
		if p.Name == "" || p.Version == "" || p.Source == "" {
			return item.Errorf("a pin needs a name, a version and a source")
		}
		l.Pins = append(l.Pins, p)
	}
	l.saved, err = l.encode()
	return err
}

func (l *Lock) encode() ([]byte, error) {
	slices.SortStableFunc(l.Pins, func(a, b Pin) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Request, b.Request), pkgformat.Compare(b.Manifest(), a.Manifest()), cmp.Compare(a.Digest, b.Digest))
	})
	text := bytes.NewBufferString(header)
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	err := encoder.Encode(l)
	return text.Bytes(), err
}

// Write saves the lock, whole or not at all, unless the file says the same already. It reports whether it wrote.
func (l *Lock) Write() (bool, error) {
	data, err := l.encode()
	if err != nil || l.fetched || bytes.Equal(data, l.saved) {
		return false, err
	}
	if err := wholefile.Write(l.Path, data, 0o666); err != nil {
		return false, fmt.Errorf("can't write %s: %w\nRun `kpkg lock` where it can be written, and use --frozen here", l.Path, err)
	}
	l.saved = data
	return true, nil
}

// Update makes the lock hold the pins that a file needs, under the named overlay or none. It returns those that came and went.
func (l *Lock) Update(needed []Pin, overlay string) (added, dropped []Pin) {
	var pins []Pin
	for _, pin := range needed {
		if slices.ContainsFunc(pins, pin.Same) {
			continue
		}
		pin.Overlays = []string{overlay}
		if i := slices.IndexFunc(l.Pins, pin.Same); i >= 0 {
			pin = l.Pins[i]
		} else {
			added = append(added, pin)
			if replaced := slices.IndexFunc(l.Pins, pin.Replaces); replaced >= 0 {
				pin.Overlays = l.Pins[replaced].Overlays
			}
		}
		if overlay == "" {
			pin.Overlays = nil
		} else if len(pin.Overlays) > 0 {
			pin.Overlays = slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(pin.Overlays), overlay))))
		}
		pins = append(pins, pin)
	}
	for _, old := range l.Pins {
		if slices.ContainsFunc(pins, old.Same) {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(old.Overlays), func(name string) bool { return name == overlay })
		isOfBaseFile := overlay != "" && len(old.Overlays) == 0
		stays := len(others) > 0 || isOfBaseFile
		old.Overlays = others
		if stays && !slices.ContainsFunc(added, func(pin Pin) bool { return pin.Replaces(old) }) {
			pins = append(pins, old)
		} else {
			dropped = append(dropped, old)
		}
	}
	l.Pins = pins
	return added, dropped
}

// Replaces reports whether a new pin takes an old one's place for every cluster that shares the lock.
func (p Pin) Replaces(old Pin) bool {
	samePackage := p.Request == old.Request && p.Name == old.Name && p.Source == old.Source
	_, crosses := p.Series.Boundary(old.Manifest())
	sameSeries := !crosses && pkgformat.MajorOf(p.Version) == pkgformat.MajorOf(old.Version)
	return samePackage && (p.Request != "" || sameSeries)
}
