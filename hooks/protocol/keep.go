package protocol

import "strings"

// KeepAnnotation, set to "true", makes an object data: only a purge deletes it.
const KeepAnnotation = "kpkg.dev/keep"

// HelmPolicyAnnotation, set to "keep", means the same.
const HelmPolicyAnnotation = "helm.sh/resource-policy"

// MarkedKeep reports whether an object's annotations have [KeepAnnotation], or Helm's mark of the same meaning.
func MarkedKeep(annotations map[string]string) bool {
	// Helm ignores case and spaces too.
	policy := strings.ToLower(strings.TrimSpace(annotations[HelmPolicyAnnotation]))
	return annotations[KeepAnnotation] == "true" || policy == "keep"
}
