package repoindex

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// SpecKind says what sort of place a [Spec] names.
type SpecKind int

// The ways to name a package.
const (
	SpecName   SpecKind = iota // NAME, in a repository
	SpecOCI                    // oci://host/path/name
	SpecFile                   // a .kpkg file
	SpecSource                 // a folder with kpkg.yaml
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

func (s Spec) isDigest() bool { return strings.HasPrefix(s.Range, "sha256:") }

// ParseSpec reads NAME[@RANGE], oci://host/path/name[@RANGE|@DIGEST], FILE.kpkg
// or ./dir. A bare name is never a path, whatever is in the current folder.
func ParseSpec(arg string) (Spec, error) {
	isOCI := strings.HasPrefix(arg, registry.Scheme)
	switch {
	case !isOCI && strings.Contains(arg, "://"):
		return Spec{}, fmt.Errorf("the address of a package starts with %s, not %.20s://", registry.Scheme, arg[:strings.Index(arg, "://")])
	case !isOCI && (arg == "." || arg == ".." || strings.HasSuffix(arg, ".kpkg") || strings.ContainsAny(arg, "/"+string(filepath.Separator))):
		return parsePath(arg)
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
	isFile, namedAsOne := err == nil && !info.IsDir(), err != nil && strings.HasSuffix(path, ".kpkg")
	if isFile || namedAsOne {
		return SpecFile
	}
	return SpecSource
}
