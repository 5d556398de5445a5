package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
)

// manifests returns the installed objects that are in the instance's own namespace.
func (s *Subject) manifests() ([]*object.Object, error) {
	objects, err := object.DecodeStored(s.Current.Output.Objects)
	return slices.DeleteFunc(objects, func(obj *object.Object) bool { return obj.GetNamespace() != s.Namespace }), err
}

// saveObjects saves the Secrets and ConfigMaps that running the package again wouldn't bring back.
func (s Saver) saveObjects(ctx context.Context, subject *Subject, saved *Instance) error {
	manifests, err := subject.manifests()
	if err != nil {
		return err
	}
	operated, err := s.operatedPods(ctx, subject, manifests)
	if err != nil {
		return err
	}
	used := usedBy(slices.Concat(manifests, operated), subject.Current.GivenSecrets(), subject.Namespace)
	found, err := s.Client.Lookup(ctx, used, "")
	if err != nil {
		return err
	}
	for _, target := range used {
		live := found[target.ID()].Object
		if found[target.ID()].Forbidden {
			s.Report.Warn(subject.Key.Name, "it uses "+target.ID().String()+", which you may not read, so the backup lacks that")
		}
		if live == nil || object.Marked(live) || !IsPortable(live) {
			continue
		}
		encoded, err := json.Marshal(object.AsFound(live).Object)
		if err != nil {
			return err
		}
		saved.Given = append(saved.Given, encoded)
	}
	if !subject.Whole {
		return nil
	}
	if !subject.Current.Declarative() && subject.Current.Output.Chart == nil {
		// A program's other Secrets come back by running it.
		manifests = certificateSecrets(manifests)
	}
	saved.Whole.LiveSecrets, err = s.liveSecrets(ctx, subject, manifests)
	return err
}

// certificateSecrets returns the Secrets that cert-manager fills for the instance's routes. Each has its Certificate's name.
func certificateSecrets(manifests []*object.Object) (secrets []*object.Object) {
	for _, secret := range manifests {
		isItsCertificate := func(obj *object.Object) bool {
			return cluster.IsServedCertificate(obj) && obj.GetName() == secret.GetName()
		}
		if object.Is(secret, object.KindSecret) && slices.ContainsFunc(manifests, isItsCertificate) {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}

// IsPortable reports whether an object is a Secret or a ConfigMap that means the same in another cluster.
func IsPortable(obj *object.Object) bool {
	if object.Is(obj, object.KindConfigMap) {
		return !slices.Contains([]string{"kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert"}, obj.GetName())
	}
	return object.Is(obj, object.KindSecret) && object.Field[corev1.SecretType](obj, "type") != corev1.SecretTypeServiceAccountToken
}

// usedBy lists the Secrets and ConfigMaps that objects name, after the Secrets that settings do.
func usedBy(objects []*object.Object, secrets []string, namespace string) []object.Target {
	var targets []object.Target
	use := func(resource object.Resource, name string) {
		target := object.Target{Resource: resource, Namespace: namespace, Name: name}
		if name != "" && object.CheckPathSegments(name) == nil && !object.IsKpkgState(target.ID()) {
			targets = collect.Union(targets, []object.Target{target})
		}
	}
	for _, name := range secrets {
		use(object.Secrets, name)
	}
	for _, obj := range objects {
		for _, tls := range object.Field[[]networkingv1.IngressTLS](obj, "spec", "tls") {
			use(object.Secrets, tls.SecretName)
		}
		template, _ := object.PodTemplate(obj) // the server has accepted it
		if template == nil {
			continue
		}
		for _, reference := range object.PodReferences(&template.Spec) {
			switch reference.Kind {
			case object.KindSecret:
				use(object.Secrets, reference.Name)
			case object.KindConfigMap:
				use(object.ConfigMaps, reference.Name)
			}
		}
	}
	return targets
}

func (s Saver) liveSecrets(ctx context.Context, subject *Subject, manifests []*object.Object) ([]LiveSecret, error) {
	var secrets []LiveSecret
	for _, manifest := range manifests {
		if !object.Is(manifest, object.KindSecret) || !IsPortable(manifest) {
			continue
		}
		live, err := s.Client.Get(ctx, object.Secrets, subject.Namespace, manifest.GetName())
		if err != nil {
			return nil, err
		}
		if live == nil || !subject.Owns(live) {
			continue
		}
		var saved LiveSecret
		applied := object.Field[map[string][]byte](manifest, "data")
		for key, value := range object.Field[map[string][]byte](live, "data") {
			hasReferences := len(subject.Current.Output.Secrets) > 0 && len(applied[key]) > 0
			if !bytes.Equal(value, applied[key]) && !hasReferences {
				saved.Edited = collect.With(saved.Edited, key, value)
			}
		}
		saved.Manifest, err = json.Marshal(object.AsFound(live).Object)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, saved)
	}
	return secrets, nil
}

// operatedPods returns the pods that operators run for the instance's custom objects.
func (s Saver) operatedPods(ctx context.Context, subject *Subject, manifests []*object.Object) ([]*object.Object, error) {
	if !slices.ContainsFunc(manifests, func(obj *object.Object) bool { return object.IsCustom(object.IDOf(obj).Group) }) {
		return nil, nil
	}
	pods, err := s.Client.List(ctx, cluster.Query{Resource: object.Pods, Namespace: subject.Namespace})
	if err != nil {
		return nil, err
	}
	var operated []*object.Object
	for _, pod := range pods {
		ancestor, err := cluster.MarkedAncestor(ctx, s.Client, pod)
		if cluster.Interrupted(ctx, err) {
			return nil, err
		}
		// An owner that may not be read is still named by what it owns.
		controller := metav1.GetControllerOf(ancestor)
		namesOwn := controller != nil && slices.ContainsFunc(manifests, func(obj *object.Object) bool {
			return obj.GetKind() == controller.Kind && obj.GetName() == controller.Name
		})
		if namesOwn || subject.Owns(ancestor) {
			operated = append(operated, pod)
		}
	}
	return operated, nil
}
