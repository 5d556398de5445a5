package indexcopy

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/charts/classic"
	"kpkg.dev/kpkg/pkgformat"
)

// Content is what is to become a [Table]. The zero value is empty.
type Content struct {
	Images map[string]string
	Stamp  classic.Stamp

	packages map[string]*packageBuilds
	// versions saves parsing and storing one for each build.
	versions map[string]*semver.Version
}

type packageBuilds struct {
	builds   []build
	provides map[string]string
}

// build is an entry's JSON, with the little that its order and its row need.
type build struct {
	version  *semver.Version
	release  int
	summary  string
	keywords []string
	text     []byte
}

// Add takes a build and its JSON, which is stored as it is and must not change meanwhile.
func (c *Content) Add(m pkgformat.Manifest, text []byte) error {
	if c.packages == nil {
		c.packages, c.versions = map[string]*packageBuilds{}, map[string]*semver.Version{}
	}
	if c.versions[m.Version] == nil {
		version, err := semver.NewVersion(m.Version)
		if err != nil {
			return err
		}
		c.versions[m.Version] = version
	}
	p := c.packages[m.Name]
	if p == nil {
		p = &packageBuilds{provides: map[string]string{}}
		c.packages[m.Name] = p
	}
	p.builds = append(p.builds, build{c.versions[m.Version], m.Release, m.Summary, m.Keywords, text})
	maps.Copy(p.provides, m.Provides)
	return nil
}

// Encode writes the table.
func (c *Content) Encode(to io.Writer) error {
	t := Table{Format: tableFormat, Images: c.Images, Stamp: c.Stamp}
	var list []byte
	var offset int64
	for _, name := range slices.Sorted(maps.Keys(c.packages)) {
		p := c.packages[name]
		slices.SortStableFunc(p.builds, func(a, b build) int {
			return cmp.Or(a.version.Compare(b.version), cmp.Compare(a.release, b.release))
		})
		list = p.appendList(list[:0])
		shown := p.shown()
		t.Rows = append(t.Rows, Row{
			Name: name, Version: shown.version.Original(), Release: shown.release, Summary: shown.summary, Keywords: shown.keywords,
			Provides: slices.Sorted(maps.Keys(p.provides)), Offset: offset, Size: int64(len(list)), CRC: crc32.ChecksumIEEE(list),
		})
		offset += int64(len(list))
	}
	w := bufio.NewWriterSize(to, 256<<10)
	if err := json.NewEncoder(w).Encode(t); err != nil {
		return err
	}
	for _, row := range t.Rows {
		list = c.packages[row.Name].appendList(list[:0])
		if _, err := w.Write(list); err != nil {
			return err
		}
	}
	return w.Flush()
}

// InMemory returns the table with no file under it.
func (c *Content) InMemory() (*Table, error) {
	var data bytes.Buffer
	if err := c.Encode(&data); err != nil {
		return nil, err
	}
	return Open(bytes.NewReader(data.Bytes()), int64(data.Len()))
}

// appendList appends the sorted builds as a JSON list, newest first.
func (p *packageBuilds) appendList(list []byte) []byte {
	separator := byte('[')
	for _, b := range slices.Backward(p.builds) {
		list = append(append(list, separator), b.text...)
		separator = ','
	}
	return append(list, ']')
}

// shown returns the newest of the sorted builds, a prerelease only if there is no other.
func (p *packageBuilds) shown() build {
	for _, b := range slices.Backward(p.builds) {
		if b.version.Prerelease() == "" {
			return b
		}
	}
	return p.builds[len(p.builds)-1]
}
