// Package manifests reads the objects of a file, a folder or a kustomization.
package manifests

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/sops"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// Set is what was read.
type Set struct {
	Objects []*object.Object
	// Skipped names the files of a folder that hold other data than objects.
	Skipped []string
}

// Encode returns the objects as a package holds them.
func (s Set) Encode() ([]byte, error) { return json.Marshal(s.Objects) }

// Read reads a file, the YAML and JSON files at any depth of a folder, or what a folder's kustomization builds.
func Read(path string) (Set, error) {
	var set Set
	documents, err := set.readDocuments(path)
	if err != nil {
		return set, err
	}
	if len(documents) == 0 {
		return set, fmt.Errorf("%s has no %s, no %s and no Kubernetes objects, so it is not a package: check the path", path, pkgformat.ManifestFile, pkgformat.ChartFile)
	}
	seen := map[object.ID]yamldoc.Document{}
	for _, document := range documents {
		obj, err := object.Decode(document.JSON)
		if err != nil {
			return set, document.Errorf("%w", err)
		}
		// One of Kustomize's generators may have put an encrypted file into the object.
		if obj.Object["sops"] != nil || sops.RefuseValues(document.Source(), document.Node) != nil || object.HoldsCiphertext(obj) {
			return set, document.Errorf("%s is encrypted with SOPS: decrypt it first\n"+
				"Or take the encrypted file out of the folder or the kustomization, and name it in a packages.yaml, whose sync decrypts it: an object under `objects`, a patch under `patches`", object.IDOf(obj))
		}
		if object.Is(obj, object.KindSecret) {
			if err := document.CheckSecretData(); err != nil {
				return set, err
			}
		}
		first, repeated := seen[object.IDOf(obj)]
		if repeated && !object.SameJSON(first.JSON, document.JSON) {
			return set, document.Errorf("%s is also at %s:%d, with other content: keep one of the two", object.IDOf(obj), first.File, first.Line)
		}
		if !repeated {
			seen[object.IDOf(obj)], set.Objects = document, append(set.Objects, obj)
		}
	}
	return set, nil
}

func (s *Set) readDocuments(path string) ([]yamldoc.Document, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		data, err := yamldoc.ReadFile(path)
		if err != nil {
			return nil, err
		}
		return yamldoc.ReadObjects(path, data)
	}
	if yamldoc.HasKustomization(path) {
		built, err := Kustomize(path)
		if err != nil {
			return nil, err
		}
		return yamldoc.ReadObjects("the output of "+path, built)
	}
	files, err := yamldoc.DocumentFiles(path)
	if input, forTool := errors.AsType[*yamldoc.ToolInputError](err); forTool {
		return nil, fmt.Errorf("%s holds more than plain manifests, as %s has a %s\nName the folder that you mean", path, input.Dir, input.Marker)
	}
	if err != nil {
		return nil, err
	}
	var documents []yamldoc.Document
	size := 0
	for _, file := range files {
		data, err := yamldoc.ReadFile(file)
		size += len(data)
		if size > yamldoc.MaxBytes {
			return nil, fmt.Errorf("the manifests in %s are larger than the limit of %d MiB", path, yamldoc.MaxBytes>>20)
		}
		var found []yamldoc.Document
		if err == nil {
			found, err = ObjectsIn(file, data, yamldoc.ReadObjects)
		}
		if err != nil {
			return nil, err
		}
		if len(found) == 0 && filepath.Base(file) != pkgformat.ManifestFile {
			s.Skipped = append(s.Skipped, file)
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

// ObjectsIn reads a file that was only found in a folder. It returns nothing if that is other data, with no kind and no apiVersion.
func ObjectsIn(file string, data []byte, read func(string, []byte) ([]yamldoc.Document, error)) ([]yamldoc.Document, error) {
	documents, err := yamldoc.ReadManifests(file, data)
	if err != nil || !slices.ContainsFunc(documents, func(d yamldoc.Document) bool {
		return slices.Contains(d.Keys(), "kind") || slices.Contains(d.Keys(), "apiVersion")
	}) {
		return nil, err
	}
	return read(file, data)
}

// kustomizing guards the schema that Kustomize keeps in global variables.
var kustomizing sync.Mutex

// Kustomize builds a folder as `kubectl kustomize` does: with no plugins, and no files from outside a kustomization's folder.
func Kustomize(dir string) ([]byte, error) {
	kustomizing.Lock()
	defer kustomizing.Unlock()
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified
	built, err := krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return nil, fmt.Errorf("can't build the kustomization in %s: %w", dir, yamldoc.ExplainSyntax(dir, err))
	}
	return built.AsYaml()
}
