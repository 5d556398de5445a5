package installer_test

import (
	"encoding/base64"
	"testing"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/state"
)

func TestAMovedInstanceKeepsItsSecretsAndSteps(t *testing.T) {
	s, ctx, runs := newSite(t), t.Context(), 0
	s.Catalog.Add(metadata("app", "1.0.0"), scripted(func(p *script) {
		p.apply(configMap("app", p.Namespace), claim("data"))
		p.step("login", func() {
			runs++
			p.apply(secretWith("login", p.secret("password")+"@db."+p.Namespace+".svc"))
		})
	}))
	s.install("app")
	login := func(namespace string) string {
		secret := s.Cluster.Objects()[object.Secrets.ID(namespace, "login")]
		return string(expect.Must(base64.StdEncoding.DecodeString(object.Field[string](secret, "data", "password"))))
	}
	original, runsBefore := login(installertest.Namespace), runs

	for _, obj := range s.Cluster.Objects() {
		copied := obj.DeepCopy()
		copied.SetNamespace("copy")
		s.Cluster.Put(copied)
	}
	for _, record := range expect.Must(s.Records.List(ctx, state.Secrets, installertest.Namespace, "")) {
		record.SetNamespace("copy")
		record.SetResourceVersion("")
		record.SetUID("")
		expect.Must(s.Records.Put(ctx, state.Secrets, record))
	}
	_, err := s.installer().Store().Read(ctx, state.Key{Namespace: "copy", Name: "app"})
	wantError(t, err, "kpkg recover -n copy")

	in := s.installer()
	must(t, in.TakeUp(ctx, expect.Must(in.FindRestored(ctx, "copy"))))
	must(t, s.plan(func(in *installer.Installer) (*plan.Plan, error) {
		return in.Rehome(ctx, installed.Place{Namespace: "copy"})
	}).execute())

	password := original[:len(original)-len("@db.test.svc")]
	if got := login("copy"); got != password+"@db.copy.svc" || login(installertest.Namespace) != original || runs != runsBefore {
		t.Errorf("the copy has %s for %s, and the step ran %d more times", got, original, runs-runsBefore)
	}
	if left := expect.Must(s.installer().FindRestored(ctx, "copy")); len(left) > 0 || s.record(state.Key{Namespace: "copy", Name: "app"}).IsMoved() {
		t.Error("it is still to be taken up")
	}
}
