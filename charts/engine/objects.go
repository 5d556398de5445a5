package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/internal/bulkjson"
	"kpkg.dev/kpkg/internal/yamlsafe"
)

// document is one YAML document of a rendered file.
type document struct {
	file, text string
	// encoded is the JSON of an ordinary object.
	encoded json.RawMessage
}

// objectsOf splits rendered files into ordinary objects and hooks.
//
// Helm's sorter tells them apart and orders them. It would parse each document in full for two of its fields,
// so it is given stand-ins that have only those, and that are named by their document's index.
func objectsOf(files map[string]string) (objects, hooks []json.RawMessage, err error) {
	var documents []document
	standIns := map[string]string{}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		var heads []string
		for _, text := range splitDocuments(files[file]) {
			// Helm ends each but a hook with a line end, which a block scalar keeps.
			encoded, err := toJSON(file, text+"\n")
			if err != nil {
				return nil, nil, err
			}
			heads = append(heads, standInFor(encoded, len(documents)))
			documents = append(documents, document{file, text, encoded})
		}
		standIns[file] = strings.Join(heads, "\n---\n")
	}
	sortedHooks, sorted, err := releaseutil.SortManifests(standIns, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, nil, err
	}
	named := func(name string) document {
		index, _ := strconv.Atoi(name) // standInFor wrote it
		return documents[index]
	}
	for _, manifest := range sorted {
		d := named(manifest.Head.Metadata.Name)
		objects, err = appendObject(objects, d.file, d.encoded)
		if err != nil {
			return nil, nil, err
		}
	}
	for _, hook := range sortedHooks {
		d := named(hook.Name)
		hooks, err = appendDocument(hooks, d.file, d.text)
		if err != nil {
			return nil, nil, err
		}
	}
	return objects, hooks, nil
}

// standInFor returns a document with an object's kind and its hook annotation, if it has one.
func standInFor(encoded json.RawMessage, index int) string {
	var head struct {
		Kind     string `json:"kind"`
		Metadata struct {
			Annotations map[string]json.RawMessage `json:"annotations"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(encoded, &head) // a field of another type is reported where the object is used
	annotations := ""
	if events, isHook := head.Metadata.Annotations[release.HookAnnotation]; isHook {
		annotations = fmt.Sprintf("%q: %s", release.HookAnnotation, yamlsafe.Escape(events))
	}
	return fmt.Sprintf(`{kind: %+q, metadata: {name: "%d", annotations: {%s}}}`, head.Kind, index, annotations)
}

// splitDocuments gives the documents that Helm's SplitManifests does, whose regular expression is slow on a large CRD.
// Any line that starts with three hyphens starts a document, even with no space after them.
func splitDocuments(text string) (documents []string) {
	const separator = "---"
	rest, more := strings.TrimPrefix(strings.TrimLeftFunc(text, unicode.IsSpace), separator), true
	for more {
		end := strings.Index(rest, "\n"+separator)
		piece := rest
		more = end >= 0
		if more {
			piece, rest = rest[:end+1], rest[end+1+len(separator):]
		}
		piece = strings.TrimLeftFunc(piece, unicode.IsSpace)
		if piece != "" {
			documents = append(documents, piece)
		}
	}
	return documents
}

func crdsOf(c *chart.Chart) (crds []json.RawMessage, err error) {
	for _, file := range c.CRDObjects() {
		for _, text := range splitDocuments(string(file.File.Data)) {
			crds, err = appendDocument(crds, file.Filename, text)
			if err != nil {
				return nil, err
			}
		}
	}
	return crds, nil
}

// toJSON reads YAML as Helm does, so that of a repeated key the last counts.
func toJSON(file, text string) (json.RawMessage, error) {
	encoded, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s doesn't give valid YAML: %w", file, err)
	}
	return encoded, nil
}

func appendDocument(objects []json.RawMessage, file, text string) ([]json.RawMessage, error) {
	encoded, err := toJSON(file, text)
	if err != nil {
		return nil, err
	}
	return appendObject(objects, file, encoded)
}

// appendObject flattens a List, and passes over an empty document.
func appendObject(objects []json.RawMessage, file string, encoded json.RawMessage) ([]json.RawMessage, error) {
	if string(encoded) == "null" {
		return objects, nil
	}
	var head struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Metadata   struct {
			Name         string `json:"name"`
			GenerateName string `json:"generateName"`
		} `json:"metadata"`
		Items json.RawMessage `json:"items"`
	}
	if err := bulkjson.Unmarshal(encoded, &head); err != nil || head.APIVersion == "" || head.Kind == "" {
		return nil, fmt.Errorf("%s gives a document that is no Kubernetes object: it needs an apiVersion, a kind and a name, each as text", file)
	}
	var items []json.RawMessage
	switch {
	case head.Kind == "List" && head.Items == nil:
		return objects, nil
	case strings.HasSuffix(head.Kind, "List") && json.Unmarshal(head.Items, &items) == nil:
	case head.Metadata.Name != "":
		return append(objects, encoded), nil
	case head.Metadata.GenerateName != "":
		return append(objects, withName(encoded, head.Metadata.GenerateName+"0")), nil
	default:
		return nil, fmt.Errorf("%s gives a %s with no metadata.name", file, head.Kind)
	}
	for _, item := range items {
		var err error
		objects, err = appendObject(objects, file, item)
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// withName names an object that leaves its name to the server, as kpkg tracks objects by name. The object has metadata.
func withName(encoded json.RawMessage, name string) json.RawMessage {
	var obj, metadata map[string]json.RawMessage
	_ = json.Unmarshal(encoded, &obj)
	_ = json.Unmarshal(obj["metadata"], &metadata)
	if metadata == nil {
		return encoded
	}
	metadata["name"], _ = json.Marshal(name)
	obj["metadata"], _ = json.Marshal(metadata)
	encoded, _ = json.Marshal(obj)
	return encoded
}
