package main

import (
	"errors"
	"slices"
	"testing"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestABindingIsMadeOnceAndOnlyAPurgeDeletesKeys(t *testing.T) {
	in := sdktest.New(t, sdk.Package[config]{Install: install, Bind: bind, Unbind: unbind})
	var tasks []string
	in.Exec = func(_ sdk.Ref, command sdk.Command) sdktest.Output {
		tasks = append(tasks, command.Args[2]+" "+command.Args[3])
		return sdktest.Output{}
	}
	err := errors.Join(in.Install(nil), in.Bind("default", nil), in.Bind("default", nil), in.Unbind(sdk.Binding{Dependent: "default"}),
		in.Bind("default", nil), in.Unbind(sdk.Binding{Dependent: "default", Purge: true}))
	if want := []string{"bind kpkg-default", "bind kpkg-default", "purge kpkg-default"}; err != nil || !slices.Equal(tasks, want) {
		t.Errorf("ran %q, want %q: %v", tasks, want, err)
	}
}
