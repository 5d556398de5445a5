package installer

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// ordinaryKinds may be read and written without being declared.
var ordinaryKinds = []string{
	object.KindConfigMap, object.KindSecret, object.KindService, object.KindClaim, object.KindPod, kindServiceAccount,
	object.KindDeployment, object.KindStatefulSet, object.KindDaemonSet, object.KindReplicaSet, object.KindJob, object.KindCronJob,
	object.KindAutoscaler, "PodDisruptionBudget.policy", "Ingress.networking.k8s.io", "NetworkPolicy.networking.k8s.io",
	"HTTPRoute.gateway.networking.k8s.io", "GRPCRoute.gateway.networking.k8s.io",
}

// readableKinds may be read without being declared.
var readableKinds = []string{"Endpoints", "EndpointSlice.discovery.k8s.io", "Event", "Event.events.k8s.io"}

// OrdinaryKind reports whether a package may write a kind, given as "Kind.group", without declaring it.
func OrdinaryKind(kind string) bool { return slices.Contains(ordinaryKinds, kind) }

// confine keeps an instance away from kpkg's own state, and a namespaced one
// within its namespace. It holds for what a record says as for what a program asks.
func (m *member) confine(target object.Target) error {
	id := target.ID()
	if err := object.CheckPathSegments(id.Namespace, id.Name); err != nil {
		return err
	}
	switch {
	case isKpkgState(id):
		return fmt.Errorf("%s is refused: names that start with \"kpkg.\" are kept for kpkg's own records", id)
	case m.key.ClusterScoped():
		return nil
	case !target.Resource.Namespaced:
		return fmt.Errorf("%s is refused: it is cluster-wide, and the package is confined to namespace %s\nA package that needs it must say `scope: cluster` in kpkg.yaml", id, m.namespace)
	case id.Namespace != m.namespace:
		return fmt.Errorf("%s in namespace %s is refused: the package is confined to namespace %s", id, id.Namespace, m.namespace)
	}
	return nil
}

func isKpkgState(id object.ID) bool {
	return state.Reserved(id.Name) && slices.Contains([]string{object.KindSecret, object.KindConfigMap, "Lease.coordination.k8s.io"}, object.KindOf(id))
}

func declares(list []string, id object.ID) bool {
	return slices.Contains(list, object.KindOf(id))
}

func mayWrite(permissions pkgformat.Permissions, id object.ID) error {
	if declares(ordinaryKinds, id) || declares(permissions.Write, id) {
		return nil
	}
	return undeclared("write "+id.String(), "write: ["+object.KindOf(id)+"]")
}

// mayRead lets a namespaced package read a cluster-wide kind if it has declared that.
func (s *session) mayRead(target object.Target) error {
	id := target.ID()
	if !declares(slices.Concat(ordinaryKinds, readableKinds, s.permissions.Read, s.permissions.Write), id) {
		return undeclared("read "+object.KindOf(id), "read: ["+object.KindOf(id)+"]")
	}
	if !target.Resource.Namespaced {
		return object.CheckPathSegments(target.Name)
	}
	return s.confine(target)
}

func undeclared(wish, permission string) error {
	return fmt.Errorf("the package has no permission to %s\nIts author must declare that in kpkg.yaml: permissions: {%s}", wish, permission)
}

// secretGiven reports whether the user or the package's permissions hand it a Secret that it doesn't own.
func (s *session) secretGiven(id object.ID) bool {
	return !isKpkgState(id) && (slices.Contains(s.givenSecrets, id.Name) && id.Namespace == s.namespace ||
		s.key.ClusterScoped() && declares(s.permissions.Read, id))
}

// mayReveal reports whether the program may see an object that was read for it.
func (s *session) mayReveal(obj *object.Object) bool {
	id := object.IDOf(obj)
	if object.KindOf(id) != object.KindSecret {
		return !isKpkgState(id)
	}
	given := s.secretGiven(id)
	s.in.secrets.addSecret(obj, given)
	return given || s.owns(obj)
}

func secretRefusal(user, name string) error {
	return fmt.Errorf("%s the Secret %s, which the package neither owns nor was given\nA package gets a Secret through a setting that is marked as a Secret's name, or by permissions: {secrets: [%s]}", user, name, name)
}

// vet checks what an object would do once written. Before is as for keepsData.
func (s *session) vet(ctx context.Context, before, obj *object.Object) error {
	id := object.IDOf(obj)
	if err := keepsData(before, obj); err != nil || s.key.ClusterScoped() {
		return err
	}
	uses, err := borrowedBy(obj)
	if err != nil {
		return err
	}
	var earlier []object.ID
	if before != nil {
		earlier, _ = borrowedBy(before)
	}
	for _, used := range uses {
		if slices.Contains(earlier, used) || s.made.has(used) || object.KindOf(used) == object.KindSecret && s.secretGiven(used) {
			continue
		}
		refusal := secretRefusal(id.String()+" uses", used.Name)
		if object.KindOf(used) == kindServiceAccount {
			refusal = fmt.Errorf("%s is refused: it would be filled with the token of %s, which the package doesn't own", id, used)
		}
		if err := s.world.mustOwn(ctx, used, refusal); err != nil {
			return err
		}
	}
	return nil
}

// borrowedBy lists the Secrets, and the service accounts' tokens, that an object gets at.
func borrowedBy(obj *object.Object) ([]object.ID, error) {
	namespace := obj.GetNamespace()
	if account := annotation(obj, corev1.ServiceAccountNameKey); account != "" && object.Is(obj, object.KindSecret) {
		return []object.ID{{Kind: kindServiceAccount, Namespace: namespace, Name: account}}, nil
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
