package manifests

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"kpkg.dev/kpkg/internal/expect"
)

func read(t *testing.T, path string, files map[string]string) (Set, error) {
	folder := fstest.MapFS{}
	for name, text := range files {
		folder[name] = &fstest.MapFile{Data: []byte(text)}
	}
	t.Chdir(t.TempDir())
	if err := os.CopyFS(".", folder); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\n"
}

func TestRead(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"a b c": {"d/a.yaml": configMap("a") + "---\n" + configMap("b"), "d/sub/c.yml": configMap("c"), "d/.hidden/x.yaml": configMap("x"), "d/values.yaml": "a: 1"},
		"prod-a": {
			"base/a.yaml": configMap("a"), "base/kustomization.yaml": "resources: [a.yaml]",
			"d/kustomization.yaml": "{resources: [../base], namePrefix: prod-}", "d/unlisted.yaml": configMap("x"),
		},
	} {
		var names []string
		for _, obj := range expect.Must(read(t, "d", files)).Objects {
			names = append(names, obj.GetName())
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestReadRefuses(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"no Kubernetes object":          {"d/values.yaml": "a: 1"},
		"is also at":                    {"d/a.yaml": configMap("a"), "d/b.yaml": configMap("a") + "data: {a: b}"},
		"can't build the kustomization": {"a.yaml": configMap("a"), "d/kustomization.yaml": "resources: [../a.yaml]"},
		"no-break space":                {"d/a.yaml": configMap("a"), "d/kustomization.yaml": "namePrefix: a-\nresources:\u00a0[a.yaml]\nnamespace: b\n"},
		"d/chart":                       {"d/a.yaml": configMap("a"), "d/chart/Chart.yaml": "name: x"},
	} {
		_, err := read(t, "d", files)
		expect.Error(t, err, want)
	}
}
