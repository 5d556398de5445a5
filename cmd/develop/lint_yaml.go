package develop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"kpkg.dev/kpkg/cmd/cli"
	"kpkg.dev/kpkg/installer/links"
	"kpkg.dev/kpkg/internal/author/manifests"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

func lintYAML(a *cli.App, paths []string, report *lintReport) error {
	var documents []yamldoc.Document
	read := map[string]bool{}
	for _, path := range paths {
		files, err := manifestFiles(path)
		if err != nil {
			return err
		}
		for _, file := range files {
			if read[filepath.Clean(file)] {
				continue
			}
			read[filepath.Clean(file)] = true
			found, err := readManifests(a, file, file != path)
			if err != nil {
				return err
			}
			documents = append(documents, found...)
		}
	}
	if len(paths) > 0 && len(documents) == 0 {
		return fmt.Errorf("there are no Kubernetes objects in %s", strings.Join(paths, ", "))
	}
	objects, err := links.FromDocuments(documents, a.OfflineNamespace())
	if err != nil {
		return err
	}
	findings, _ := links.Check(objects, links.Outside{})
	report.add("", len(objects), findings)
	return nil
}

// manifestFiles returns the YAML and JSON files below a folder, but for hidden ones. Any other path stands for itself.
func manifestFiles(root string) ([]string, error) {
	if info, err := os.Stat(root); root == "-" || err != nil || !info.IsDir() {
		return []string{root}, nil
	}
	files, err := yamldoc.DocumentFiles(root)
	if input, forTool := errors.AsType[*yamldoc.ToolInputError](err); forTool {
		return nil, fmt.Errorf("%w\nCheck that by itself: kpkg lint %s", err, input.Dir)
	}
	return files, err
}

// readManifests reads a file's objects. One that was only found in a folder is passed over if it is other data.
func readManifests(a *cli.App, path string, found bool) ([]yamldoc.Document, error) {
	name, data, err := cli.ReadInput(path, a.Stdin)
	if err != nil {
		return nil, err
	}
	if found {
		return manifests.ObjectsIn(name, data, yamldoc.ReadKubectlObjects)
	}
	return yamldoc.ReadKubectlObjects(name, data)
}
