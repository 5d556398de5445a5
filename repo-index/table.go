package repoindex

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/charts/classic"
)

const tableFormat = 1

var errDamagedTable = errors.New("this machine's copy of the index is damaged")

// table is an index as it is cached: a line of JSON with a row for each
// package, and then each package's builds, which are read only on demand.
type table struct {
	Format int               `json:"format"`
	Images map[string]string `json:"images,omitempty"`
	Stamp  classic.Stamp     `json:"stamp,omitzero"`
	// Rows is sorted by name.
	Rows []row `json:"rows"`

	body *io.SectionReader
}

// row describes a package by its newest build, a prerelease only if there is no other.
type row struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Release int    `json:"release"`
	Summary string `json:"summary,omitempty"`
	// Provides has what any of the builds provides.
	Provides []string `json:"provides,omitempty"`
	Offset   int64    `json:"offset"`
	Size     int64    `json:"size"`
	CRC      uint32   `json:"crc"`
}

func isPrerelease(version string) bool {
	v, err := semver.NewVersion(version)
	return err == nil && v.Prerelease() != ""
}

// encodeTable takes an index from [ParseIndex].
func encodeTable(index Index) ([]byte, error) {
	t := table{Format: tableFormat, Images: index.Images, Stamp: index.stamp}
	var body []byte
	for rest := index.Packages; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].Name == rest[0].Name {
			n++
		}
		builds := slices.Clone(rest[:n])
		rest = rest[n:]
		slices.Reverse(builds)
		data, err := json.Marshal(builds)
		if err != nil {
			return nil, err
		}
		provides := map[string]string{}
		for _, build := range builds {
			maps.Copy(provides, build.Provides)
		}
		shown := builds[max(0, slices.IndexFunc(builds, func(e Entry) bool { return !isPrerelease(e.Version) }))]
		t.Rows = append(t.Rows, row{
			Name: shown.Name, Version: shown.Version, Release: shown.Release, Summary: shown.Summary,
			Provides: slices.Sorted(maps.Keys(provides)), Offset: int64(len(body)), Size: int64(len(data)), CRC: crc32.ChecksumIEEE(data),
		})
		body = append(body, data...)
	}
	head, err := json.Marshal(t)
	return slices.Concat(head, []byte("\n"), body), err
}

func openTable(r io.ReaderAt, size int64) (*table, error) {
	head, err := bufio.NewReaderSize(io.NewSectionReader(r, 0, size), 64<<10).ReadBytes('\n')
	var t table
	if err != nil || json.Unmarshal(head, &t) != nil || t.Format != tableFormat {
		return nil, errDamagedTable
	}
	t.body = io.NewSectionReader(r, int64(len(head)), size-int64(len(head)))
	var end int64
	for _, row := range t.Rows {
		if row.Offset != end || row.Size < 0 || row.Size > size-end {
			return nil, errDamagedTable
		}
		end += row.Size
	}
	if end != t.body.Size() {
		return nil, errDamagedTable
	}
	return &t, nil
}

func tableOf(data []byte) (*table, error) { return openTable(bytes.NewReader(data), int64(len(data))) }

func (t *table) find(name string) (row, bool) {
	i, ok := slices.BinarySearchFunc(t.Rows, name, func(r row, name string) int { return strings.Compare(r.Name, name) })
	if !ok {
		return row{}, false
	}
	return t.Rows[i], true
}

func (t *table) read(r row) ([]byte, error) {
	data := make([]byte, r.Size)
	if n, _ := t.body.ReadAt(data, r.Offset); n < len(data) || crc32.ChecksumIEEE(data) != r.CRC {
		return nil, errDamagedTable
	}
	return data, nil
}

// entries returns a package's builds, newest first.
func (t *table) entries(name string) ([]Entry, error) {
	r, ok := t.find(name)
	if !ok {
		return nil, nil
	}
	data, err := t.read(r)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	err = json.Unmarshal(data, &entries)
	return entries, err
}

func (t *table) intact() bool {
	return !slices.ContainsFunc(t.Rows, func(r row) bool {
		_, err := t.read(r)
		return err != nil
	})
}
