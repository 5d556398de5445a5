package ssa

import (
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/object"
)

// handTools matches the field managers of what people drive: command lines, consoles, scripts' client libraries and installers.
var handTools = regexp.MustCompile(`(?i)^(kubectl|kubecolor|oc$|k9s|kpkg|helm|kapp|tanka|skaffold|tilt|terraform|hashicorp|pulumi|ansible|` +
	`mozilla|dashboard|headlamp|lens|freelens|portainer|rancher|googlecloudconsole|argocd-server|` +
	`curl|wget|httpie|postman|python|node$|node-fetch|axios|okhttp|go-http-client|openapi-generator|swagger-codegen|unknown$)`)

// controllerNames matches the field managers that say, or are known, to be controllers.
var controllerNames = regexp.MustCompile(`(?i)controller|operator|manager|reconcil|inject|webhook|admission|enforcer|scaler|mutat|` +
	`^(keda|vpa|istiod|pilot-|linkerd|kyverno|gatekeeper|kopf|crossplane|openshift|aks-|eks|gke|k3s|keel|reloader|` + backupEditor + `)`)

// serverConfiguration holds the API groups whose objects set up the API server, and that their operators and clouds look after.
var serverConfiguration = []string{"admissionregistration.k8s.io", "apiregistration.k8s.io", "apiextensions.k8s.io", "flowcontrol.apiserver.k8s.io"}

// isProgram reports whether a field manager is none of the tools that people use.
func isProgram(manager string) bool {
	return !slices.Contains(makers, manager) && !handTools.MatchString(manager)
}

// controls reports whether a manager that has set a field of an object counts as the field's controller.
// A program of unknown purpose does only where controllers are the rule. Elsewhere it may be someone's script, and its edit is drift.
func controls(manager string, id object.ID, field string) bool {
	usuallyControlled := field == replicasField || object.IsCustom(id.Group) || slices.Contains(serverConfiguration, id.Group)
	return isProgram(manager) && (usuallyControlled || controllerNames.MatchString(manager))
}

// programsOf returns the programs among an object's managers. One that has written the whole object, as a backup tool does, is none.
func programsOf(managers []fieldManager) []fieldManager {
	return slices.DeleteFunc(slices.Clone(managers), func(h fieldManager) bool {
		return !isProgram(h.Manager) || h.Subresource == "status" || h.wroteMarks()
	})
}

// wroteMarks reports whether a manager has written kpkg's own annotation, and so a copy of the whole object.
func (h fieldManager) wroteMarks() bool {
	return h.fields.Has(pathOf("metadata", "annotations", object.DigestAnnotation))
}

// IsControllersWork reports whether no person has set any field of an object.
func IsControllersWork(obj *object.Object) bool {
	return !slices.ContainsFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return !isProgram(entry.Manager) })
}
