package installer_test

import (
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/state"
)

func TestUpgradeEverywhere(t *testing.T) {
	for name, requests := range map[string][]installer.UpgradeRequest{"all": nil, "named": {{Name: "web"}}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			code := scripted(func(p *script) { p.apply(configMap(p.Name, p.Version)) })
			s.Catalog.Add(metadata("web", "1.0.0"), code)
			marks := map[string]func(*state.Record){
				"one": func(*state.Record) {}, "two": func(*state.Record) {},
				"held":   func(r *state.Record) { r.Held = true },
				"synced": func(r *state.Record) { r.Sync = state.Syncer{ID: "id", File: "packages.yaml"} },
			}
			for namespace, mark := range marks {
				place := installed.Place{Namespace: namespace}
				must(t, s.plan(func(in *installer.Installer) (*plan.Plan, error) {
					return in.Install(t.Context(), place, []choose.InstallRequest{installertest.Request("web", "web", "")}, nil)
				}).execute())
				_, err := s.installer().Amend(t.Context(), place, "web", mark)
				must(t, err)
			}
			s.Catalog.Add(metadata("web", "1.1.0"), code)
			s.Catalog.Add(metadata("web", "2.0.0"), code)

			p := s.plan(func(in *installer.Installer) (*plan.Plan, error) {
				return in.UpgradeEverywhere(t.Context(), installertest.Place, requests)
			})
			must(t, p.execute())
			for namespace, want := range map[string]string{"one": "1.1.0", "two": "1.1.0", "held": "1.0.0", "synced": "1.0.0"} {
				if got := s.record(state.Key{Namespace: namespace, Name: "web"}).Summary().Release.Version; got != want {
					t.Errorf("web in %s is at %s, want %s", namespace, got, want)
				}
			}
			for _, want := range []string{"In namespace held, web is held at 1.0.0", "In namespace synced, web is left to packages.yaml", "kpkg upgrade web@2.0.0 -n two"} {
				if !slices.ContainsFunc(p.Notices, func(notice string) bool { return strings.Contains(notice, want) }) {
					t.Errorf("%q is missing from %q", want, p.Notices)
				}
			}
		})
	}
}
