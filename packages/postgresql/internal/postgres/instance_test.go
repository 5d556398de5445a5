package postgres

import (
	"fmt"
	"maps"
	"testing"

	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestOnlyJobsThatRunWithoutTheServerGetItsVolumeAndResources(t *testing.T) {
	major := 17
	in := testInstance(t, &major)
	must(t, in.Install(sdktest.Values{"resources": sdktest.Values{"limits": sdktest.Values{"memory": "8Gi"}}}))
	got := map[string]string{}
	in.Job = func(job k8s.Job) sdktest.Output {
		pod := job.Spec.Template.Spec
		servers := *sdktest.Get[k8s.StatefulSet](in, "app").Spec.Replicas
		resources := pod.Containers[0].Resources
		got[job.Metadata.Name] = fmt.Sprintf("servers=%d data=%s request=%s limit=%s",
			servers, claimAt(dataPath, pod.Containers[0], pod.Volumes), resources.Requests["memory"], resources.Limits["memory"])
		return sdktest.Output{}
	}
	for _, action := range []string{"backup", "delete-backup", "restore"} {
		must(t, in.Action(action, "b"))
	}
	const beside, alone = "servers=1 data= request=32Mi limit=8Gi", "servers=0 data=app-17 request= limit=8Gi"
	want := map[string]string{"app-backup": beside, "app-find": beside, "app-delete": beside, "app-check": beside, "app-load": alone, "app-swap": alone}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
