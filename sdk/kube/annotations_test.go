package kube_test

import (
	"maps"
	"testing"

	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/kube"
)

func TestIgnoredFieldsAddUp(t *testing.T) {
	var metadata k8s.ObjectMeta
	kube.IgnoreFields(&metadata, ".spec.replicas")
	kube.IgnoreFields(&metadata, ".data.a", ".data.b")
	kube.WaitFor(&metadata, "none")
	want := map[string]string{"kpkg.dev/ignore-fields": ".spec.replicas\n.data.a\n.data.b", "kpkg.dev/wait": "none"}
	if !maps.Equal(metadata.Annotations, want) {
		t.Errorf("got %q", metadata.Annotations)
	}
}
