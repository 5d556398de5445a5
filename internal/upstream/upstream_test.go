package upstream

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"kpkg.dev/kpkg/pkgformat"
)

func TestChartIsPackedWithItsVersions(t *testing.T) {
	module := fstest.MapFS{
		"deploy/app/Chart.yaml":             {Data: []byte("name: app\nversion: v0.0.0\nappVersion: v0.0.0\n")},
		"deploy/app/templates/_helpers.tpl": {},
		"deploy/app/tests/a_test.yaml":      {},
	}
	files, err := sources{Chart: &chart{Path: "deploy/app", AppVersion: "1.10"}}.read(module)
	if err != nil {
		t.Fatal(err)
	}
	packed, err := pkgformat.ReadChartArchive(files[chartFile])
	if got := slices.Sorted(maps.Keys(packed)); !slices.Equal(got, []string{"Chart.yaml", "templates/_helpers.tpl"}) {
		t.Fatalf("the chart has %v (%v)", got, err)
	}
	if info, err := packed.Info(); info != (pkgformat.ChartInfo{Name: "app", Version: "v0.0.0", AppVersion: "1.10"}) {
		t.Errorf("the chart is %+v (%v)", info, err)
	}
	for _, wrong := range []sources{{Chart: &chart{Path: "deploy"}}, {Files: map[string]string{"crds": "crds/*"}}} {
		if _, err := wrong.read(module); err == nil {
			t.Errorf("%+v names nothing, and was read", wrong)
		}
	}
}

func TestFetchChecksTheSumAndDropsOldFiles(t *testing.T) {
	const name, version = "sigs.k8s.io/yaml", "v1.6.0" // in go.mod, so in the cache
	module, err := Download(t.Context(), name+"@"+version)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	folder := filepath.Join(dir, Folder)
	fetchWith := func(sum string) error {
		text := "{module: " + name + ", version: " + version + ", sum: '" + sum + "', files: {legal: LICEN*}}"
		if err := os.WriteFile(filepath.Join(folder, sourcesFile), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		return Fetch(t.Context(), dir)
	}
	if err := os.CopyFS(folder, fstest.MapFS{"old": {}}); err != nil {
		t.Fatal(err)
	}
	if err := fetchWith("h1:other"); err == nil || !strings.Contains(err.Error(), module.Sum) {
		t.Errorf("a wrong sum gave %v", err)
	}
	if err := fetchWith(module.Sum); err != nil {
		t.Fatal(err)
	}
	if err := fstest.TestFS(os.DirFS(folder), sourcesFile, "legal/LICENSE"); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(filepath.Join(folder, "old")); err == nil {
		t.Error("a file that the sources don't name stayed")
	}
}
