package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/yaml"
)

// objectsOf splits rendered files into ordinary objects and hooks.
func objectsOf(files map[string]string) (objects, hooks []json.RawMessage, err error) {
	hookManifests, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, nil, err
	}
	for _, manifest := range manifests {
		// Helm ends each but a hook with a line end, which a block scalar keeps.
		objects, err = appendDocument(objects, manifest.Name, manifest.Content+"\n")
		if err != nil {
			return nil, nil, err
		}
	}
	for _, hook := range hookManifests {
		hooks, err = appendDocument(hooks, hook.Path, hook.Manifest)
		if err != nil {
			return nil, nil, err
		}
	}
	return objects, hooks, nil
}

func crdsOf(c *chart.Chart) (crds []json.RawMessage, err error) {
	for _, file := range c.CRDObjects() {
		documents := releaseutil.SplitManifests(string(file.File.Data))
		names := slices.Collect(maps.Keys(documents))
		sort.Sort(releaseutil.BySplitManifestsOrder(names))
		for _, name := range names {
			crds, err = appendDocument(crds, file.Filename, documents[name])
			if err != nil {
				return nil, err
			}
		}
	}
	return crds, nil
}

// appendDocument reads YAML as Helm does, so that of a repeated key the last counts.
func appendDocument(objects []json.RawMessage, file, document string) ([]json.RawMessage, error) {
	encoded, err := yaml.YAMLToJSON([]byte(document))
	if err != nil {
		return nil, fmt.Errorf("%s doesn't give valid YAML: %w", file, err)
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
	if err := json.Unmarshal(encoded, &head); err != nil || head.APIVersion == "" || head.Kind == "" {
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
