package main

import (
	"slices"
	"testing"

	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func sibling(name string, r role) *k8s.IngressClass {
	made := cluster{class: name}.newClass(r, r == mainRole)
	made.Metadata.CreationTimestamp = earlier
	return made
}

func wantRole(t *testing.T, in *sdktest.Instance, want role) {
	t.Helper()
	own, isMain := sdktest.Get[k8s.IngressClass](in, in.Name), want == mainRole
	takesClassless := slices.Contains(commandOf(in), filterFlag+"classless=true")
	sharesMark := slices.Contains(commandOf(in), filterFlag+"fieldManager="+fieldManager)
	if roleOf(own) != want || isDefault(own) != isMain || takesClassless != isMain || sharesMark != isMain {
		t.Errorf("want the role %s, and got %v with %q", want, own.Metadata.Annotations, commandOf(in))
	}
}

func TestASecondInstanceNeverInheritsTheDefault(t *testing.T) {
	in := newInstance(t, classless("public", fieldManager, "192.0.2.1"))
	in.Package = "traefik"
	in.Seed(sibling("traefik", mainRole))
	must(t, in.Install(nil))
	wantRole(t, in, secondRole)
	if len(in.Last.Warnings) > 0 {
		t.Errorf("it warns: %q", in.Last.Warnings)
	}

	in.Seed(sibling("traefik", classOnly))
	must(t, in.Install(nil))
	wantRole(t, in, secondRole)

	// An administrator makes it the default.
	in.Seed(cluster{class: in.Name}.newClass(secondRole, true))
	must(t, in.Install(nil))
	wantRole(t, in, mainRole)
	mustSay(t, in.Last.Warnings, "will also serve these Ingresses")
}

func TestTheOrderOfInstallsDoesNotDecideTheDefault(t *testing.T) {
	in := newInstance(t)
	in.Seed(sibling("internal", mainRole))
	err := in.Install(nil)
	if err == nil {
		t.Fatal("two instances want the default, and neither is refused")
	}
	mustSay(t, []string{err.Error()}, "kpkg upgrade internal --set defaultClass=false")
	must(t, in.Install(sdktest.Values{"defaultClass": false}))
	wantRole(t, in, classOnly)

	in = newInstance(t)
	in.Seed(sibling("internal", classOnly))
	must(t, in.Install(nil))
	wantRole(t, in, mainRole)
}

func TestAnInstanceThatComesBackKnowsItsAddresses(t *testing.T) {
	in := newInstance(t, annotated("edge", classless("a", managerFor("edge", classOnly), "192.0.2.1")))
	must(t, in.Install(sdktest.Values{"defaultClass": false}))
	wantRole(t, in, classOnly)
}
