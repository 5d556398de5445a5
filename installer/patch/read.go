// Package patch reads and applies the user's patches, in the forms that
// Kustomize takes. It is not for import.
package patch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/pkgformat/sops"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
	"kpkg.dev/kpkg/state"
)

const entryExample = "write it as in a kustomization: `- {target: {kind: Deployment, name: web}, patch: [...]}`"

// entry is an item of a kustomization's patches.
type entry struct {
	Target *state.PatchTarget `json:"target"`
	Patch  json.RawMessage    `json:"patch"`
	Path   string             `json:"path"`
	// Options only allow what kpkg refuses when it happens: a change of name or kind.
	Options map[string]bool `json:"options"`
}

// Loader returns the documents of a file, whose path a document holds.
type Loader func(from yamldoc.Document, path string) ([]yamldoc.Document, error)

func loadBeside(from yamldoc.Document, path string) ([]yamldoc.Document, error) {
	data, err := yamldoc.ReadFile(from.Beside(path))
	if err != nil {
		return nil, err
	}
	return readPlain(from.Beside(path), data)
}

func readPlain(file string, data []byte) ([]yamldoc.Document, error) {
	if err := sops.RefuseFile(file, data); err != nil {
		return nil, err
	}
	return yamldoc.ReadManifests(file, data)
}

// Read reads a file of strategic merge patches, or of a kustomization's patches. It loads the files that those name.
func Read(file string, data []byte) ([]state.Patch, error) {
	documents, err := readPlain(file, data)
	if err != nil {
		return nil, err
	}
	return FromDocuments(file, documents, loadBeside)
}

// FromDocuments is [Read] for a file that has been parsed.
func FromDocuments(file string, documents []yamldoc.Document, load Loader) ([]state.Patch, error) {
	var patches []state.Patch
	for _, document := range documents {
		found, err := FromDocument(document, load)
		if err != nil {
			return nil, err
		}
		patches = append(patches, found...)
	}
	if len(patches) == 0 {
		return nil, fmt.Errorf("%s holds no patch\nTo drop the patches that it gave earlier, use --unpatch %s", file, filepath.Base(file))
	}
	return patches, nil
}

// FromDocument reads a strategic merge patch, an entry of a kustomization's patches, a list or List of either, or a kustomization.
func FromDocument(document yamldoc.Document, load Loader) ([]state.Patch, error) {
	for _, key := range []string{"patchesStrategicMerge", "patchesJson6902"} {
		if _, old := document.Member(key); old {
			return nil, document.Errorf("Kustomize has deprecated %s: list those under patches, a file as `- path: FILE`", key)
		}
	}
	items, listed := document.Member("patches")
	kind, _ := document.Member("kind")
	objects, hasItems := document.Member("items")
	switch {
	case hasItems && kind.Node != nil && kind.Node.Value == "List":
		return FromDocument(objects, load)
	case listed:
		for _, key := range document.Keys() {
			if key != "patches" && key != "apiVersion" && key != "kind" {
				return nil, document.Errorf("kpkg takes only the patches of a kustomization, and would ignore %q: leave it out", key)
			}
		}
		return FromDocument(items, load)
	case document.Node.Kind == yaml.MappingNode:
		return fromItem(document, load)
	case document.Node.Kind != yaml.SequenceNode:
		return nil, document.Errorf("expected a patch: part of an object, with its kind and metadata.name")
	}
	var patches []state.Patch
	for _, item := range document.Items() {
		found, err := fromItem(item, load)
		if err != nil {
			return nil, err
		}
		patches = append(patches, found...)
	}
	return patches, nil
}

func fromItem(item yamldoc.Document, load Loader) ([]state.Patch, error) {
	has := func(key string) bool { _, ok := item.Member(key); return ok }
	if has("op") {
		return nil, item.Errorf("a JSON patch needs a target; %s", entryExample)
	}
	bodies := []yamldoc.Document{item}
	var e entry
	if has("target") || has("patch") || has("path") {
		decoder := json.NewDecoder(bytes.NewReader(item.JSON))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&e); err != nil {
			return nil, item.Errorf("%s; %s", strings.TrimPrefix(err.Error(), "json: "), entryExample)
		}
		var err error
		bodies, err = e.bodies(item, load)
		if err != nil {
			return nil, item.Errorf("%w", err)
		}
	}
	patches := make([]state.Patch, len(bodies))
	for i, body := range bodies {
		err := sops.RefuseValues(body.Source(), body.Node)
		if err != nil {
			return nil, err
		}
		patches[i], err = newPatch(e.Target, body.JSON)
		if err != nil {
			return nil, item.Errorf("%w", err)
		}
		if mayPatchSecret(patches[i].Target) {
			if err := body.CheckSecretData(); err != nil && body.File == inlinePatchName {
				return nil, item.Errorf("%w", err)
			} else if err != nil {
				return nil, err
			}
		}
		patches[i].File = filepath.Base(item.File)
	}
	return patches, nil
}

func mayPatchSecret(target state.PatchTarget) bool {
	matches, _ := regexp.MatchString("^(?:"+target.Kind+")$", "Secret") // newPatch has compiled it
	return matches || target.Kind == ""
}

// inlinePatchName stands for a file's name in errors about a patch that an entry holds as text.
const inlinePatchName = "its patch"

func (e entry) bodies(item yamldoc.Document, load Loader) ([]yamldoc.Document, error) {
	inline, isInline := item.Member("patch")
	switch {
	case isInline == (e.Path != ""):
		return nil, errors.New("give either a patch or a path")
	case isInline && inline.Node.Kind != yaml.ScalarNode:
		return []yamldoc.Document{inline}, nil
	}
	name := inlinePatchName
	var bodies []yamldoc.Document
	var err error
	if isInline {
		bodies, err = yamldoc.ReadManifests(name, []byte(inline.Node.Value))
	} else {
		name = item.Beside(e.Path)
		bodies, err = load(item, e.Path)
	}
	if err == nil && len(bodies) == 0 {
		err = fmt.Errorf("%s is empty", name)
	}
	return bodies, err
}

func newPatch(target *state.PatchTarget, body json.RawMessage) (state.Patch, error) {
	p := state.Patch{Body: body}
	var head metav1.PartialObjectMetadata
	switch {
	case isJSONPatch(p) && target == nil:
		return p, errors.New("a JSON patch needs a target; " + entryExample)
	case isJSONPatch(p):
		if _, err := decodeOperations(body); err != nil {
			return p, err
		}
	case json.Unmarshal(body, &head) != nil:
		return p, errors.New("expected part of an object, whose labels and annotations are text: quote numbers and booleans there")
	case target == nil && head.Kind == "", target == nil && head.Name == "":
		return p, errors.New("the patch needs a kind and a metadata.name, or else a target")
	case target == nil:
		target = &state.PatchTarget{
			Group: regexp.QuoteMeta(head.GroupVersionKind().Group), Kind: regexp.QuoteMeta(head.Kind),
			Name: regexp.QuoteMeta(head.Name), Namespace: regexp.QuoteMeta(head.Namespace),
		}
	}
	p.Target = *target
	_, err := compile(p.Target)
	return p, err
}
