// Package permit says what a package's declared permissions let its program read and write.
package permit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
)

// readableKinds may be read without being declared.
var readableKinds = []string{"Endpoints", "EndpointSlice.discovery.k8s.io", "Event", "Event.events.k8s.io"}

// Rights are what a package may do.
type Rights struct {
	pkgformat.Permissions
	// Declarative is for a chart or manifests, which declare no permissions: the plan shows what their objects amount to.
	Declarative bool
}

// Declares reports whether a list of permissions names an object's kind.
func Declares(list []string, id object.ID) bool {
	return slices.Contains(list, object.KindOf(id))
}

// MayWrite refuses an object of a kind that needs a permission which the package lacks.
func (r Rights) MayWrite(id object.ID) error {
	if r.Declarative || object.OrdinaryKind(object.KindOf(id)) || Declares(r.Write, id) {
		return nil
	}
	return Undeclared("write "+id.String(), "write: ["+object.KindOf(id)+"]")
}

// MayRead is the same for a read. It lets a namespaced package read a cluster-wide kind if it has declared that.
func (r Rights) MayRead(scope object.Scope, target object.Target) error {
	id := target.ID()
	declared := Declares(slices.Concat(readableKinds, r.Read, r.Write), id)
	if !declared && !r.Declarative && !object.OrdinaryKind(object.KindOf(id)) {
		return Undeclared("read "+object.KindOf(id), "read: ["+object.KindOf(id)+"]")
	}
	if !target.Resource.Namespaced {
		return object.CheckPathSegments(target.Name)
	}
	return scope.Confine(target)
}

// Undeclared is the error for an attempt that needs a permission.
func Undeclared(attempt, permission string) error {
	return fmt.Errorf("the package has no permission to %s\nIts author must declare that in kpkg.yaml: permissions: {%s}", attempt, permission)
}

// SecretRefusal is the error for the use of another's Secret. User says who uses it, and how.
func SecretRefusal(user, name string) error {
	return fmt.Errorf("%s the Secret %s, which the package neither owns nor was given\nA package gets a Secret through a setting that is marked as a Secret's name, or by permissions: {secrets: [%s]}", user, name, name)
}

// BorrowedBy lists the Secrets, and the service accounts' tokens, that an object gets at.
func BorrowedBy(obj *object.Object) ([]object.ID, error) {
	namespace := obj.GetNamespace()
	if account := object.Annotation(obj, corev1.ServiceAccountNameKey); account != "" && object.Is(obj, object.KindSecret) {
		return []object.ID{{Kind: object.KindServiceAccount, Namespace: namespace, Name: account}}, nil
	}
	template, err := object.PodTemplate(obj)
	if template == nil {
		return nil, err
	}
	var ids []object.ID
	for _, reference := range object.PodReferences(&template.Spec) {
		// The kubelet uses a pull secret without showing it to the pod.
		if reference.Kind == object.KindSecret && !reference.Pull {
			ids = append(ids, object.Secrets.ID(namespace, reference.Name))
		}
	}
	return ids, nil
}
