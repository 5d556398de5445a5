package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/packages/internal/addon"
	"kpkg.dev/kpkg/sdk"
)

// Upstream puts these on every CRD, so they tell what a cluster has whoever installed it.
const (
	versionAnnotation = group + "/bundle-version"
	channelAnnotation = group + "/channel"
)

// liveCRDs are those of a bundle's CRDs that the cluster has.
type liveCRDs []addon.Object

func readLive(c *sdk.Context, names []string) (liveCRDs, error) {
	var live liveCRDs
	for _, name := range names {
		var crd addon.Object
		err := c.Get(sdk.Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: name}, &crd)
		if err == nil {
			live = append(live, crd)
		} else if !errors.Is(err, sdk.ErrNotFound) {
			return nil, err
		}
	}
	return live, nil
}

// checkVersions refuses a downgrade, and reports whether any CRD is older than the package's version.
func (live liveCRDs) checkVersions(version string) (upgrades bool, err error) {
	const advice = "Packages that need Gateway API use the CRDs as they are"
	wanted, _ := parseVersion(version)
	for _, crd := range live {
		text := crd.Metadata.Annotations[versionAnnotation]
		found, known := parseVersion(text)
		switch order := slices.Compare(found, wanted); {
		case !known:
			return false, fmt.Errorf("can't tell whether %s would be a downgrade: the CRD %s has %q as its %s\n%s", version, crd.Metadata.Name, text, versionAnnotation, advice)
		case order > 0:
			return false, fmt.Errorf("the CRD %s is from Gateway API %s, and a downgrade to %s would drop fields from stored objects\n%s. To manage them, take a later version of this package",
				crd.Metadata.Name, text, version, advice)
		case order < 0:
			upgrades = true
		}
	}
	return upgrades, nil
}

// parseVersion gives numbers that sort as releases do: the version's three, and then 0 for a prerelease or else 1.
// A build from upstream's main branch calls itself v0.0.0-dev, and has no place in that order.
func parseVersion(text string) (numbers []int, known bool) {
	release, _, isPrerelease := strings.Cut(strings.TrimPrefix(text, "v"), "-")
	for part := range strings.SplitSeq(release, ".") {
		number, err := strconv.Atoi(part)
		if err != nil {
			return nil, false
		}
		numbers = append(numbers, number)
	}
	if len(numbers) != 3 || release == "0.0.0" {
		return nil, false
	}
	if isPrerelease {
		return append(numbers, 0), true
	}
	return append(numbers, 1), true
}

// checkChannel refuses a change either way. One loses the experimental fields of stored objects, and so the other can't be taken back.
func (live liveCRDs) checkChannel(wanted string) error {
	var others []string
	var otherChannel string
	for _, crd := range live {
		if channel := crd.Metadata.Annotations[channelAnnotation]; channel != wanted {
			others, otherChannel = append(others, crd.Metadata.Name), channel
		}
	}
	switch len(others) {
	case 0:
		return nil
	case len(live):
		return fmt.Errorf("the cluster's Gateway API is of the channel %q, which can't be changed to %s in place\n"+
			"Add --set channel=%[1]s. To change it all the same, save your Gateways and routes, and delete the CRDs", otherChannel, wanted)
	}
	return fmt.Errorf("the cluster's Gateway API mixes channels, and these CRDs can't be changed to %s in place: %s\n"+
		"Packages that need Gateway API use the CRDs as they are. To have one channel, save the objects of those kinds, and delete those CRDs", wanted, strings.Join(others, ", "))
}
