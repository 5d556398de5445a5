package caddy

import (
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
)

// visiblePath matches a URL path that [isHidden] would let through. Caddy matches it against the decoded, cleaned path.
const visiblePath = `^(/(\.well-known|[^./][^/]*)?)*$`

// refuseHidden guards a volume, whose files can't be left out. The hide option of file_server can't spare .well-known.
const refuseHidden = "\t@hidden not path_regexp " + visiblePath + "\n\trespond @hidden 404\n"

// isHidden reports whether any name in a path starts with a dot, but for .well-known.
// "." and ".." are not names: checkPath refuses them.
func isHidden(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if strings.HasPrefix(name, ".") && !slices.Contains([]string{".well-known", ".", ".."}, name) {
			return true
		}
	}
	return false
}

// warnOfHidden names the files of the site that are not served.
func warnOfHidden(c *sdk.Context, site sdk.Files) {
	const maxNamed = 10
	var hidden []string
	for _, path := range site.Paths() {
		if isHidden(path) {
			hidden = append(hidden, path)
		}
	}
	if len(hidden) == 0 {
		return
	}
	names := strings.Join(hidden[:min(len(hidden), maxNamed)], ", ")
	if len(hidden) > maxNamed {
		names += " and " + strconv.Itoa(len(hidden)-maxNamed) + " more"
	}
	c.Warn("site has hidden files, which are not served: " + names + ". To drop them from the values too, set site again without them, as --set-file does.")
}
