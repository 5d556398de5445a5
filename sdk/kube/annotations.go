package kube

import (
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/k8s"
)

// IgnoreFields has kpkg set some fields only when it creates the object. Write them as `kpkg verify` does.
//
//	kube.IgnoreFields(&app.Object.Metadata, ".spec.template.spec.containers[*].resources")
func IgnoreFields(metadata *k8s.ObjectMeta, fields ...string) {
	earlier := strings.Fields(metadata.Annotations[protocol.IgnoreFieldsAnnotation])
	setAnnotation(metadata, protocol.IgnoreFieldsAnnotation, strings.Join(append(earlier, fields...), "\n"))
}

// WaitFor says when an object is ready, as `kubectl wait --for` would. With "none" it isn't waited for.
//
//	kube.WaitFor(&service.Object.Metadata, "jsonpath={.status.loadBalancer.ingress}")
func WaitFor(metadata *k8s.ObjectMeta, condition string) {
	setAnnotation(metadata, protocol.WaitAnnotation, condition)
}

func setAnnotation(metadata *k8s.ObjectMeta, key, value string) {
	if metadata.Annotations == nil {
		metadata.Annotations = map[string]string{}
	}
	metadata.Annotations[key] = value
}
