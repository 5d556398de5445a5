package yamldoc

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ToolInputError says that a folder is for Helm or Kustomize, so that its files are not yet manifests.
type ToolInputError struct {
	// Marker is the file in Dir that shows it.
	Dir, Marker string
}

func (e *ToolInputError) Error() string {
	return fmt.Sprintf("%s is not plain manifests, as it has a %s", e.Dir, e.Marker)
}

// IsChart reports whether the tool is Helm.
func (e *ToolInputError) IsChart() bool { return e.Marker == chartMarker }

const chartMarker = "Chart.yaml"

var toolMarkers = []string{chartMarker, "kustomization.yaml", "kustomization.yml", "Kustomization"}

// IsToolMarker reports whether a file's name shows its folder to be a chart or a kustomization.
func IsToolMarker(name string) bool { return slices.Contains(toolMarkers, name) }

// HasKustomization reports whether a folder is a kustomization.
func HasKustomization(dir string) bool {
	return slices.ContainsFunc(toolMarkers, func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil && name != chartMarker
	})
}

// ExplainSyntax replaces a YAML error that Helm or Kustomize has given for a folder with one that names the cause, if that is in its marker file.
func ExplainSyntax(dir string, toolErr error) error {
	if !strings.Contains(toolErr.Error(), " yaml: ") {
		return toolErr
	}
	for _, name := range toolMarkers {
		data, _ := ReadFile(filepath.Join(dir, name)) // one that isn't there reads as empty
		if _, err := ReadDocuments(name, data); err != nil {
			return err
		}
	}
	return toolErr
}

// IsDocumentFile reports whether a file is named as YAML or JSON.
func IsDocumentFile(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

// DocumentFiles lists the YAML and JSON files at any depth of a folder, hidden ones aside. It may fail with a [ToolInputError].
func DocumentFiles(dir string) ([]string, error) {
	var files []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		file := filepath.Join(dir, filepath.FromSlash(name))
		switch {
		case err != nil:
			return fmt.Errorf("can't read %s: %w", file, err)
		case name != "." && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir():
		case IsToolMarker(entry.Name()):
			return &ToolInputError{filepath.Dir(file), entry.Name()}
		case IsDocumentFile(name):
			files = append(files, file)
		}
		return nil
	})
	return files, err
}
