package reach

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/patch"
)

func TestContainer(t *testing.T) {
	const entry = `{manager: %s, fieldsV1: {"f:spec": {"f:template": {"f:spec": {"f:containers": {'k:{"name":"%s"}': {"f:image": {}}}}}}}}`
	for name, c := range map[string]struct {
		containers, annotation string
		// managers holds pairs of a field manager and its container.
		managers [][2]string
	}{
		"the first":               {containers: "app helper"},
		"the annotated":           {containers: "helper app", annotation: "app", managers: [][2]string{{"kpkg/web", "helper"}}},
		"a stale annotation":      {containers: "app helper", annotation: "gone"},
		"beside a mesh":           {containers: "linkerd-proxy app"},
		"beside an injected one":  {containers: "agent app", managers: [][2]string{{"operator", "app"}}},
		"beside another's edit":   {containers: "agent app", managers: [][2]string{{"kubectl-patch", "agent"}, {"kpkg/web", "app"}}},
		"beside a patched-in one": {containers: "istio-proxy app", managers: [][2]string{{"kpkg/web", "istio-proxy"}, {"kpkg/web", "app"}}},
	} {
		var entries []string
		for _, pair := range c.managers {
			entries = append(entries, fmt.Sprintf(entry, pair[0], pair[1]))
		}
		target := &object.Object{}
		text := "{apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {containers: []}}}, metadata: {managedFields: [" + strings.Join(entries, ",") + "]}}"
		if err := yaml.Unmarshal([]byte(text), &target.Object); err != nil {
			t.Fatal(err)
		}
		pod := &corev1.Pod{}
		pod.Annotations = map[string]string{patch.DefaultContainerAnnotation: c.annotation}
		for container := range strings.FieldsSeq(c.containers) {
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: container})
		}
		if got := Container(target, pod, "kpkg/web"); got != "app" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
