package export

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/Masterminds/semver/v3"

	"kpkg.dev/kpkg/internal/source"
	"kpkg.dev/kpkg/pkgformat"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// setSource says in an entry which package and versions an instance has, and adds its repository to the file.
func (x *File) setSource(ctx context.Context, catalog *repoindex.Catalog, e *entry, s state.Summary, running pkgformat.Manifest) {
	origin := s.Release.Origin
	if source.IsOrigin(origin.Reference) {
		e.Package = origin.Reference
		return
	}
	if origin.Local() {
		e.Package = x.localPath(s.Name, origin.Reference)
		return
	}
	var known []pkgformat.Manifest
	if origin.Repository != "" {
		// Later releases may declare boundaries. Without them the range is wider, and the lock still crosses none.
		known, _ = catalog.Versions(ctx, origin, running.Name)
	}
	isRunning := func(m pkgformat.Manifest) bool { return pkgformat.Compare(m, running) == 0 }
	if len(known) > 0 && !slices.ContainsFunc(known, isRunning) {
		x.Warnings = append(x.Warnings, fmt.Sprintf("%s runs %s %s, which %s no longer has, so no sync can give just that; upgrade it first", s.Name, running.Name, running.FullVersion(), origin))
	}
	e.Package, e.Version, e.Pin = x.packageName(ctx, catalog, s), rangeFrom(running, known), running.FullVersion()
	switch {
	case s.Held && origin.Repository == repoindex.Base:
		// A kpkg has one release of each version, so naming the release would tie the file to this kpkg.
		e.Version, e.Pin = running.Version, ""
	case s.Held:
		e.Version, e.Pin = running.FullVersion(), ""
	}
}

// localPath names a package that is in the export's folder from there, so that the folder can be moved as a whole.
func (x *File) localPath(instance, absolute string) string {
	dir, dirErr := filepath.Abs(x.options.Dir)
	relative, err := filepath.Rel(dir, absolute)
	if x.options.Dir != "" && dirErr == nil && err == nil && filepath.IsLocal(relative) {
		return "./" + filepath.ToSlash(relative)
	}
	x.Warnings = append(x.Warnings, instance+" came from "+absolute+": publish it, or make that path relative to the file")
	return absolute
}

func (x *File) packageName(ctx context.Context, catalog *repoindex.Catalog, s state.Summary) string {
	origin := s.Release.Origin
	if origin.Repository == "" {
		return origin.Reference
	}
	r, err := catalog.RepositoryOf(origin)
	if err != nil {
		x.Warnings = append(x.Warnings, s.Name+" is named by its address, with no key: "+err.Error())
		return origin.Reference
	}
	listed := repository{r.Name, r.Address, r.Priority, r.Key, r.AllowUnsigned, r.Charts}
	if r.Name != repoindex.Base {
		listed = x.addRepository(listed)
	}
	switch {
	case r.Charts:
		return listed.Name + "/" + path.Base(origin.Reference)
	case catalog.OfferedElsewhere(ctx, r, s.Release.Package):
		return listed.Name + "/" + s.Release.Package
	}
	return s.Release.Package
}

// addRepository returns the repository as the file lists it. Two that came with different files may share a name.
func (x *File) addRepository(r repository) repository {
	if i := slices.IndexFunc(x.Repositories, func(other repository) bool { return other.Address == r.Address }); i >= 0 {
		return x.Repositories[i]
	}
	if slices.ContainsFunc(x.Repositories, func(other repository) bool { return other.Name == r.Name }) {
		r.Name = pkgformat.NameFrom("r" + shortDigest(r.Address) + "-" + r.Name)
	}
	x.Repositories = append(x.Repositories, r)
	return r
}

// rangeFrom returns the versions that a release may be upgraded to unasked. They end where a caret range does, or at a one-way
// boundary that it or a known release declares. A prerelease leads on to releases, and not to other prereleases.
func rangeFrom(running pkgformat.Manifest, known []pkgformat.Manifest) string {
	version, err := semver.NewVersion(running.Version)
	if err != nil {
		return running.Version
	}
	start, prerelease := running.Version, ""
	if version.Prerelease() != "" {
		version = semver.New(version.Major(), version.Minor(), version.Patch(), "", "")
		start, prerelease = version.String(), running.Version+" || "
	}
	end := version.IncMajor()
	switch {
	case version.Major() > 0:
	case version.Minor() > 0:
		end = version.IncMinor()
	default:
		end = version.IncPatch()
	}
	text, crosses := pkgformat.OneWayBetween(running, pkgformat.Manifest{Version: end.String()}, known...)
	if !crosses {
		return prerelease + "^" + start
	}
	switch boundary, _ := semver.NewVersion(text); { // OneWayBetween has parsed it
	case !boundary.GreaterThan(version):
		return running.Version
	case boundary.LessThan(&end):
		// With no prerelease in it, the range admits none.
		return prerelease + ">=" + start + " <" + semver.New(boundary.Major(), boundary.Minor(), boundary.Patch(), "", "").String()
	}
	return prerelease + "^" + start
}
