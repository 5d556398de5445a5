package main

import (
	"slices"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestOnlyTheDefaultClassTakesIngressesThatNameNone(t *testing.T) {
	for _, c := range []struct{ asked, rival, want bool }{{true, false, true}, {true, true, false}, {false, false, false}} {
		in := sdktest.New(t, sdk.Package[config]{Install: install})
		if c.rival {
			in.Seed(&k8s.IngressClass{Metadata: k8s.ObjectMeta{Name: "nginx", Annotations: map[string]string{defaultAnnotation: "true"}}})
		}
		// The second run must not take its own class for a rival.
		for range 2 {
			if err := in.Install(sdktest.Values{"defaultClass": c.asked}); err != nil {
				t.Fatal(err)
			}
			isDefault := sdktest.Get[k8s.IngressClass](in, in.Name).Metadata.Annotations[defaultAnnotation] == "true"
			command := sdktest.Get[k8s.Deployment](in, in.Name).Spec.Template.Spec.Containers[0].Command
			if confined := slices.Contains(command, "--providers.kubernetesIngress.ingressClass="+in.Name); isDefault != c.want || confined == c.want {
				t.Errorf("%+v: default %v, confined to its class %v", c, isDefault, confined)
			}
		}
	}
}
