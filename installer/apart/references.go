package apart

import (
	"cmp"
	"strings"

	"kpkg.dev/kpkg/installer/object"
)

// kindDefinition is the kind of a reference to the CRD of a kind, which is then its name.
const kindDefinition = "definition"

// reference is an object as another names it: by a kind with no group, and a name. A class with no name is the default one.
type reference struct{ kind, namespace, name string }

// namesOf returns the references that lead to an object. After is nil if it is deleted.
func namesOf(id object.ID, after *object.Object) []reference {
	names := []reference{{id.Kind, id.Namespace, id.Name}}
	switch {
	case after != nil && object.Is(after, object.KindCRD):
		spec := object.Field[object.CRDSpec](after, "spec")
		names = append(names, reference{kind: kindDefinition, name: spec.Names.Kind + "." + spec.Group})
	case id.Kind == object.IngressClasses.Kind:
		names = append(names, reference{kind: id.Kind})
	}
	return names
}

// referencesOf returns what an object may need: its namespace and CRD, its classes, what its pods use, and whatever it names by kind.
func referencesOf(obj *object.Object) []reference {
	if obj == nil {
		return nil
	}
	id := object.IDOf(obj)
	refs := []reference{{kind: object.KindNamespace, name: id.Namespace}, {kind: kindDefinition, name: object.KindOf(id)}}
	if template, _ := object.PodTemplate(obj); template != nil { // the plan has refused a malformed one
		for _, used := range object.PodReferences(&template.Spec) {
			refs = append(refs, reference{used.Kind, id.Namespace, used.Name})
		}
	}
	if id.Kind == object.Ingresses.Kind && object.Field[string](obj, "spec", "ingressClassName") == "" {
		refs = append(refs, reference{kind: object.IngressClasses.Kind, name: object.Annotation(obj, "kubernetes.io/ingress.class")})
	}
	if object.KindOf(id) == object.KindCRD {
		return refs
	}
	return appendNamed(appendNamed(refs, id.Namespace, "roleRef", obj.Object["roleRef"]), id.Namespace, "spec", obj.Object["spec"])
}

// impliedKinds maps the fields that name an object with no kind, or with an optional one, to the kind that they mean.
var impliedKinds = map[string]string{"parentRefs": "Gateway", "backendRefs": "Service", "service": "Service", "issuerRef": "Issuer"}

// appendNamed adds the references in a field's value.
func appendNamed(refs []reference, namespace, field string, value any) []reference {
	switch value := value.(type) {
	case string:
		if class, isClass := strings.CutSuffix(field, "ClassName"); isClass && class != "" {
			refs = append(refs, reference{kind: strings.ToUpper(class[:1]) + class[1:] + "Class", name: value})
		}
	case []any:
		for _, item := range value {
			refs = appendNamed(refs, namespace, field, item)
		}
	case map[string]any:
		kind, _ := value["kind"].(string)
		name, _ := value["name"].(string)
		home, _ := value["namespace"].(string)
		if kind = cmp.Or(kind, impliedKinds[field]); kind != "" && name != "" {
			refs = append(refs, reference{kind, cmp.Or(home, namespace), name}, reference{kind: kind, name: name})
		}
		for key, inner := range value {
			refs = appendNamed(refs, namespace, key, inner)
		}
	}
	return refs
}
