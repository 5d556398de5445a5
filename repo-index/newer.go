package repoindex

import (
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// Newer is what a release's origin has from that release on. Each list is newest first.
type Newer struct {
	// Within is the release's series, OneWay the rest of its major version, and Majors all after that.
	Within, OneWay, Majors []Build

	series pkgformat.Series
}

// ListNewer looks up what a release could move to. InRange returns its origin's builds in a range, newest first.
func ListNewer(own pkgformat.Manifest, inRange func(versionRange string) ([]Build, error)) (Newer, error) {
	newer := Newer{series: pkgformat.SeriesOf(own)}
	list := func(versionRange string) ([]Build, error) {
		builds, err := inRange(versionRange)
		if errors.Is(err, registry.ErrNoVersion) {
			err = nil
		}
		newer.series = newer.series.With(Manifests(builds)...)
		return builds, err
	}
	// A registry gives only its newest few in a range, so each part is asked for by itself, and again once a boundary has narrowed it.
	var err error
	newer.Majors, err = list(fmt.Sprintf(">=%d", pkgformat.MajorOf(own.Version)+1))
	asked := pkgformat.SeriesOf(own).Range()
	var builds []Build
	for err == nil {
		builds, err = list(asked)
		builds = slices.DeleteFunc(builds, func(b Build) bool { return pkgformat.Compare(b.Manifest, own) < 0 })
		newer.OneWay = append(newer.OneWay, slices.DeleteFunc(slices.Clone(builds), newer.holds)...)
		if newer.series.Range() == asked {
			break
		}
		asked = newer.series.Range()
	}
	newer.Within = slices.DeleteFunc(builds, func(b Build) bool { return !newer.holds(b) })
	// With prereleases allowed, those of a boundary are in both ranges.
	seen := map[string]bool{}
	newer.OneWay = slices.DeleteFunc(newer.OneWay, func(b Build) bool {
		again := seen[b.Tag()]
		seen[b.Tag()] = true
		return again
	})
	return newer, err
}

func (n *Newer) holds(build Build) bool { return n.series.Holds(build.Manifest) }

// All returns the three lists as one, newest first.
func (n *Newer) All() []Build { return slices.Concat(n.Majors, n.OneWay, n.Within) }

// Notices says what an upgrade of an instance leaves unless it is asked, and how to ask.
func (n *Newer) Notices(name string) []string {
	var notices []string
	add := func(what string, builds []Build) {
		if len(builds) == 0 {
			return
		}
		text := fmt.Sprintf("%s has a newer %s, %s", name, what, builds[0].Version)
		if boundary, crosses := n.series.Boundary(builds[0].Manifest); crosses {
			text += ", past the one-way boundary at " + boundary
		}
		notices = append(notices, fmt.Sprintf("%s. To move to it: kpkg upgrade %s@%s", text, name, builds[0].Version))
	}
	add("version", n.OneWay)
	add("major version", n.Majors)
	return notices
}
