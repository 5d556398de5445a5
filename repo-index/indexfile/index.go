// Package indexfile reads and writes a repository's index. It is not for import.
package indexfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/repo-index/indexcopy"
)

const (
	// Format is the newest version of the index that this kpkg reads. It writes the oldest that can hold the entries.
	Format = 2
	// Name is the index's name in a repository that is a folder.
	Name = "index.json"
)

var errIndexTooLarge = fmt.Errorf("the index is larger than the limit of %d MiB", registry.MaxIndexBytes>>20)

// Index lists a repository's packages, with all that resolving needs.
type Index struct {
	Format int `json:"format"`
	// Serial repeats the number in the edition's tag, where the signature covers it.
	Serial int64 `json:"serial,omitempty"`
	// Signer is the fingerprint of the publisher's key. It proves nothing, and serves to warn other publishers off.
	Signer string `json:"signer,omitempty"`
	// Replaces lists the editions that this one has taken account of.
	Replaces []registry.Edition `json:"replaces,omitempty"`
	// Images maps a default image to the path of its copy, below the repository.
	Images   map[string]string `json:"images,omitempty"`
	Packages []Entry           `json:"packages"`
}

// Entry is one build of a package.
type Entry struct {
	pkgformat.Manifest
	Digest string `json:"digest"`
	// URL is set only in the copy of a classic repository's index, where Digest may be empty.
	URL string `json:"url,omitempty"`
}

// CompareEntries orders by name, and then oldest first.
func CompareEntries(a, b Entry) int {
	if a.Name != b.Name {
		return cmp.Compare(a.Name, b.Name)
	}
	return pkgformat.Compare(a.Manifest, b.Manifest)
}

// Encode returns the index of some builds: the same bytes, whatever their order.
func Encode(entries []Entry) ([]byte, error) { return Index{Packages: entries}.Encode() }

// Encode returns the index in the oldest format that can hold its entries.
func (x Index) Encode() ([]byte, error) {
	x.Format, x.Packages = 1, append([]Entry{}, x.Packages...)
	slices.SortFunc(x.Packages, CompareEntries)
	for i, entry := range x.Packages {
		if i > 0 && CompareEntries(x.Packages[i-1], entry) == 0 {
			return nil, fmt.Errorf("%s %s is in the repository twice", entry.Name, entry.FullVersion())
		}
		x.Format = max(x.Format, entry.Runtime.Format())
		x.Packages[i].Description = "" // long, and in the package itself
	}
	data, err := json.Marshal(x)
	if len(data) > registry.MaxIndexBytes {
		return nil, errIndexTooLarge
	}
	if err := pkgformat.CheckJSON(data); err != nil {
		return nil, fmt.Errorf("the index is too large: %w", err)
	}
	return data, err
}

// CheckEdition refuses an index that was tagged as another edition than its own.
func (x Index) CheckEdition(edition registry.Edition) error {
	if x.Serial != edition.Serial() {
		return fmt.Errorf("%w: it is the older edition %d, tagged as %s", registry.ErrBadIndex, x.Serial, edition)
	}
	return nil
}

// EntriesIn returns a package's builds, newest first.
func EntriesIn(t *indexcopy.Table, name string) ([]Entry, error) {
	data, err := t.Builds(name)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	err = json.Unmarshal(data, &entries)
	return entries, err
}
