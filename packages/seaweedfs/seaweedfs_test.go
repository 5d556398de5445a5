package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

// installed returns an instance with the dependent shop, and the commands that run from then on.
func installed(t *testing.T) (*sdktest.Instance, *[]sdk.Command) {
	t.Helper()
	in := sdktest.New(t, seaweedfs)
	if err := errors.Join(in.Install(nil), in.Bind("shop", nil)); err != nil {
		t.Fatal(err)
	}
	var commands []sdk.Command
	in.Exec = func(_ sdk.Ref, command sdk.Command) sdktest.Output {
		commands = append(commands, command)
		return sdktest.Output{Text: "saved"}
	}
	return in, &commands
}

func wantTasks(t *testing.T, commands []sdk.Command, want ...string) {
	t.Helper()
	var tasks []string
	for _, command := range commands {
		tasks = append(tasks, strings.Join(command.Args[2:], " "))
	}
	if !slices.Equal(tasks, want) {
		t.Errorf("ran %q, want %q", tasks, want)
	}
}

func TestABindingIsMadeOnceAndOnlyAPurgeDeletesItsBucket(t *testing.T) {
	in, commands := installed(t)
	err := errors.Join(in.Bind("shop", nil), in.Unbind(sdk.Binding{Dependent: "shop"}),
		in.Bind("shop", nil), in.Unbind(sdk.Binding{Dependent: "shop", Purge: true}))
	if err != nil {
		t.Fatal(err)
	}
	wantTasks(t, *commands, "bind kpkg.for.shop kpkg-shop", "purge kpkg-shop kpkg.for.shop kpkg.for.shop.renewing")
}

func TestABindingsBackupAndRestoreNameOnlyItsBucket(t *testing.T) {
	in, commands := installed(t)
	for _, dependent := range []string{"shop", ""} {
		saved, err := in.Backup(dependent)
		if err := errors.Join(err, in.Restore(saved)); err != nil {
			t.Fatal(err)
		}
	}
	wantTasks(t, *commands, "backup kpkg-shop", "restore kpkg-shop", "backup ", "restore ")
}

func TestTheKeyInTheSecretWorksThroughoutARotation(t *testing.T) {
	for dependent, secretName := range map[string]string{"shop": "binding.app.shop", "": "app"} {
		in, _ := installed(t)
		renewal := sdktest.Renewal(secretKeyName)
		usual := string(sdktest.Get[k8s.Secret](in, secretName).Data[accessKeyName])
		// held is the key of the pods that run.
		server, held := map[string]string{usual: renewal.Old}, [2]string{usual, renewal.Old}
		in.Exec = func(_ sdk.Ref, command sdk.Command) sdktest.Output {
			if command.Args[2] == "revoke" {
				delete(server, command.Args[3])
			} else {
				server[command.Args[3]] = strings.TrimSpace(command.Stdin)
			}
			return sdktest.Output{}
		}
		for _, phase := range []sdk.RotationPhase{sdk.Prepare, sdk.Switch, sdk.Retire} {
			// A phase that was cut short runs again.
			if err := errors.Join(in.Rotate(phase, dependent, secretKeyName), in.Rotate(phase, dependent, secretKeyName)); err != nil {
				t.Fatal(err)
			}
			data := sdktest.Get[k8s.Secret](in, secretName).Data
			given := [2]string{string(data[accessKeyName]), string(data[secretKeyName])}
			if server[held[0]] != held[1] || server[given[0]] != given[1] {
				t.Errorf("after %s, pods have %q and the Secret %q, but the server knows %q", phase, held, given, server)
			}
			held = given
		}
		if len(server) != 1 || server[usual] != renewal.New {
			t.Errorf("in the end, the server knows %q", server)
		}
	}
}
