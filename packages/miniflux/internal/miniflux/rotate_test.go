package miniflux

import (
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestTheSecretNamesTheStandInOnlyOnceThatIsMade(t *testing.T) {
	t.Chdir(newest)
	in := sdktest.New(t, sdk.Package[Config]{Install: install, Rotate: rotate})
	in.Dependencies["postgresql"] = sdktest.Values{"url": sdk.SecretKey{Secret: "login", Key: "url"}}
	for code, want := range []string{standIn, "ann"} {
		if err := in.Install(sdktest.Values{"admin": "ann"}); err != nil {
			t.Fatal(err)
		}
		in.Exec = func(sdk.Ref, sdk.Command) sdktest.Output { return sdktest.Output{Code: code} }
		err := in.Rotate(sdk.Prepare, "", adminPassword)
		if user := string(sdktest.Get[k8s.Secret](in, "app").Data["username"]); user != want || (err == nil) != (code == 0) {
			t.Errorf("after the exit code %d, the Secret names %s, want %s: %v", code, user, want, err)
		}
	}
}
