package postgres

import (
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestClientsUseAStandInWhileTheirRoleChangesItsPassword(t *testing.T) {
	for _, login := range []struct{ dependent, name, role, secret, database string }{
		{"my-shop", bindingPassword, "kpkg_my_shop", "binding.app.my-shop", "kpkg_my_shop"},
		{"", passwordSecret, "postgres", "app", "postgres"},
	} {
		in, log := withDependent(t, 17)
		password := sdktest.Renewal(login.name)
		must(t, in.Rotate(sdk.Prepare, login.dependent, login.name))
		url := string(sdktest.Get[k8s.Secret](in, login.secret).Data["url"])
		if !strings.HasPrefix(url, "postgresql://"+login.role+"-standin:"+password.Old+"@") || !strings.Contains(url, "/"+login.database+"?") {
			t.Errorf("after Prepare, the url is %s", url)
		}
		must(t, in.Rotate(sdk.Switch, login.dependent, login.name))
		must(t, in.Rotate(sdk.Retire, login.dependent, login.name))
		want := []string{"stand_in " + login.role + " " + password.Old, "password " + login.role + " " + password.New, "retire " + login.role + " " + password.New}
		if !slices.Equal(*log, want) {
			t.Errorf("ran %q, want %q", *log, want)
		}
	}
}

func TestTheSecretNamesNoStandInThatWasNotMade(t *testing.T) {
	in, _ := withDependent(t, 17)
	in.Exec = func(sdk.Ref, sdk.Command) sdktest.Output { return sdktest.Output{Code: 1} }
	err := in.Rotate(sdk.Prepare, "my-shop", bindingPassword)
	if user := string(sdktest.Get[k8s.Secret](in, "binding.app.my-shop").Data["username"]); err == nil || user != "kpkg_my_shop" {
		t.Errorf("got %v, and the user %s", err, user)
	}
}
