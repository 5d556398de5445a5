package links

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// Object is an object to check, with its YAML if it has any.
type Object struct {
	*object.Object
	// Context marks one that links may lead to, but whose own are not checked.
	Context bool
	// Partial says that more objects may follow it, so that no absence is certain for its links.
	Partial bool
	// Owner is the caller's number for what made the object. The ends of findings repeat it.
	Owner int

	file string
	yaml *yaml.Node
}

// FromDocuments decodes objects, and puts those that need a namespace and name none in the one given.
func FromDocuments(documents []yamldoc.Document, namespace string) ([]Object, error) {
	var scopes object.KindScopes
	objects := make([]Object, 0, len(documents))
	for _, document := range documents {
		obj := &object.Object{}
		if utiljson.Unmarshal(document.JSON, &obj.Object) != nil || obj.GetAPIVersion() == "" || obj.GetKind() == "" {
			return nil, document.Errorf("expected a Kubernetes object, with an apiVersion and a kind")
		}
		if object.IDOf(obj).Group == "kustomize.config.k8s.io" {
			continue // it configures a tool, and never reaches a cluster
		}
		if obj.GetName() == "" && obj.GetGenerateName() == "" {
			return nil, document.Errorf("this %s needs a metadata.name that is text", obj.GetKind())
		}
		scopes.Learn(obj)
		objects = append(objects, Object{Object: obj, file: document.File, yaml: document.Node})
	}
	for _, obj := range objects {
		if scopes.ClusterWide(object.IDOf(obj.Object)) {
			obj.SetNamespace("")
		} else {
			obj.SetNamespace(cmp.Or(obj.GetNamespace(), namespace))
		}
	}
	return objects, nil
}

// node is an object with the parts that many links need, decoded once.
type node struct {
	*object.Object
	source      Object
	id          object.ID
	annotations map[string]string
	// pod is set if the object is a pod or makes some.
	pod *pod
	// service and keys are filled on first use.
	service *corev1.ServiceSpec
	keys    map[string]bool
}

type pod struct {
	// prefix is the path of the template, with a last dot. It is empty for a Pod.
	prefix string
	corev1.PodTemplateSpec
	// malformed, if set, is why only the metadata is known.
	malformed error
}

func newNode(obj Object) *node {
	n := &node{Object: obj.Object, source: obj, id: object.IDOf(obj.Object), annotations: obj.GetAnnotations()}
	n.id.Name = cmp.Or(n.id.Name, obj.GetGenerateName())
	path, ok := object.PodTemplatePath(n.Object)
	if !ok {
		return n
	}
	n.pod = &pod{prefix: strings.Join(append(slices.Clone(path), ""), ".")}
	if template, err := object.PodTemplate(n.Object); err == nil {
		n.pod.PodTemplateSpec = *template
	} else {
		n.pod.malformed, n.pod.ObjectMeta = err, object.Field[metav1.ObjectMeta](n.Object, append(path, "metadata")...)
	}
	return n
}

// fieldStep matches one step of a field such as spec.ports[0].name or labels[example.com/tier].
var fieldStep = regexp.MustCompile(`\[[^\]]*\]|[^.\[]+`)

// end locates a field. One that the YAML leaves out gets the line of what would hold it.
func (n *node) end(field string) End {
	end := End{ID: n.id, Field: field, File: n.source.file, Owner: n.source.Owner}
	at := n.source.yaml
	if at == nil {
		return end
	}
	end.Line = at.Line
	for _, step := range fieldStep.FindAllString(field, -1) {
		key, value := child(at, strings.Trim(step, "[]"))
		if value == nil {
			break
		}
		at, end.Line = value, key.Line
	}
	return end
}

// child returns a mapping's key and value, or a list's item twice. A list of one needs no index.
func child(parent *yaml.Node, step string) (key, value *yaml.Node) {
	if i, err := strconv.Atoi(step); err == nil && parent.Kind == yaml.SequenceNode && i >= 0 && i < len(parent.Content) {
		return parent.Content[i], parent.Content[i]
	}
	if parent.Kind == yaml.SequenceNode && len(parent.Content) == 1 {
		parent = parent.Content[0]
	}
	for i := 0; parent.Kind == yaml.MappingNode && i < len(parent.Content); i += 2 {
		if parent.Content[i].Value == step {
			return parent.Content[i], parent.Content[i+1]
		}
	}
	return nil, nil
}
