package folder

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// emptyCatalog's error says what was asked for.
type emptyCatalog struct{}

func (emptyCatalog) Find(_ context.Context, spec repoindex.Spec) (*registry.Package, error) {
	return nil, errors.New("asked for " + spec.String() + ".")
}

// tree writes pairs of a path and its text to a new folder.
func tree(t *testing.T, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(files[i+1]), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func chartOf(name, dependency string) string {
	return "{apiVersion: v2, name: " + name + ", version: 1.0.0, dependencies: [" + dependency + "]}"
}

func TestWhichDependencyIsFetched(t *testing.T) {
	const onWeb = "{name: db, version: ^1, repository: 'https://charts.test/'}"
	for _, c := range []struct{ dependency, lock, want string }{
		{onWeb, "", "asked for https://charts.test/db@^1."},
		{onWeb, "1.2.0", "asked for https://charts.test/db@1.2.0."},
		{onWeb, "2.0.0", "lock has no version of it that fits ^1"},
		{"{name: db, version: 1.x.x, repository: 'oci://r.test/team'}", "1.2.0", "asked for oci://r.test/team/db@1.2.0."},
		{"{name: db, version: ^1, repository: '@team'}", "", "asked for team/db@^1."},
		{"{name: db, version: ^1}", "", "names no repository"},
		{"{name: db, version: ^1, repository: 'file://.'}", "", "depends on itself"},
	} {
		files := []string{"Chart.yaml", chartOf("app", c.dependency)}
		if c.lock != "" {
			files = append(files, "Chart.lock", "dependencies: [{name: db, version: "+c.lock+"}]")
		}
		_, err := Pack(t.Context(), tree(t, files...), emptyCatalog{})
		expect.Error(t, err, c.want)
	}
}

func TestABrokenChartFileIsExplained(t *testing.T) {
	_, err := Pack(t.Context(), tree(t, "Chart.yaml", "```yaml\napiVersion: v2\n```\n"), emptyCatalog{})
	expect.Error(t, err, "fence")
}

func TestPack(t *testing.T) {
	files := []string{
		"app/Chart.yaml", chartOf("app", "{name: db, version: ^1, repository: 'https://charts.test'}, {name: lib, version: ^1, repository: 'file://../lib'}"),
		"app/charts/db/Chart.yaml", chartOf("db", ""), "lib/Chart.yaml", chartOf("lib", ""),
		"app/.helmignore", "*.bak", "app/values.bak", "old", "app/.git/HEAD", "main",
	}
	pack := func() []byte {
		return expect.Must(Pack(t.Context(), filepath.Join(tree(t, files...), "app"), emptyCatalog{}))
	}
	archive := pack()
	if !bytes.Equal(archive, pack()) {
		t.Error("the same files in another folder give another archive")
	}
	packed := expect.Must(pkgformat.ReadChartArchive(archive))
	for name, want := range map[string]bool{"charts/db/Chart.yaml": true, "charts/lib.tgz": true, "values.bak": false, ".git/HEAD": false} {
		if _, has := packed[name]; has != want {
			t.Errorf("%s is packed: %v", name, has)
		}
	}
}

func TestLinksStayNearTheChart(t *testing.T) {
	for target, allowed := range map[string]bool{"repo/app/own": true, "repo/LICENSE": true, "repo/.git/config": false, "repo/.env": false, "key": false} {
		root := tree(t, "repo/app/Chart.yaml", chartOf("app", ""), "repo/.git/HEAD", "main", target, "text")
		dir := filepath.Join(root, "repo", "app")
		if err := os.Symlink(filepath.Join(root, target), filepath.Join(dir, "link")); err != nil {
			t.Fatal(err)
		}
		if _, err := Pack(t.Context(), dir, emptyCatalog{}); (err == nil) != allowed {
			t.Errorf("a link to %s gives %v", target, err)
		}
	}
}
