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

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

const (
	// IndexFormat is the version of the index that this kpkg writes, and the newest that it reads.
	IndexFormat = 1
	// IndexFile is the index's name in a repository that is a folder.
	IndexFile = "index.json"
	// MaxIndexBytes is the size of the largest index.
	MaxIndexBytes = 128 << 20
)

// Index lists a repository's packages, with all that resolving needs.
type Index struct {
	Format   int     `json:"format"`
	Packages []Entry `json:"packages"`
}

// Entry is one build of a package.
type Entry struct {
	pkgformat.Manifest
	Digest string `json:"digest"`
}

// EncodeIndex returns the index of some builds: the same bytes, whatever their order.
func EncodeIndex(entries []Entry) ([]byte, error) {
	order := func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), pkgformat.Compare(a.Manifest, b.Manifest))
	}
	index := Index{Format: IndexFormat, Packages: append([]Entry{}, entries...)}
	slices.SortFunc(index.Packages, order)
	for i, entry := range index.Packages {
		if i > 0 && order(index.Packages[i-1], entry) == 0 {
			return nil, fmt.Errorf("%s %s is in the repository twice", entry.Name, entry.FullVersion())
		}
		index.Packages[i].Description = "" // long, and in the package itself
	}
	return json.Marshal(index)
}

// ParseIndex reads an index. Fields that it doesn't know are ignored.
func ParseIndex(data []byte) (Index, error) {
	if len(data) > MaxIndexBytes {
		return Index{}, fmt.Errorf("the index is larger than the limit of %d MiB", MaxIndexBytes>>20)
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
		err = cmp.Or(pkgformat.ValidateName(index.Packages[i].Name), registry.ValidateDigest(index.Packages[i].Digest))
	}
	if err != nil {
		return Index{}, fmt.Errorf("the index is not valid: %w", err)
	}
	return index, nil
}

func (x Index) names() []string {
	var names []string
	for _, entry := range x.Packages {
		names = append(names, entry.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
