package approval

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kpkg.dev/kpkg/installer/object"
)

// Powers describes each way in which an object reaches past the sandbox: RBAC, webhooks, the host, privilege and others' identities.
// An approval is of these texts, so each says who gets what, and starts with the object's name.
// Own reports whether a service account is the instance's.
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
	switch object.KindOf(object.IDOf(obj)) {
	case object.KindRole, object.KindClusterRole:
		return rolePowers(obj)
	case object.KindRoleBinding, object.KindClusterRoleBinding:
		return bindingPowers(obj)
	case object.KindValidatingWebhook, object.KindMutatingWebhook:
		return webhookPowers(obj)
	case object.KindAPIService:
		return []string{"hands part of the cluster's API to the package's pods"}
	case object.KindVolume:
		if hostPath := object.Field[string](obj, "spec", "hostPath", "path"); hostPath != "" {
			return []string{"exposes the host path " + hostPath}
		}
	}
	return nil
}

func rolePowers(role *object.Object) []string {
	var powers, grants []string
	for _, rule := range object.Field[[]rbacv1.PolicyRule](role, "rules") {
		targets := slices.Concat(qualified(rule.Resources, rule.APIGroups), rule.NonResourceURLs)
		grant := strings.Join(rule.Verbs, ", ") + " on " + strings.Join(targets, ", ")
		if len(rule.ResourceNames) > 0 {
			grant += " named " + strings.Join(rule.ResourceNames, ", ")
		}
		grants = append(grants, grant)
	}
	if len(grants) > 0 {
		powers = append(powers, "grants "+strings.Join(grants, "; "))
	}
	for _, selector := range object.Field[[]metav1.LabelSelector](role, "aggregationRule", "clusterRoleSelectors") {
		sources := "every ClusterRole"
		if len(selector.MatchLabels)+len(selector.MatchExpressions) > 0 {
			sources = "the ClusterRoles with the labels " + metav1.FormatLabelSelector(&selector)
		}
		powers = append(powers, "takes on the rights of "+sources)
	}
	for _, builtIn := range []string{"admin", "edit", "view"} {
		if role.GetLabels()[rbacv1.GroupName+"/aggregate-to-"+builtIn] == "true" {
			powers = append(powers, "adds its rights to ClusterRole/"+builtIn)
		}
	}
	return powers
}

func bindingPowers(binding *object.Object) []string {
	var powers []string
	role := object.Field[rbacv1.RoleRef](binding, "roleRef")
	for _, subject := range object.Field[[]rbacv1.Subject](binding, "subjects") {
		power := fmt.Sprintf("grants %s/%s to %s/%s", role.Kind, role.Name, subject.Kind, subject.Name)
		if subject.Namespace != "" && subject.Namespace != binding.GetNamespace() {
			power += " in " + subject.Namespace
		}
		powers = append(powers, power)
	}
	return powers
}

func webhookPowers(configuration *object.Object) []string {
	var powers []string
	for _, webhook := range object.Field[[]admissionv1.ValidatingWebhook](configuration, "webhooks") {
		var resources []string
		for _, rule := range webhook.Rules {
			resources = append(resources, qualified(rule.Resources, rule.APIGroups)...)
		}
		power := fmt.Sprintf("puts the webhook %s in front of writes to %s", webhook.Name, strings.Join(resources, ", "))
		switch client := webhook.ClientConfig; {
		case client.URL != nil:
			power += ", and sends them to " + *client.URL
		case client.Service != nil:
			power += fmt.Sprintf(", and sends them to Service/%s in %s", client.Service.Name, client.Service.Namespace)
		}
		powers = append(powers, power)
	}
	return powers
}

// qualified names each resource in each group as kubectl does: deployments.apps, or pods for the core group.
func qualified(resources, groups []string) []string {
	if len(groups) == 0 {
		return resources
	}
	var names []string
	for _, group := range groups {
		for _, resource := range resources {
			kind, subresource, _ := strings.Cut(resource, "/")
			names = append(names, path.Join(schema.GroupResource{Group: group, Resource: kind}.String(), subresource))
		}
	}
	return names
}

func podPowers(spec *corev1.PodSpec) []string {
	var powers []string
	if spec.HostNetwork {
		powers = append(powers, "shares the host's network")
	}
	if spec.HostPID {
		powers = append(powers, "shares the host's processes")
	}
	if spec.HostIPC {
		powers = append(powers, "shares the host's IPC")
	}
	for _, volume := range spec.Volumes {
		if volume.HostPath != nil {
			powers = append(powers, "mounts the host path "+volume.HostPath.Path)
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				powers = append(powers, fmt.Sprintf("takes the host's port %d", port.HostPort))
			}
		}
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
