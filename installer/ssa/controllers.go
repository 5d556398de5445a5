package ssa

import (
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/object"
)

// handTools matches the field managers of what people drive: command lines, consoles, scripts' client libraries and installers.
// Those are few, and controllers are not, so any other manager counts as a controller.
var handTools = regexp.MustCompile(`(?i)^(kubectl|kubecolor|oc$|k9s|kpkg|helm|kapp|tanka|skaffold|tilt|terraform|hashicorp|pulumi|ansible|` +
	`mozilla|dashboard|headlamp|lens|freelens|portainer|rancher|googlecloudconsole|argocd-server|` +
	`curl|wget|httpie|postman|python|node$|node-fetch|axios|okhttp|go-http-client|openapi-generator|swagger-codegen|unknown$)`)

// isController reports whether a field manager is a program that looks after fields by itself.
func isController(manager string) bool {
	return !slices.Contains(makers, manager) && !handTools.MatchString(manager)
}

// controllersOf returns the controllers among an object's managers. One that has written the whole object, as a backup tool does, is none.
func controllersOf(managers []fieldManager) []fieldManager {
	return slices.DeleteFunc(slices.Clone(managers), func(h fieldManager) bool {
		return !isController(h.Manager) || h.Subresource == "status" || h.wroteMarks()
	})
}

// wroteMarks reports whether a manager has written kpkg's own annotation, and so a copy of the whole object.
func (h fieldManager) wroteMarks() bool {
	return h.fields.Has(pathOf("metadata", "annotations", object.DigestAnnotation))
}

// IsControllersWork reports whether no person has set any field of an object.
func IsControllersWork(obj *object.Object) bool {
	return !slices.ContainsFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return !isController(entry.Manager) })
}
