package object

import (
	"testing"

	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/internal/expect"
)

func TestRespell(t *testing.T) {
	const (
		set = "apiVersion: apps/v1, kind: StatefulSet"
		crd = "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition"
	)
	of := func(kind, spec string) *Object {
		return expect.Must(Decode(expect.Must(yaml.YAMLToJSON([]byte("{" + kind + ", metadata: {name: a}, spec: " + spec + "}")))))
	}
	for _, c := range []struct{ kind, given, want string }{
		{set, "{updateStrategy: {type: OnDelete, rollingUpdate: null}}", "{updateStrategy: {type: OnDelete}}"},
		{set, "{template: {spec: {containers: [], volumes: [{name: v}]}}}", "{template: {spec: {containers: [], volumes: [{name: v, emptyDir: {}}]}}}"},
		{crd, "{conversion: {webhook: {clientConfig: {caBundle: Cg==}}}}", "{conversion: {webhook: {clientConfig: {}}}}"},
		{crd, "{conversion: {webhook: {clientConfig: {caBundle: Q0E=}}}}", "{conversion: {webhook: {clientConfig: {caBundle: Q0E=}}}}"},
	} {
		got := of(c.kind, c.given)
		respell(got)
		if !SameContent(got, of(c.kind, c.want)) {
			t.Errorf("%s became %v", c.given, got.Object["spec"])
		}
	}
}
