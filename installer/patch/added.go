package patch

import (
	"encoding/json"
	"fmt"
	"path/filepath"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat/sops"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	"kpkg.dev/kpkg/state"
)

// ReadObjects reads a file of objects that the user adds to an instance. They are stored among its patches.
func ReadObjects(file string, data []byte) ([]state.Patch, error) {
	documents, err := readPlain(file, data)
	if err != nil {
		return nil, err
	}
	return ObjectsFrom(file, documents)
}

// ObjectsFrom is [ReadObjects] for a file that has been parsed.
func ObjectsFrom(file string, parsed []yamldoc.Document) (added []state.Patch, err error) {
	var documents []yamldoc.Document
	for _, document := range parsed {
		objects, err := document.Objects()
		if err != nil {
			return nil, err
		}
		documents = append(documents, objects...)
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("%s holds no object\nTo drop the objects that it gave earlier, use --drop-objects %s", file, filepath.Base(file))
	}
	added = make([]state.Patch, len(documents))
	for i, document := range documents {
		added[i], err = ObjectFrom(document)
		if err != nil {
			return nil, err
		}
	}
	return added, nil
}

// ObjectFrom is [ReadObjects] for one object.
func ObjectFrom(document yamldoc.Document) (state.Patch, error) {
	obj, err := object.Decode(document.JSON)
	if err != nil {
		return state.Patch{}, document.Errorf("%w", err)
	}
	if err := sops.RefuseValues(document.Source(), document.Node); err != nil {
		return state.Patch{}, err
	}
	if object.Is(obj, object.KindSecret) {
		if err := document.CheckSecretData(); err != nil {
			return state.Patch{}, err
		}
	}
	p, err := newPatch(nil, document.JSON)
	if err != nil {
		return p, document.Errorf("%w", err)
	}
	p.File, p.Adds = filepath.Base(document.File), true
	return p, nil
}

// Added returns the objects that the user has added.
func Added(patches []state.Patch) ([]*object.Object, error) {
	var bodies []json.RawMessage
	for _, p := range patches {
		if p.Adds {
			bodies = append(bodies, p.Body)
		}
	}
	return object.DecodeStored(bodies)
}
