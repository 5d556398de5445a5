package pkgformat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// Format is the newest version of the artifact that this kpkg reads. It writes the oldest that will do: see [Runtime.Format].
const Format = 2

// ErrNewerFormat marks data that only a later kpkg can read.
var ErrNewerFormat = errors.New("upgrade kpkg to use it")

// Metadata is an artifact's config blob: all that is known without its program.
type Metadata struct {
	Format int `json:"format"`
	Manifest
	Schema  json.RawMessage `json:"schema,omitempty"`
	Images  []string        `json:"images,omitempty"`
	Entries []string        `json:"entries,omitempty"`
	Actions []Action        `json:"actions,omitempty"`
}

// Action is something that `kpkg run` can ask of an instance.
type Action struct {
	Name    string `json:"name"`
	Summary string `json:"summary,omitempty"`
	// ReadOnly says that it changes no object and runs no step, and so runs outside any transaction.
	ReadOnly bool `json:"readOnly,omitempty"`
}

// Handles reports whether the program lists an entry point.
func (m Metadata) Handles(entry string) bool { return slices.Contains(m.Entries, entry) }

// ParseMetadata reads a config blob. Fields that it doesn't know are ignored.
func ParseMetadata(data []byte) (Metadata, error) {
	var m Metadata
	// A newer format may change the type of a field, so its number counts before any such error.
	err := json.Unmarshal(data, &m)
	switch {
	case m.Format > Format:
		return Metadata{}, fmt.Errorf("the package has format %d, and this kpkg reads up to %d: %w", m.Format, Format, ErrNewerFormat)
	case err == nil && m.Format < 1:
		err = errors.New("it has no format number")
	case err == nil:
		err = m.Validate()
	}
	if err != nil {
		return Metadata{}, fmt.Errorf("its metadata is not valid: %w", err)
	}
	return m, nil
}

// Compare orders builds by semantic version, then by release. Invalid versions come first.
func Compare(a, b Manifest) int {
	av, aErr := semver.NewVersion(a.Version)
	bv, bErr := semver.NewVersion(b.Version)
	switch {
	case aErr != nil && bErr != nil:
		return cmp.Or(cmp.Compare(a.Version, b.Version), cmp.Compare(a.Release, b.Release))
	case aErr != nil:
		return -1
	case bErr != nil:
		return 1
	}
	return cmp.Or(av.Compare(bv), cmp.Compare(a.Release, b.Release))
}

// FullVersion joins version and release for display, as in "1.2.3-1". A chart has no release.
func (m Manifest) FullVersion() string {
	if m.Release == 0 {
		return m.Version
	}
	return m.Version + "-" + strconv.Itoa(m.Release)
}

// Tag returns the OCI tag of a build, as in "1.2.3_r1". No version holds an
// underscore, so one can both set off the release and stand for "+". A chart's tag is as Helm writes it.
func (m Manifest) Tag() string {
	tag := strings.ReplaceAll(m.Version, "+", "_")
	if m.Release == 0 {
		return tag
	}
	return tag + "_r" + strconv.Itoa(m.Release)
}

// ParseChartTag is [ParseTag] for the tag of a chart, which may start with a "v".
func ParseChartTag(tag string) (Manifest, bool) {
	version := strings.ReplaceAll(strings.TrimPrefix(tag, "v"), "_", "+")
	_, err := semver.StrictNewVersion(version)
	return Manifest{Version: version}, err == nil
}

// ParseTag undoes [Manifest.Tag], giving only Version and Release. It reports
// false for any other tag, such as a signature's.
func ParseTag(tag string) (Manifest, bool) {
	at := strings.LastIndex(tag, "_r")
	if at < 0 {
		return Manifest{}, false
	}
	release, err := strconv.Atoi(tag[at+2:])
	m := Manifest{Version: strings.ReplaceAll(tag[:at], "_", "+"), Release: release}
	if err != nil || release < 1 || validateVersion(m.Version) != nil || m.Tag() != tag {
		return Manifest{}, false
	}
	return m, true
}
