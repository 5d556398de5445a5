package miniflux

import (
	"errors"
	"slices"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

// newest is the folder of the newest version, with the manifest that sdktest reads.
const newest = "../../2.3.6"

func TestEachVersionMigratesOnceBeforeItsRollout(t *testing.T) {
	t.Chdir(newest)
	in := sdktest.New(t, sdk.Package[Config]{Install: install})
	in.Dependencies["postgresql"] = sdktest.Values{"url": sdk.SecretKey{Secret: "login", Key: "url"}}
	in.Job = func(k8s.Job) sdktest.Output { return sdktest.Output{Code: 1} }
	if err := in.Install(nil); err == nil || slices.Contains(in.Objects(), "Deployment/app") {
		t.Fatalf("a failed migration gave %v, and left %v", err, in.Objects())
	}
	in.Job = nil
	var steps []string
	for _, in.Version = range []string{"1.0.0", "1.0.0", "1.1.0"} {
		if err := in.Install(nil); err != nil {
			t.Fatal(err)
		}
		steps = append(steps, in.Last.Steps...)
	}
	if want := []string{"migrate-1.0.0", "migrate-1.1.0"}; !slices.Equal(steps, want) {
		t.Errorf("ran %v, want %v", steps, want)
	}
}

func TestHashingTheKeysIsOneWay(t *testing.T) {
	t.Chdir(newest)
	in := sdktest.New(t, sdk.Package[Config]{Install: install, Undo: undo})
	in.Dependencies["postgresql"] = sdktest.Values{"url": sdk.SecretKey{Secret: "login", Key: "url"}}
	for _, in.Version = range []string{"2.3.4", "2.3.5", "2.3.5", "2.3.6", "2.3.7"} {
		if err := in.Install(nil); err != nil {
			t.Fatal(err)
		}
		noReturn := slices.ContainsFunc(in.Last.Effects, func(r protocol.Request) bool { return r.NoReturn != nil })
		if noReturn != (in.Version == "2.3.6") {
			t.Errorf("the change to %s has a point of no return: %t", in.Version, noReturn)
		}
	}
	in.RollbackTo = "2.3.4"
	if err := in.Undo("migrate-2.3.5"); err != nil && !errors.Is(err, sdk.ErrUnhandled) {
		t.Errorf("a rollback that stays before the boundary gave %v", err)
	}
	for _, in.RollbackTo = range []string{"2.3.5", "2.3.6"} {
		err := in.Undo("migrate-2.3.7")
		refused := err != nil && !errors.Is(err, sdk.ErrUnhandled)
		if refused != (in.RollbackTo == "2.3.5") {
			t.Errorf("a rollback to %s gave %v", in.RollbackTo, err)
		}
	}
}
