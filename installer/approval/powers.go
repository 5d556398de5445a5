package approval

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"kpkg.dev/kpkg/installer/object"
)

// Powers describes each way in which an object reaches past the sandbox: RBAC, webhooks, the host, privilege and others' identities.
// Each text starts with the object's name. Own reports whether a service account is the instance's.
func Powers(obj *object.Object, own func(object.ID) bool) []string {
	powers := kindPowers(obj)
	if template, _ := object.PodTemplate(obj); template != nil {
		powers = append(powers, podPowers(&template.Spec)...)
		account := object.ID{Kind: object.KindServiceAccount, Namespace: obj.GetNamespace(), Name: cmp.Or(template.Spec.ServiceAccountName, template.Spec.DeprecatedServiceAccount)}
		if account.Name != "" && account.Name != "default" && !own(account) {
			powers = append(powers, "runs as "+account.String()+", which isn't the package's own")
		}
	}
	for i, power := range powers {
		powers[i] = object.IDOf(obj).String() + " " + power
	}
	return powers
}

func kindPowers(obj *object.Object) []string {
	var powers []string
	switch object.KindOf(object.IDOf(obj)) {
	case object.KindRole, object.KindClusterRole:
		var grants []string
		for _, rule := range object.Field[[]rbacv1.PolicyRule](obj, "rules") {
			grants = append(grants, strings.Join(rule.Verbs, ", ")+" on "+strings.Join(slices.Concat(rule.Resources, rule.NonResourceURLs), ", "))
		}
		if len(grants) > 0 {
			powers = append(powers, "grants "+strings.Join(grants, "; "))
		}
	case object.KindRoleBinding, object.KindClusterRoleBinding:
		role := object.Field[rbacv1.RoleRef](obj, "roleRef")
		for _, subject := range object.Field[[]rbacv1.Subject](obj, "subjects") {
			powers = append(powers, fmt.Sprintf("grants %s/%s to %s/%s", role.Kind, role.Name, subject.Kind, subject.Name))
		}
	case object.KindValidatingWebhook, object.KindMutatingWebhook:
		for _, webhook := range object.Field[[]admissionv1.ValidatingWebhook](obj, "webhooks") {
			var resources []string
			for _, rule := range webhook.Rules {
				resources = append(resources, rule.Resources...)
			}
			powers = append(powers, fmt.Sprintf("puts the webhook %s in front of writes to %s", webhook.Name, strings.Join(resources, ", ")))
		}
	case object.KindAPIService:
		powers = append(powers, "hands part of the cluster's API to the package's pods")
	case object.KindVolume:
		if path := object.Field[string](obj, "spec", "hostPath", "path"); path != "" {
			powers = append(powers, "exposes the host path "+path)
		}
	}
	return powers
}

func podPowers(spec *corev1.PodSpec) []string {
	var powers []string
	if spec.HostNetwork || spec.HostPID || spec.HostIPC {
		powers = append(powers, "shares the host's network, processes or IPC")
	}
	for _, volume := range spec.Volumes {
		if volume.HostPath != nil {
			powers = append(powers, "mounts the host path "+volume.HostPath.Path)
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		security := container.SecurityContext
		if security == nil {
			continue
		}
		if security.Privileged != nil && *security.Privileged {
			powers = append(powers, "runs the privileged container "+container.Name)
		}
		if security.Capabilities == nil {
			continue
		}
		for _, capability := range security.Capabilities.Add {
			if capability != "NET_BIND_SERVICE" {
				powers = append(powers, fmt.Sprintf("gives the container %s the capability %s", container.Name, capability))
			}
		}
	}
	return powers
}
