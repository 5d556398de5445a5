// Package folder packs a chart's folder into an archive, with the dependencies that it lacks. It writes nothing to the folder.
package folder

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"kpkg.dev/kpkg/charts/engine"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/sops"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// Catalog finds the charts that a chart depends on.
type Catalog interface {
	Find(ctx context.Context, spec repoindex.Spec) (*registry.Package, error)
}

// Pack returns the archive of the chart in a folder. The same files give the same bytes.
func Pack(ctx context.Context, dir string, catalog Catalog) ([]byte, error) {
	return pack(ctx, dir, catalog, nil)
}

// pack takes the folders of the charts that led to this one.
func pack(ctx context.Context, dir string, catalog Catalog, dependents []string) ([]byte, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return nil, err
	}
	if slices.Contains(dependents, dir) {
		return nil, fmt.Errorf("the chart in %s depends on itself", dir)
	}
	c, err := loader.LoadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid chart: %w", dir, yamldoc.ExplainSyntax(dir, err))
	}
	files := pkgformat.ChartFiles{}
	for _, file := range c.Raw {
		// Helm would pack a clone's history, which changes with each fetch.
		if strings.HasPrefix(file.Name, ".git/") {
			continue
		}
		if err := checkLink(dir, file.Name); err != nil {
			return nil, err
		}
		if filepath.Base(file.Name) == "values.yaml" {
			if err := sops.RefuseFile(filepath.Join(dir, file.Name), file.Data); err != nil {
				return nil, err
			}
		}
		files[file.Name] = file.Data
	}
	for _, dependency := range engine.MissingDependencies(c) {
		name := "charts/" + dependency.Name + ".tgz"
		if files[name] != nil {
			continue // it is there under several aliases
		}
		files[name], err = fetch(ctx, c, dependency, catalog, append(slices.Clip(dependents), dir))
		if err != nil {
			return nil, fmt.Errorf("%s depends on %s, which its charts folder lacks: %w", c.Name(), dependency.Name, err)
		}
	}
	archive, err := files.Archive()
	if err != nil {
		return nil, fmt.Errorf("%s: %w; list what it doesn't need in .helmignore", dir, err)
	}
	return archive, nil
}

// fetch returns the archive of a dependency. The last of folders is its dependent's.
func fetch(ctx context.Context, c *chart.Chart, dependency *chart.Dependency, catalog Catalog, folders []string) ([]byte, error) {
	repository := strings.TrimRight(dependency.Repository, "/")
	if path, isLocal := strings.CutPrefix(repository, "file://"); isLocal {
		if !filepath.IsAbs(path) {
			path = filepath.Join(folders[len(folders)-1], path)
		}
		return pack(ctx, path, catalog, folders)
	}
	if repository == "" {
		return nil, fmt.Errorf("%s names no repository for it: put it in charts/", pkgformat.ChartFile)
	}
	version, err := lockedVersion(c, dependency)
	if err != nil {
		return nil, err
	}
	repository = strings.TrimPrefix(strings.TrimPrefix(repository, "@"), "alias:")
	spec, err := repoindex.ParseAddress(strings.TrimSuffix(repository+"/"+dependency.Name+"@"+version, "@"))
	if err != nil {
		return nil, err
	}
	pkg, err := catalog.Find(ctx, spec)
	if err != nil {
		return nil, err
	}
	if pkg.Runtime != pkgformat.RuntimeChart {
		return nil, fmt.Errorf("%s is not a chart", spec)
	}
	return pkg.Program(ctx)
}

// lockedVersion returns the version that the chart's lock has for a dependency or, with no lock, its range.
func lockedVersion(c *chart.Chart, dependency *chart.Dependency) (string, error) {
	if c.Lock == nil {
		return dependency.Version, nil
	}
	wanted, rangeErr := semver.NewConstraint(dependency.Version)
	for _, locked := range c.Lock.Dependencies {
		version, err := semver.NewVersion(locked.Version)
		if locked.Name != dependency.Name || err != nil {
			continue
		}
		if rangeErr != nil || wanted.Check(version) {
			return locked.Version, nil
		}
	}
	return "", fmt.Errorf("the chart's lock has no version of it that fits %s: update the lock with `helm dependency update`, or delete it", dependency.Version)
}

// checkLink refuses a file that a symbolic link brings in from elsewhere on the machine, since a template could read it.
// A link may lead into the chart's Git work tree, or into another chart.
func checkLink(dir, name string) error {
	target, err := filepath.EvalSymlinks(filepath.Join(dir, filepath.FromSlash(name)))
	if err != nil {
		return err
	}
	within := func(root string) bool {
		relative, err := filepath.Rel(root, target)
		return root != "" && err == nil && filepath.IsLocal(relative)
	}
	hidden := func(root string) bool {
		return strings.Contains(strings.TrimPrefix(target, root), string(filepath.Separator)+".")
	}
	workTree, otherChart := above(dir, ".git"), above(filepath.Dir(target), pkgformat.ChartFile)
	switch {
	case within(dir):
	case within(workTree) && !hidden(workTree):
	case within(otherChart) && !hidden(otherChart):
	default:
		return fmt.Errorf("%s in the chart %s is a link to %s, which a template could then read\nIf it belongs to the chart, copy it there", name, dir, target)
	}
	return nil
}

// above returns the nearest folder, from dir upwards, that has an entry of a name. It is empty if there is none.
func above(dir, name string) string {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return dir
		}
	}
	return ""
}
