package sdk

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
)

// Previous is the release that an upgrade leaves.
type Previous struct {
	Version string

	config json.RawMessage
}

// Config reads the settings being left, which have the shape that Version gave them.
func (p *Previous) Config(into any) error {
	if err := decodeIfSet(p.config, into); err != nil {
		return fmt.Errorf("read the settings of version %s: %w", p.Version, err)
	}
	return nil
}

// Before reports whether the release being left is older than version, such as "2" or "1.4.0".
// It is false when none is being left, so c.From.Before("2") picks a migration in any run.
func (p *Previous) Before(version string) bool {
	return p != nil && CompareVersions(p.Version, version) < 0
}

// CompareVersions orders semantic versions, and returns -1, 0 or 1.
// A missing minor or patch number counts as 0.
func CompareVersions(a, b string) int {
	coreA, preA := splitVersion(a)
	coreB, preB := splitVersion(b)
	if order := compareIdentifiers(coreA, coreB); order != 0 {
		return order
	}
	if preA == "" || preB == "" {
		return cmp.Compare(len(preB), len(preA)) // a prerelease comes before its release
	}
	return compareIdentifiers(preA, preB)
}

func splitVersion(version string) (core, prerelease string) {
	version, _, _ = strings.Cut(strings.TrimPrefix(version, "v"), "+")
	core, prerelease, _ = strings.Cut(version, "-")
	return core + strings.Repeat(".0", max(0, 2-strings.Count(core, "."))), prerelease
}

func compareIdentifiers(a, b string) int {
	as, bs := strings.Split(a, "."), strings.Split(b, ".")
	for i := range min(len(as), len(bs)) {
		x, y := as[i], bs[i]
		order := cmp.Compare(x, y)
		switch numberX, numberY := isNumber(x), isNumber(y); {
		case numberX && numberY:
			order = cmp.Or(cmp.Compare(len(x), len(y)), order)
		case numberX:
			order = -1
		case numberY:
			order = 1
		}
		if order != 0 {
			return order
		}
	}
	return cmp.Compare(len(as), len(bs))
}

func isNumber(s string) bool { return strings.Trim(s, "0123456789") == "" }
