package postgres

import (
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/k8s"
	"kpkg.dev/kpkg/sdk/sdktest"
)

func TestAMigrationOpensOnlyOnceItIsVerified(t *testing.T) {
	p := program{16, "postgres:16"}
	in := sdktest.New(t, sdk.Package[config]{Install: func(c *sdk.Context, cfg config) error { return p.install(c, cfg) }})
	if err := in.Install(nil); err != nil {
		t.Fatal(err)
	}
	final := func() bool {
		return slices.ContainsFunc(in.Last.Effects, func(r protocol.Request) bool { return r.NoReturn != nil })
	}

	p = program{17, "postgres:17"}
	in.Job = func(job k8s.Job) (output sdktest.Output) {
		if job.Metadata.Name == "app-verify" {
			output.Code = 1
		}
		return output
	}
	if err := in.Install(nil); err == nil || final() || !slices.Equal(in.Last.Steps, []string{"inspect-for-17", "stop-for-17", "backup-for-17", "migrate-for-17", "verify-for-17"}) {
		t.Fatalf("with rows that differ: steps %v, point of no return %v, error %v", in.Last.Steps, final(), err)
	}
	in.Job = nil
	if err := in.Install(nil); err != nil || !final() || !slices.Equal(in.Last.Steps, []string{"verify-for-17", "switch-for-17", "open-for-17"}) {
		t.Fatalf("resumed: steps %v, point of no return %v, error %v", in.Last.Steps, final(), err)
	}

	migrated := in.Objects()
	if err := in.Install(nil); err != nil || !slices.Equal(in.Objects(), migrated) {
		t.Errorf("the migration left %v, and the next run %v: %v", migrated, in.Objects(), err)
	}

	p = program{16, "postgres:16"}
	if err := in.Install(nil); err == nil || !strings.Contains(err.Error(), "16 can't read") {
		t.Errorf("a downgrade gave %v", err)
	}
}
