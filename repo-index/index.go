// Package repoindex finds packages: by name in a repository's index, or by
// address in a registry or file. It is part of kpkg's implementation, and is
// not for import by other modules.
package repoindex

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/charts/classic"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

const (
	// IndexFormat is the newest version of the index that this kpkg reads. It writes the oldest that can hold the entries.
	IndexFormat = 2
	// IndexFile is the index's name in a repository that is a folder.
	IndexFile = "index.json"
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

	stamp classic.Stamp
}

// Entry is one build of a package.
type Entry struct {
	pkgformat.Manifest
	Digest string `json:"digest"`
	// URL is set only in the copy of a classic repository's index, where Digest may be empty.
	URL string `json:"url,omitempty"`
}

func compareEntries(a, b Entry) int {
	if a.Name != b.Name {
		return cmp.Compare(a.Name, b.Name)
	}
	return pkgformat.Compare(a.Manifest, b.Manifest)
}

// EncodeIndex returns the index of some builds: the same bytes, whatever their order.
func EncodeIndex(entries []Entry) ([]byte, error) { return Index{Packages: entries}.encode() }

func (x Index) encode() ([]byte, error) {
	x.Format, x.Packages = 1, append([]Entry{}, x.Packages...)
	slices.SortFunc(x.Packages, compareEntries)
	for i, entry := range x.Packages {
		if i > 0 && compareEntries(x.Packages[i-1], entry) == 0 {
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

// ParseIndex reads an index, and sorts it by name and then oldest first. Fields that it doesn't know are ignored.
func ParseIndex(data []byte) (Index, error) {
	if len(data) > registry.MaxIndexBytes {
		return Index{}, errIndexTooLarge
	}
	if err := pkgformat.CheckJSON(data); err != nil {
		return Index{}, fmt.Errorf("%w: %w", registry.ErrBadIndex, err)
	}
	var index Index
	err := json.Unmarshal(data, &index)
	if index.Format > IndexFormat {
		return Index{}, fmt.Errorf("the index has format %d, and this kpkg reads up to %d: %w", index.Format, IndexFormat, pkgformat.ErrNewerFormat)
	}
	if err == nil && index.Format < 1 {
		err = errors.New("it has no format number")
	}
	for i := 0; err == nil && i < len(index.Packages); i++ {
		entry := index.Packages[i]
		err = cmp.Or(registry.ValidateDigest(entry.Digest), entry.Validate())
		if err != nil {
			err = fmt.Errorf("its entry for %.60q: %w", entry.Name, err)
		}
	}
	if err != nil {
		return Index{}, fmt.Errorf("%w: %w", registry.ErrBadIndex, err)
	}
	slices.SortFunc(index.Packages, compareEntries)
	return index, nil
}
