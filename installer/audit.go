package installer

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
)

// audit calls out, in a plan, whatever reaches past the sandbox.
func (rec *recorder) audit() {
	if rec.target != nil {
		if asks := newPermissions(rec.current, rec.target); len(asks) > 0 && rec.current != nil {
			rec.tell(newsWarning, "asks for more than before: "+strings.Join(asks, "; "))
		} else if len(asks) > 0 {
			rec.tell(newsWarning, "asks to "+strings.Join(asks, "; "))
		}
	}
	for _, change := range rec.objects {
		if change.after == nil || change.Action == ActionUnchanged {
			continue
		}
		for _, power := range rec.powers(change.after) {
			rec.tell(newsWarning, change.String()+" "+power)
		}
	}
}

func newPermissions(before, after *release) []string {
	var had pkgformat.Manifest
	if before != nil {
		had = before.input.Metadata.Manifest
	}
	has := after.input.Metadata.Manifest
	var asks []string
	add := func(verb string, now, formerly []string) {
		if added := slices.DeleteFunc(slices.Clone(now), func(name string) bool { return slices.Contains(formerly, name) }); len(added) > 0 {
			asks = append(asks, verb+" "+strings.Join(added, ", "))
		}
	}
	add("read", has.Permissions.Read, slices.Concat(had.Permissions.Read, had.Permissions.Write))
	add("write", has.Permissions.Write, had.Permissions.Write)
	add("use the Secrets", has.Permissions.Secrets, had.Permissions.Secrets)
	if has.Permissions.Exec && !had.Permissions.Exec {
		asks = append(asks, "run commands in its pods")
	}
	if has.Runtime == pkgformat.RuntimeNative && had.Runtime != pkgformat.RuntimeNative {
		asks = append(asks, "run unconfined on this machine")
	}
	return asks
}

func (rec *recorder) powers(obj *object.Object) []string {
	var powers []string
	switch kind := object.KindOf(object.IDOf(obj)); kind {
	case kindRole, kindClusterRole:
		for _, rule := range object.Field[[]rbacv1.PolicyRule](obj, "rules") {
			powers = append(powers, strings.Join(rule.Verbs, ", ")+" on "+strings.Join(slices.Concat(rule.Resources, rule.NonResourceURLs), ", "))
		}
		return []string{"grants " + strings.Join(powers, "; ")}[:min(1, len(powers))]
	case kindRoleBinding, kindClusterRoleBinding:
		role := object.Field[rbacv1.RoleRef](obj, "roleRef")
		for _, subject := range object.Field[[]rbacv1.Subject](obj, "subjects") {
			powers = append(powers, fmt.Sprintf("grants %s/%s to %s/%s", role.Kind, role.Name, subject.Kind, subject.Name))
		}
	case kindValidatingWebhook, kindMutatingWebhook:
		for _, webhook := range object.Field[[]admissionv1.ValidatingWebhook](obj, "webhooks") {
			var resources []string
			for _, rule := range webhook.Rules {
				resources = append(resources, rule.Resources...)
			}
			powers = append(powers, fmt.Sprintf("puts the webhook %s in front of writes to %s", webhook.Name, strings.Join(resources, ", ")))
		}
	case kindAPIService:
		powers = append(powers, "hands part of the cluster's API to the package's pods")
	case kindVolume:
		if path := object.Field[string](obj, "spec", "hostPath", "path"); path != "" {
			powers = append(powers, "exposes the host path "+path)
		}
	}
	if template, _ := object.PodTemplate(obj); template != nil {
		powers = append(powers, podPowers(&template.Spec)...)
		account := object.ID{Kind: kindServiceAccount, Namespace: obj.GetNamespace(), Name: template.Spec.ServiceAccountName}
		if account.Name != "" && account.Name != "default" && rec.byID[account] == nil && !rec.result.made.has(account) {
			powers = append(powers, "runs as "+account.String()+", which isn't the package's own")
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
