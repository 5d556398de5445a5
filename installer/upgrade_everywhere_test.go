package installer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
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

// withoutPrivate is a catalog that can't look up the package private.
type withoutPrivate struct{ installer.Catalog }

func (c withoutPrivate) BuildsAt(ctx context.Context, origin registry.Origin, name, versionRange string) ([]repoindex.Build, error) {
	if name == "private" {
		return nil, errors.New("its registry wants a login")
	}
	return c.Catalog.BuildsAt(ctx, origin, name, versionRange)
}

func TestUpgradeEverywhereGoesOnPastAFailingSource(t *testing.T) {
	s := newSite(t)
	code := scripted(func(p *script) { p.apply(configMap(p.Name, p.Version)) })
	s.Catalog.Add(metadata("web", "1.0.0"), code)
	s.Catalog.Add(metadata("private", "1.0.0"), code)
	s.install("web", "private")
	s.Catalog.Add(metadata("web", "1.1.0"), code)
	config := s.Config(s.options)
	config.Catalog = withoutPrivate{s.Catalog}
	in := installer.New(t.Context(), config)

	p, err := in.UpgradeEverywhere(t.Context(), installertest.Place, nil)
	must(t, err)
	want := []string{"warning: in namespace test, private is left out, as its registry wants a login"}
	if len(p.Changes) != 1 || !slices.Equal(p.Notices, want) {
		t.Errorf("the plan has %d changes, and says %q", len(p.Changes), p.Notices)
	}
	_, err = in.Upgrade(t.Context(), installertest.Place, nil, nil)
	wantError(t, err, "test/private: its registry wants a login")
}

func TestNamesakesAreToldApart(t *testing.T) {
	s := newSite(t)
	failIn := ""
	code := scripted(func(p *script) {
		p.step("migrate-"+p.Version, func() { p.host.Log("migrating") })
		p.apply(configMap(p.Name, p.Version))
		p.ask(protocol.Request{Note: &protocol.Text{Text: "enjoy"}})
		if failIn == p.Namespace {
			p.done.Error = "out of tea"
		}
	})
	s.Catalog.Add(metadata("web", "1.0.0"), code)
	for _, namespace := range []string{"one", "two"} {
		p := s.plan(func(in *installer.Installer) (*plan.Plan, error) {
			return in.Install(t.Context(), installed.Place{Namespace: namespace}, []choose.InstallRequest{installertest.Request("web", "web", "")}, nil)
		})
		must(t, p.execute())
		if label := p.Changes[0].Label(); label != "web" {
			t.Errorf("with no namesake in the plan, the label is %s", label)
		}
	}
	s.Catalog.Add(metadata("web", "1.1.0"), code)

	var mu sync.Mutex
	var said []string
	config := s.Config(s.options)
	config.Report = func(e event.Event) {
		mu.Lock()
		defer mu.Unlock()
		if e.Text != "" {
			said = append(said, e.Instance+"|"+e.Text)
		}
	}
	upgrade := func(failing string) (*installer.Result, error) {
		failIn = ""
		in := installer.New(t.Context(), config)
		p, err := in.UpgradeEverywhere(t.Context(), installertest.Place, nil)
		must(t, err)
		for _, change := range p.Changes {
			said = append(said, "plan|"+change.Label())
		}
		failIn = failing
		return in.Execute(t.Context(), p)
	}
	_, err := upgrade("two")
	said = append(said, fmt.Sprint("error|", err))
	result, err := upgrade("")
	must(t, err)
	for _, note := range result.Notes {
		said = append(said, note.Label()+"|"+note.Text)
	}
	all := "\n" + strings.Join(said, "\n")
	for _, want := range []string{
		"plan|one/web", "plan|two/web", "two/web|migrating", "undoing the transaction: two/web has failed",
		"two/web|can't undo the step", "error|two/web: ", "migrate-1.1.0 of two/web", "one/web|enjoy",
	} {
		if !strings.Contains(all, want) {
			t.Errorf("%q is missing from:%s", want, all)
		}
	}
	if strings.Contains(all, "\nweb|") {
		t.Errorf("a bare name is left in:%s", all)
	}
}

func TestTheWrongNamespaceIsPointedOut(t *testing.T) {
	s := newSite(t)
	s.Catalog.Add(metadata("web", "1.0.0"), scripted(func(p *script) { p.apply(configMap(p.Name, p.Version)) }))
	must(t, s.plan(func(in *installer.Installer) (*plan.Plan, error) {
		return in.Install(t.Context(), installed.Place{Namespace: "day1"}, []choose.InstallRequest{installertest.Request("web", "web", "")}, nil)
	}).execute())
	for name, want := range map[string]string{"web": "use `-n day1`", "other": "`kpkg list -A` shows"} {
		_, err := installed.Locate(t.Context(), s.installer().Store(), installertest.Place, name)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("for %s the error is %v", name, err)
		}
	}
}
