package repoindex

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"kpkg.dev/kpkg/charts/classic"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	"kpkg.dev/kpkg/registry"
)

// SpecKind says what sort of place a [Spec] names.
type SpecKind int

// The ways to name a package.
const (
	SpecName   SpecKind = iota // NAME, in a repository
	SpecOCI                    // oci://host/path/name
	SpecFile                   // a .kpkg file, or a chart's archive
	SpecSource                 // a folder, or a file of manifests
	SpecChart                  // REPO/NAME, https://host/path/NAME, or the URL of an archive
)

// Spec is a package as the user names it.
type Spec struct {
	Kind SpecKind
	// Location is the name, the oci:// address, or the absolute path.
	Location string
	// Range is a version range, or for SpecOCI a digest. Empty means the newest that isn't a prerelease.
	Range string
}

func (s Spec) String() string {
	if s.Range == "" {
		return s.Location
	}
	return s.Location + "@" + s.Range
}

// Indexed reports whether an index lists the versions, so that one can be chosen before any is opened.
func (s Spec) Indexed() bool { return s.Kind == SpecName || s.Kind == SpecChart }

func (s Spec) isDigest() bool { return strings.HasPrefix(s.Range, "sha256:") }

// inRepository matches REPO/NAME[@RANGE].
var inRepository = regexp.MustCompile(`^\w[-.:\w]*/\w[-.\w]*(@[^/]*)?$`)

// namedAsFile reports whether an argument ends as the name of a file that can be installed.
func namedAsFile(arg string) bool {
	return strings.HasSuffix(arg, ".kpkg") || pkgformat.NamedAsChart(arg) || yamldoc.IsDocumentFile(arg)
}

// IsPath reports whether an argument means a file or a folder. A bare name never does, and REPO/NAME only if path, which is where it would lead, exists.
func IsPath(arg, path string) bool {
	if strings.Contains(arg, "://") {
		return false
	}
	if arg == "." || arg == ".." || namedAsFile(arg) {
		return true
	}
	if inRepository.MatchString(arg) {
		_, err := os.Stat(path)
		return err == nil
	}
	return strings.ContainsAny(arg, "/"+string(filepath.Separator))
}

// ParseSpec reads a path, or else what [ParseAddress] does.
func ParseSpec(arg string) (Spec, error) {
	if IsPath(arg, arg) {
		return parsePath(arg)
	}
	return ParseAddress(arg)
}

// ParseAddress reads NAME, REPO/NAME, oci://host/path/name or https://host/path/name, each with an optional @RANGE or, in a registry, @DIGEST.
func ParseAddress(arg string) (Spec, error) {
	isOCI, onWeb := strings.HasPrefix(arg, registry.Scheme), registry.Origin{Reference: arg}.OnWeb()
	if scheme, _, found := strings.Cut(arg, "://"); found && !isOCI && !onWeb {
		return Spec{}, fmt.Errorf("the address of a package starts with %s or, for a chart, https://, not %.20s://", registry.Scheme, scheme)
	}
	spec := Spec{Kind: SpecName, Location: arg}
	at := strings.LastIndex(arg, "@")
	hasRange := at > strings.LastIndex(arg, "/")
	if hasRange {
		spec.Location, spec.Range = arg[:at], arg[at+1:]
	}
	var err error
	if isOCI {
		spec.Kind, spec.Location = SpecOCI, registry.Scheme+strings.TrimRight(spec.Location[len(registry.Scheme):], "/")
		err = registry.ValidateAddress(spec.Location)
	} else if onWeb {
		spec.Kind = SpecChart
		spec.Location, err = classic.CleanAddress(spec.Location)
		if err == nil && strings.Count(spec.Location, "/") < 3 {
			err = fmt.Errorf("%s names no chart: write its repository's URL and then its name, as in %[1]s/NAME", spec.Location)
		}
	} else if strings.Contains(spec.Location, "/") {
		spec.Kind = SpecChart
	} else if name, version, tagged := strings.Cut(spec.Location, ":"); tagged {
		err = fmt.Errorf("ask for a version with @, as in %q", name+"@"+version)
	} else {
		err = pkgformat.ValidateName(spec.Location)
	}
	switch {
	case err != nil, !hasRange:
	case isOCI && spec.isDigest():
		err = registry.ValidateDigest(spec.Range)
	case spec.Range == "latest":
		spec.Range = "*"
	default:
		err = pkgformat.ValidateRange(spec.Range)
	}
	if err != nil {
		return Spec{}, err
	}
	return spec, nil
}

func parsePath(arg string) (Spec, error) {
	path, err := filepath.Abs(arg)
	if err != nil {
		return Spec{}, err
	}
	first, _, _ := strings.Cut(filepath.ToSlash(arg), "/")
	if _, err := os.Stat(path); err != nil && first != arg && !filepath.IsAbs(arg) && strings.ContainsAny(strings.TrimLeft(first, "."), ".:") {
		return Spec{}, fmt.Errorf("there is no file or folder %s: for a package in a registry, write %s%[1]s", arg, registry.Scheme)
	}
	return Spec{Kind: pathKind(path), Location: path}, nil
}

// pathKind goes by what is at a path or, if nothing is, by its name.
func pathKind(path string) SpecKind {
	info, err := os.Stat(path)
	isFile, namedAsOne := err == nil && !info.IsDir(), err != nil && namedAsFile(path)
	isManifests := isFile && yamldoc.IsDocumentFile(path)
	if (isFile || namedAsOne) && !isManifests {
		return SpecFile
	}
	return SpecSource
}
