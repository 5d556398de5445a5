package wrap

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/author/manifests"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// File is YAML or JSON. Its name is for messages.
type File struct {
	Name string
	Data []byte
}

var (
	helmSource = regexp.MustCompile(`(^|[\r\n])# Source: \S`)
	kindName   = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)
)

// Read reads a file, what a kustomization builds, or the YAML and JSON files at any depth of a folder, hidden ones aside.
func Read(path string) ([]File, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		data, err := yamldoc.ReadFile(path)
		return []File{{path, data}}, err
	}
	if yamldoc.HasKustomization(path) {
		built, err := manifests.Kustomize(path)
		return []File{{"the output of " + path, built}}, err
	}
	names, err := yamldoc.DocumentFiles(path)
	if input, forTool := errors.AsType[*yamldoc.ToolInputError](err); forTool && input.IsChart() {
		return nil, fmt.Errorf("%w\nA chart needs no wrapping: install it as it is, with `kpkg install %s`", err, input.Dir)
	} else if forTool {
		return nil, fmt.Errorf("%w\nName that folder itself", err)
	}
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no .yaml, .yml or .json file", path)
	}
	files, size := make([]File, len(names)), 0
	for i, name := range names {
		data, err := yamldoc.ReadFile(name)
		if err != nil {
			return nil, err
		}
		size += len(data)
		if size > yamldoc.MaxBytes {
			return nil, fmt.Errorf("the manifests in %s are larger than the limit of %d MiB", path, yamldoc.MaxBytes>>20)
		}
		files[i] = File{name, data}
	}
	return files, nil
}

func parse(files []File) ([]*manifest, error) {
	var objects []*manifest
	for _, file := range files {
		documents, err := yamldoc.ReadObjects(file.Name, file.Data)
		if err != nil {
			return nil, err
		}
		text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), file.Data) // it has just been decoded
		helm := helmSource.Match(text)
		for _, document := range documents {
			// Helm prints these before a chart that it has pulled from a registry.
			if helm && slices.Equal(document.Keys(), []string{"Pulled", "Digest"}) {
				continue
			}
			decoded, err := decode(document)
			if err != nil {
				return nil, document.Errorf("%w", err)
			}
			objects = append(objects, &manifest{Object: decoded, source: document, helm: helm, live: decoded.GetUID() != ""})
		}
	}
	if len(objects) == 0 {
		return nil, errors.New("the manifests hold no objects: if they come from a command, see whether that failed")
	}
	return objects, nil
}

// decode leaves the name unchecked, as a hook that will be left out may have none.
func decode(document yamldoc.Document) (*object.Object, error) {
	decoded := &object.Object{}
	if err := utiljson.Unmarshal(document.JSON, &decoded.Object); err != nil {
		return nil, err
	}
	switch kind := decoded.GroupVersionKind(); {
	case kind.Version == "" || kind.Kind == "":
		return nil, errors.New("expected a Kubernetes object, with an apiVersion and a kind")
	case !kindName.MatchString(kind.Kind):
		return nil, fmt.Errorf("%.60q is not a kind: write one like Deployment", kind.Kind)
	case kind.Group == "" && kind.Kind != object.KindSecret && strings.EqualFold(kind.Kind, object.KindSecret):
		// Taken for another kind, it would keep its values.
		return nil, fmt.Errorf("%q is not a kind: write Secret", kind.Kind)
	case kind.Group == "kustomize.config.k8s.io":
		return nil, errors.New("this is Kustomize's input, not a manifest\nName its folder instead")
	}
	for _, field := range []string{"name", "namespace"} {
		value, _, _ := unstructured.NestedFieldNoCopy(decoded.Object, "metadata", field)
		if _, text := value.(string); value != nil && !text {
			return nil, fmt.Errorf("metadata.%s must be text: quote it", field)
		}
	}
	for _, field := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedNullCoercingStringMap(decoded.Object, "metadata", field); err != nil {
			return nil, fmt.Errorf("metadata.%s must map strings to strings: quote a value that starts with [ or {", field)
		}
	}
	return decoded, object.CheckPathSegments(decoded.GetName(), decoded.GetNamespace())
}
