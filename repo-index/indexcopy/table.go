// Package indexcopy stores this machine's copies of indexes, in a form that is quick to open. It is part of
// kpkg's implementation, and is not for import by other modules.
package indexcopy

import (
	"bufio"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"kpkg.dev/kpkg/charts/classic"
)

const tableFormat = 1

// ErrDamaged marks a copy that can't be read.
var ErrDamaged = errors.New("this machine's copy of the index is damaged")

// Table is an index as it is cached: a line of JSON with a row for each
// package, and then each package's builds, which are read only on demand.
type Table struct {
	Format int               `json:"format"`
	Images map[string]string `json:"images,omitempty"`
	Stamp  classic.Stamp     `json:"stamp,omitzero"`
	// Rows is sorted by name.
	Rows []Row `json:"rows"`

	body *io.SectionReader
}

// Row describes a package by its newest build, a prerelease only if there is no other.
type Row struct {
	Name     string   `json:"name"`
	Version  string   `json:"version"`
	Release  int      `json:"release"`
	Summary  string   `json:"summary,omitempty"`
	Keywords []string `json:"keywords,omitempty"`
	// Provides has what any of the builds provides.
	Provides []string `json:"provides,omitempty"`
	Offset   int64    `json:"offset"`
	Size     int64    `json:"size"`
	CRC      uint32   `json:"crc"`
}

// Open reads the rows of what [Content.Encode] has written. The table goes on using r.
func Open(r io.ReaderAt, size int64) (*Table, error) {
	head, err := bufio.NewReaderSize(io.NewSectionReader(r, 0, size), 64<<10).ReadBytes('\n')
	var t Table
	if err != nil || json.Unmarshal(head, &t) != nil || t.Format != tableFormat {
		return nil, ErrDamaged
	}
	t.body = io.NewSectionReader(r, int64(len(head)), size-int64(len(head)))
	var end int64
	for _, row := range t.Rows {
		if row.Offset != end || row.Size < 0 || row.Size > size-end {
			return nil, ErrDamaged
		}
		end += row.Size
	}
	if end != t.body.Size() {
		return nil, ErrDamaged
	}
	return &t, nil
}

func (t *Table) find(name string) (Row, bool) {
	i, ok := slices.BinarySearchFunc(t.Rows, name, func(r Row, name string) int { return strings.Compare(r.Name, name) })
	if !ok {
		return Row{}, false
	}
	return t.Rows[i], true
}

func (t *Table) read(r Row) ([]byte, error) {
	data := make([]byte, r.Size)
	if n, _ := t.body.ReadAt(data, r.Offset); n < len(data) || crc32.ChecksumIEEE(data) != r.CRC {
		return nil, ErrDamaged
	}
	return data, nil
}

// Builds returns the JSON list of a package's builds, newest first. It is empty for an unknown name.
func (t *Table) Builds(name string) ([]byte, error) {
	r, ok := t.find(name)
	if !ok {
		return []byte("[]"), nil
	}
	return t.read(r)
}

// Intact reads all the builds, and reports whether they are as they were written.
func (t *Table) Intact() bool {
	return !slices.ContainsFunc(t.Rows, func(r Row) bool {
		_, err := t.read(r)
		return err != nil
	})
}
