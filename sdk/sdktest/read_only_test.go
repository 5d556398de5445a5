package sdktest_test

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestReadOnlyActionRunsAJobButAppliesNothing(t *testing.T) {
	list := func(c *sdk.Context, _ struct{}, args []string) error {
		job := kube.NewJob("list", "busybox").Mount("/data", kube.NewClaim("data", "1Gi"))
		var err error
		if len(args) > 0 {
			_, err = c.Job(job)
		} else {
			_, err = c.Job(job.Object)
		}
		return err
	}
	in := sdktest.New(t, sdk.Package[struct{}]{
		Install: func(*sdk.Context, struct{}) error { return nil },
		Actions: []sdk.Action[struct{}]{{Name: "list", ReadOnly: true, Run: list}},
	})
	if err := in.Install(nil); err != nil {
		t.Fatal(err)
	}
	if err := in.Action("list"); err != nil {
		t.Error(err)
	}
	if err := in.Action("list", "with its claim"); err == nil || !strings.Contains(err.Error(), "a read-only action may") {
		t.Errorf("got %v", err)
	}
}
