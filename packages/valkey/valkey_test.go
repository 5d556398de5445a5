package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestABindingIsMadeOnceAndOnlyAPurgeDeletesKeys(t *testing.T) {
	in := sdktest.New(t, valkey)
	if err := in.Install(nil); err != nil {
		t.Fatal(err)
	}
	var tasks []string
	in.Exec = func(_ sdk.Ref, command sdk.Command) sdktest.Output {
		tasks = append(tasks, command.Args[2]+" "+command.Args[3])
		return sdktest.Output{}
	}
	err := errors.Join(in.Bind("default", nil), in.Bind("default", nil), in.Unbind(sdk.Binding{Dependent: "default"}),
		in.Bind("default", nil), in.Unbind(sdk.Binding{Dependent: "default", Purge: true}))
	if want := []string{"bind kpkg-default", "bind kpkg-default", "purge kpkg-default"}; err != nil || !slices.Equal(tasks, want) {
		t.Errorf("ran %q, want %q: %v", tasks, want, err)
	}
}

// withDependent returns a server to which shop is bound, and a log of its later commands and Jobs.
func withDependent(t *testing.T) (*sdktest.Instance, *[]string) {
	in := sdktest.New(t, valkey)
	if err := errors.Join(in.Install(nil), in.Bind("shop", nil)); err != nil {
		t.Fatal(err)
	}
	var log []string
	in.Exec = func(_ sdk.Ref, command sdk.Command) sdktest.Output {
		log = append(log, strings.Join(slices.Concat(command.Args[2:], strings.Fields(command.Stdin)), " "))
		return sdktest.Output{Text: "from:" + command.Args[2]}
	}
	in.Job = func(job k8s.Job) sdktest.Output {
		servers := *sdktest.Get[k8s.StatefulSet](in, "app").Spec.Replicas
		log = append(log, fmt.Sprintf("%s with %d servers", job.Spec.Template.Spec.Containers[0].Command[2], servers))
		return sdktest.Output{}
	}
	return in, &log
}

func TestOnlyAWholeRestoreStopsTheServer(t *testing.T) {
	database := fmt.Sprint(databaseOf(sdk.Binding{Dependent: "shop"}))
	for dependent, want := range map[string][]string{
		"shop": {"save " + database, "load kpkg-shop " + database + " from:save"},
		"":     {"save_all", "save_users", "receive from:save_all", "receive_users from:save_users", "swap with 0 servers"},
	} {
		in, log := withDependent(t)
		saved, err := in.Backup(dependent)
		if err = errors.Join(err, in.Restore(saved)); err != nil || !slices.Equal(*log, want) {
			t.Errorf("for %q it ran %q, want %q: %v", dependent, *log, want, err)
		}
	}
}

func TestAnUnknownFormatIsRefusedBeforeAnythingRuns(t *testing.T) {
	for _, dependent := range []string{"shop", ""} {
		in, log := withDependent(t)
		err := in.Restore(sdktest.Backup{Dependent: dependent, Streams: []sdktest.Stream{{Name: "keys.v2"}}})
		if err == nil || !strings.Contains(err.Error(), "the backup has keys.v2") || len(*log) > 0 {
			t.Errorf("for %q: %v, after %q", dependent, err, *log)
		}
	}
}

func TestAUserHasBothPasswordsUntilTheOldOneIsRetired(t *testing.T) {
	for _, login := range []struct{ dependent, secret, user string }{{"shop", bindingPassword, "kpkg-shop"}, {"", defaultPassword, "default"}} {
		in, log := withDependent(t)
		for _, phase := range []sdk.RotationPhase{sdk.Prepare, sdk.Switch, sdk.Retire} {
			if err := in.Rotate(phase, login.dependent, login.secret); err != nil {
				t.Fatal(err)
			}
		}
		password := sdktest.Renewal(login.secret)
		onlyNew := "passwords " + login.user + " " + password.New
		if want := []string{onlyNew + " " + password.Old, onlyNew}; !slices.Equal(*log, want) {
			t.Errorf("ran %q, want %q", *log, want)
		}
	}
}
