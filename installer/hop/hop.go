// Package hop finds the releases that an upgrade must pass through, and describes its route. It does no I/O.
package hop

import (
	"fmt"
	"slices"

	"kpkg.dev/kpkg/pkgformat"
)

// Route is what is left of an upgrade that takes several transactions.
type Route struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	From      string `json:"from"`
	// Hops ends with the release that was asked for. The others are stops.
	Hops     []Hop    `json:"hops"`
	Warnings []string `json:"warnings,omitempty"`
}

// Hop is one upgrade of a route.
type Hop struct {
	To string `json:"to"`
	// OneWay is the boundary that it crosses, if any.
	OneWay string `json:"oneWay,omitempty"`
	// Postponed names the settings whose values the release doesn't take, and that wait for a later one.
	Postponed []string           `json:"postponed,omitempty"`
	Release   pkgformat.Manifest `json:"-"`
}

// MissingError says that no route leads to a release.
type MissingError struct {
	// Release can be reached only from a version in Range, and none is to be had. If Range is empty, each is there, but they don't join up.
	Release pkgformat.Manifest
	Range   string
}

func (e *MissingError) Error() string {
	if e.Range == "" {
		return fmt.Sprintf("no chain of releases meets all that %s and those before it ask of an upgrade", e.Release.Version)
	}
	return fmt.Sprintf("%s can be reached only through a release in %s, and there is none", e.Release.Version, e.Range)
}

// leg is the end of a possible route, from one of its stops on.
type leg struct {
	// first is that stop, or the target. It has the stops of all later releases among its own, so that the hop to it skips none of them.
	first pkgformat.Manifest
	// stops are indexes of the releases on offer, in the order of the route.
	stops []int
}

// Stops returns the fewest releases by which an instance at a version gets to the target, as indexes of
// those on offer. Of equally short routes it takes the one whose later stops come first in the offer.
func Stops(from string, target pkgformat.Manifest, offer []pkgformat.Manifest) ([]int, error) {
	var missing *MissingError
	seen := make([]bool, len(offer))
	// The search goes backwards, since only a later release knows what must come before it.
	for legs := []leg{{first: target}}; len(legs) > 0; legs = legs[1:] {
		next := legs[0]
		if next.first.UpgradesFrom(from) {
			return next.stops, nil
		}
		if lacking := lackingRange(from, next.first, offer); lacking != "" {
			if missing == nil {
				missing = &MissingError{next.first, lacking}
			}
			continue
		}
		for i, stop := range offer {
			if seen[i] || !isBetween(from, stop, next.first) || !next.first.UpgradesFrom(stop.Version) {
				continue
			}
			seen[i] = true
			stop.UpgradeThrough = slices.Concat(stop.UpgradeThrough, next.first.StopsFrom(from))
			legs = append(legs, leg{stop, slices.Concat([]int{i}, next.stops)})
		}
	}
	if missing == nil {
		missing = &MissingError{Release: target}
	}
	return nil, missing
}

// Needs returns the ranges in which an instance at a version must run a release before it can go to the target.
func Needs(from string, target pkgformat.Manifest) []string {
	if target.UpgradesFrom(from) {
		return nil
	}
	ranges := target.StopsFrom(from)
	if !pkgformat.InRange(from, target.UpgradeFrom) {
		ranges = append(ranges, target.UpgradeFrom)
	}
	return ranges
}

// lackingRange returns the first range that the target needs, and in which nothing is on offer.
func lackingRange(from string, target pkgformat.Manifest, offer []pkgformat.Manifest) string {
	for _, needed := range Needs(from, target) {
		serves := func(m pkgformat.Manifest) bool {
			return isBetween(from, m, target) && pkgformat.InRange(m.Version, needed)
		}
		if !slices.ContainsFunc(offer, serves) {
			return needed
		}
	}
	return ""
}

func isBetween(from string, stop, to pkgformat.Manifest) bool {
	return pkgformat.CompareVersions(from, stop.Version) < 0 && pkgformat.CompareVersions(stop.Version, to.Version) < 0
}
