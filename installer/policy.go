package installer

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// ordinaryKinds may be read and written without being declared.
var ordinaryKinds = []string{
	kube.KindConfigMap, kube.KindSecret, kube.KindService, kube.KindClaim, kube.KindPod, kindServiceAccount,
	kube.KindDeployment, kube.KindStatefulSet, kube.KindDaemonSet, kube.KindReplicaSet, kube.KindJob, kube.KindCronJob,
	kube.KindAutoscaler, "PodDisruptionBudget.policy", "Ingress.networking.k8s.io", "NetworkPolicy.networking.k8s.io",
	"HTTPRoute.gateway.networking.k8s.io", "GRPCRoute.gateway.networking.k8s.io",
}

// readableKinds may be read without being declared.
var readableKinds = []string{"Endpoints", "EndpointSlice.discovery.k8s.io", "Event", "Event.events.k8s.io"}

// OrdinaryKind reports whether a package may write a kind, given as "Kind.group", without declaring it.
func OrdinaryKind(kind string) bool { return slices.Contains(ordinaryKinds, kind) }

// confine keeps an instance away from kpkg's own state, and a namespaced one
// within its namespace. It holds for what a record says as for what a program asks.
func (m *member) confine(target kube.Target) error {
	id := target.ID()
	if err := kube.CheckPathSegments(id.Namespace, id.Name); err != nil {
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

func isKpkgState(id kube.ID) bool {
	return state.Reserved(id.Name) && slices.Contains([]string{kube.KindSecret, kube.KindConfigMap, "Lease.coordination.k8s.io"}, kube.KindOf(id))
}

func declares(list []string, id kube.ID) bool {
	return slices.Contains(list, kube.KindOf(id))
}

func mayWrite(permissions pkgformat.Permissions, id kube.ID) error {
	if declares(ordinaryKinds, id) || declares(permissions.Write, id) {
		return nil
	}
	return undeclared("write "+id.String(), "write: ["+kube.KindOf(id)+"]")
}

// mayRead lets a namespaced package read a cluster-wide kind if it has declared that.
func (s *session) mayRead(target kube.Target) error {
	id := target.ID()
	if !declares(slices.Concat(ordinaryKinds, readableKinds, s.permissions.Read, s.permissions.Write), id) {
		return undeclared("read "+kube.KindOf(id), "read: ["+kube.KindOf(id)+"]")
	}
	if !target.Resource.Namespaced {
		return kube.CheckPathSegments(target.Name)
	}
	return s.confine(target)
}

func undeclared(wish, permission string) error {
	return fmt.Errorf("the package has no permission to %s\nIts author must declare that in kpkg.yaml: permissions: {%s}", wish, permission)
}

// secretGiven reports whether the user or the package's permissions hand it a Secret that it doesn't own.
func (s *session) secretGiven(id kube.ID) bool {
	return !isKpkgState(id) && (slices.Contains(s.givenSecrets, id.Name) && id.Namespace == s.namespace ||
		s.key.ClusterScoped() && declares(s.permissions.Read, id))
}

// mayReveal reports whether the program may see an object that was read for it.
func (s *session) mayReveal(object *kube.Object) bool {
	id := kube.IDOf(object)
	if kube.KindOf(id) != kube.KindSecret {
		return !isKpkgState(id)
	}
	given := s.secretGiven(id)
	s.in.secrets.addSecret(object, given)
	return given || s.owns(object)
}

func secretRefusal(user, name string) error {
	return fmt.Errorf("%s the Secret %s, which the package neither owns nor was given\nA package gets a Secret through a setting that is marked as a Secret's name, or by permissions: {secrets: [%s]}", user, name, name)
}

// vet checks what an object would do once written. Before is as for keepsData.
func (s *session) vet(ctx context.Context, before, object *kube.Object) error {
	id := kube.IDOf(object)
	if err := keepsData(before, object); err != nil || s.key.ClusterScoped() {
		return err
	}
	uses, err := borrowedBy(object)
	if err != nil {
		return err
	}
	var earlier []kube.ID
	if before != nil {
		earlier, _ = borrowedBy(before)
	}
	for _, used := range uses {
		if slices.Contains(earlier, used) || s.made.has(used) || kube.KindOf(used) == kube.KindSecret && s.secretGiven(used) {
			continue
		}
		refusal := secretRefusal(id.String()+" uses", used.Name)
		if kube.KindOf(used) == kindServiceAccount {
			refusal = fmt.Errorf("%s is refused: it would be filled with the token of %s, which the package doesn't own", id, used)
		}
		if err := s.world.mustOwn(ctx, used, refusal); err != nil {
			return err
		}
	}
	return nil
}

// borrowedBy lists the Secrets, and the service accounts' tokens, that an object gets at.
func borrowedBy(object *kube.Object) ([]kube.ID, error) {
	namespace := object.GetNamespace()
	if account := annotation(object, corev1.ServiceAccountNameKey); account != "" && kube.Is(object, kube.KindSecret) {
		return []kube.ID{{Kind: kindServiceAccount, Namespace: namespace, Name: account}}, nil
	}
	template, err := kube.PodTemplate(object)
	if template == nil {
		return nil, err
	}
	var ids []kube.ID
	for _, reference := range kube.PodReferences(&template.Spec) {
		// The kubelet uses a pull secret without showing it to the pod.
		if reference.Kind == kube.KindSecret && !reference.Pull {
			ids = append(ids, kube.Secrets.ID(namespace, reference.Name))
		}
	}
	return ids, nil
}
