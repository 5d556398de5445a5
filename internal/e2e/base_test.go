package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// baseFolders lists NAME or NAME/SERIES for each base package.
func baseFolders(t *testing.T) []string {
	const packages = "../../packages/"
	single, _ := filepath.Glob(packages + "*/kpkg.yaml") // the patterns are valid
	majors, _ := filepath.Glob(packages + "*/*/kpkg.yaml")
	if len(single) == 0 {
		t.Fatal("no base package was found")
	}
	var folders []string
	for _, manifest := range append(single, majors...) {
		folders = append(folders, strings.TrimPrefix(filepath.ToSlash(filepath.Dir(manifest)), packages))
	}
	return folders
}

func TestNoBasePackageIsLeftOut(t *testing.T) {
	for _, folder := range baseFolders(t) {
		script := "base_" + strings.ReplaceAll(folder, "/", "_")
		command := "exec kpkg test " + strings.ReplaceAll(folder, "/", "@") + " --cluster"
		var text []byte
		var err error
		for _, path := range []string{script, script + "_slow", "alone/" + script, "alone/" + script + "_slow"} {
			text, err = os.ReadFile("../../testdata/script/" + path + ".txtar")
			if err == nil {
				break
			}
		}
		if err != nil || !strings.Contains(string(text), "\n"+command) {
			t.Errorf("a script named %s must run `%s`", script, command)
		}
	}
}

// Versions that share their code each write their image out, once to declare it and once as the default.
func TestEachVersionHasItsOwnImage(t *testing.T) {
	for _, folder := range baseFolders(t) {
		if name, _, _ := strings.Cut(folder, "/"); name != "caddy" && name != "miniflux" {
			continue
		}
		artifact, err := buildBase("../..", folder)
		noError(t, err)
		var schema struct {
			Properties struct{ Image struct{ Default string } }
		}
		noError(t, json.Unmarshal(artifact.Schema, &schema))
		image := schema.Properties.Image.Default
		if !strings.HasSuffix(image, ":"+artifact.Version) || !slices.Equal(artifact.Images, []string{image}) {
			t.Errorf("%s has the default image %q, and declares %q", folder, image, artifact.Images)
		}
	}
}
