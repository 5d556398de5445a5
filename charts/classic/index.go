package classic

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"
	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

const (
	indexFile = "index.yaml"
	// MaxIndexBytes is about twice the largest public index.
	MaxIndexBytes = 64 << 20
	// maxIndexMarks is what an ordinary index of that size has.
	maxIndexMarks = 6_000_000
)

// Stamp tells one state of an index from the next.
type Stamp struct {
	ETag   string `json:"etag,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// Entry is one version of a chart.
type Entry struct {
	pkgformat.Manifest
	// Digest is that of the archive, or empty if the index doesn't give it.
	Digest string
	// URL may be relative to the repository, or an oci:// address with a tag.
	URL string
}

// Index returns the repository's charts, unless they are those that known stands for. Then changed is false.
func (c *Client) Index(ctx context.Context, known Stamp) (entries []Entry, stamp Stamp, changed bool, err error) {
	// A date alone would miss a change within its second, so it is not asked by.
	header := http.Header{}
	if known.ETag != "" {
		header.Set("If-None-Match", known.ETag)
	}
	data, answer, err := c.get(ctx, indexFile, MaxIndexBytes, header)
	if err != nil {
		return nil, known, false, err
	}
	if data == nil && known.ETag != "" {
		return nil, known, false, nil
	}
	stamp = Stamp{ETag: answer.Get("ETag"), Digest: digest.FromBytes(data).String()}
	if stamp.Digest == known.Digest {
		return nil, known, false, nil
	}
	entries, err = ParseIndex(data)
	if err != nil {
		return nil, known, false, fmt.Errorf("%s%s is not the index of a chart repository: %w", c.address, indexFile, err)
	}
	return entries, stamp, true, nil
}

// ParseIndex reads an index.yaml. As Helm does, it passes over the entries that are not valid.
func ParseIndex(data []byte) ([]Entry, error) {
	if yamldoc.CountMarks(data) > maxIndexMarks {
		return nil, fmt.Errorf("it has more lines, keys and items than the limit of %d", maxIndexMarks)
	}
	if entries, ok := parseInParts(data, partBytes); ok {
		return entries, nil
	}
	return parseWhole(data)
}

// document is what kpkg reads of an index.
type document struct {
	APIVersion string `yaml:"apiVersion"`
	Entries    charts
}

// charts lists the versions of each chart.
type charts map[string][]struct {
	Version, Description, Home, Digest string
	URLs                               []string `yaml:"urls"`
}

// fatal drops a TypeError, after which the rest has been read all the same.
func fatal(err error) error {
	if _, partial := errors.AsType[*yaml.TypeError](err); partial {
		return nil
	}
	return err
}

func parseWhole(data []byte) ([]Entry, error) {
	var index document
	if err := fatal(yaml.Unmarshal(data, &index)); err != nil {
		return nil, err
	}
	if index.APIVersion == "" {
		return nil, errors.New("it has no apiVersion")
	}
	return index.Entries.valid(), nil
}

func (c charts) valid() []Entry {
	var entries []Entry
	for name, versions := range c {
		for _, version := range versions {
			manifest, err := pkgformat.ChartInfo{Name: name, Version: version.Version, Description: version.Description, Home: version.Home}.Manifest()
			if err != nil || len(version.URLs) == 0 {
				continue
			}
			entry := Entry{Manifest: manifest, URL: version.URLs[0]}
			sum := digest.NewDigestFromEncoded(digest.SHA256, strings.TrimPrefix(version.Digest, "sha256:"))
			// For a chart in a registry, some indexes give the digest of its manifest.
			if sum.Validate() == nil && !strings.HasPrefix(entry.URL, "oci://") {
				entry.Digest = sum.String()
			}
			entries = append(entries, entry)
		}
	}
	return entries
}
