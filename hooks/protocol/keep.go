package protocol

import "strings"

// KeepAnnotation, set to "true", makes an object data: only a purge deletes it.
const KeepAnnotation = "kpkg.dev/keep"

// MarkedKeep reports whether an object's annotations have [KeepAnnotation], or Helm's mark of the same meaning.
func MarkedKeep(annotations map[string]string) bool {
	// Helm ignores case and spaces too.
	policy := strings.ToLower(strings.TrimSpace(annotations["helm.sh/resource-policy"]))
	return annotations[KeepAnnotation] == "true" || policy == "keep"
}
