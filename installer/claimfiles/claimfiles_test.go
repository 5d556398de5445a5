package claimfiles

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"kpkg.dev/kpkg/installer/object"
)

func TestOnlyVanishedFilesAreForgiven(t *testing.T) {
	const end = "tar: error exit delayed from previous errors\n" + incomplete + "\n"
	for stderr, want := range map[string]bool{
		"tar: ./wal/1: No such file or directory\n" + end:                                       true,
		"tar: ./lost+found: Permission denied\n" + end:                                          true,
		"tar: ./a: No such file or directory\ntar: can't open './b': Permission denied\n" + end: false,
		"tar: ./a: No such file or directory\ntar: short read\n" + incomplete:                   false,
		incomplete: false,
	} {
		if onlyVanished(stderr) != want {
			t.Errorf("%q: want %t", stderr, want)
		}
	}
}

func TestACopyHasTheIdentityOfTheContainerThatMountsTheClaim(t *testing.T) {
	set, err := object.Decode([]byte(`{"apiVersion":"apps/v1","kind":"StatefulSet","metadata":{"name":"db"},"spec":{
		"volumeClaimTemplates":[{"metadata":{"name":"data"}}],
		"template":{"spec":{"securityContext":{"runAsUser":1,"fsGroup":7},"containers":[
			{"name":"exporter","securityContext":{"runAsUser":2}},
			{"name":"db","securityContext":{"runAsUser":3},"volumeMounts":[{"name":"data"}]}]}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	claim := &object.Object{}
	claim.SetName("data-db-1")
	spec, pod := User([]*object.Object{set}, claim)
	if pod != "db-1" {
		t.Fatalf("the pod is %q", pod)
	}
	identity := identityOf(spec, "data-db-1")
	if *identity.RunAsUser != 3 || *identity.FSGroup != 7 {
		t.Errorf("got %+v", identity)
	}
	container := Copier{}.podTemplate([]string{"data-db-1"}, &corev1.PodSpec{}, false, identity).Spec.Containers[0]
	if !container.VolumeMounts[0].ReadOnly {
		t.Error("a backup could write to the claim")
	}
}
