package patch

import (
	"testing"

	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/object"
)

func TestKeepDefaultContainer(t *testing.T) {
	workload := func(template string) *object.Object {
		obj := &object.Object{}
		if err := yaml.Unmarshal([]byte("{apiVersion: apps/v1, kind: Deployment, spec: {template: {"+template+"}}}"), &obj.Object); err != nil {
			t.Fatal(err)
		}
		return obj
	}
	for template, want := range map[string]string{
		"spec: {containers: [{name: helper}, {name: app}]}": "app",
		"spec: {containers: [{name: app}, {name: helper}]}": "",
		"spec: {containers: [{name: renamed}]}":             "",
		"spec: {containers: [{name: helper}, {name: app}]}, metadata: {annotations: {" + DefaultContainerAnnotation + ": helper}}": "helper",
	} {
		after := workload(template)
		KeepDefaultContainer(workload("spec: {containers: [{name: app}]}"), after)
		if got := object.Field[string](after, "spec", "template", "metadata", "annotations", DefaultContainerAnnotation); got != want {
			t.Errorf("%s has the default container %q, not %q", template, got, want)
		}
	}
}
