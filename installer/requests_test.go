package installer_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/state"
)

// newMetricsSite has scraper, which provides metrics and writes down each request, and app, which suggests metrics and sends its version.
// App 1.2.0 fails after its bind, and scraper 1.2.0 requires app.
func newMetricsSite(t *testing.T) *site {
	s := newSite(t)
	for _, version := range []string{"1.0.0", "1.1.0", "1.2.0"} {
		scraper := metadata("scraper", version, protocol.EntryBind)
		scraper.Provides = map[string]string{"metrics": "1.0.0"}
		if version == "1.2.0" {
			scraper.Requires = map[string]string{"app": "*"}
		}
		s.Catalog.Add(scraper, scripted(func(p *script) {
			if p.Entry != protocol.EntryBind {
				p.apply(configMap("scraper", p.Version))
				return
			}
			var request struct{ Path string }
			must(t, json.Unmarshal(p.Binding.Request, &request))
			p.apply(configMap("target-"+p.Binding.Dependent, fmt.Sprint(p.Version, " scrapes ", p.Binding.Namespace, request.Path)))
		}))
		app := metadata("app", version, protocol.EntryCheck)
		app.Suggests = map[string]string{"metrics": "^1"}
		s.Catalog.Add(app, scripted(func(p *script) {
			bind := protocol.Bind{Requirement: "metrics"}
			if p.Entry != protocol.EntryCheck {
				bind.Request = fmt.Appendf(nil, `{ "path": "/<%s>" }`, p.Version)
			}
			reply := p.ask(protocol.Request{Bind: &bind})
			state := "scraped"
			if reply.Error != nil && reply.Error.Code == protocol.CodeNotFound {
				state, p.done.Error = "alone", ""
			}
			if p.Entry != protocol.EntryCheck {
				p.apply(configMap("app", state))
			} else if version == "1.2.0" {
				p.done.Error = "broken"
			}
		}))
	}
	return s
}

func (s *site) wantValue(name, want string) {
	s.t.Helper()
	if got := s.value(name); got != want {
		s.t.Fatalf("ConfigMap/%s has %q, want %q", name, got, want)
	}
}

func TestAProviderKeepsTheLatestRequest(t *testing.T) {
	s := newMetricsSite(t)
	s.install("scraper@1.0", "app@1.0")
	s.wantValue("target-app", "1.0.0 scrapes test/<1.0.0>")
	if format := s.record(keyOf("scraper")).Format; format != 3 {
		t.Errorf("the provider's record has format %d, which an older kpkg would write without the request", format)
	}
	if p := s.planInstall("app@1.0"); len(p.Changes) > 0 {
		t.Errorf("the same request changes %s", p.Changes[0].Name)
	}
	for _, step := range []struct{ command, want string }{
		{"upgrade scraper@1.1", "1.1.0 scrapes test/<1.0.0>"},
		{"upgrade app@1.1", "1.1.0 scrapes test/<1.1.0>"},
		{"rollback scraper", "1.0.0 scrapes test/<1.1.0>"},
		{"rollback app", "1.0.0 scrapes test/<1.0.0>"},
		{"upgrade scraper@1.1 app@1.1", "1.1.0 scrapes test/<1.1.0>"},
	} {
		s.do(step.command)
		s.wantValue("target-app", step.want)
	}
	s.refused("upgrade app@1.2", "broken")
	s.wantValue("target-app", "1.1.0 scrapes test/<1.1.0>")
	s.do("downgrade scraper@1.0")
	s.wantValue("target-app", "1.0.0 scrapes test/<1.1.0>")
}

func TestASuggestionIsNeitherBroughtNorKept(t *testing.T) {
	s := newMetricsSite(t)
	s.install("app@1.0")
	s.wantValue("app", "alone")
	s.do("install scraper@1.0", "app can use scraper for metrics. For that, run `kpkg reinstall app -n test` afterwards")
	s.install("app@1.0")
	s.wantValue("app", "scraped")

	removal := s.planRemove("scraper", false)
	wantError(t, fmt.Errorf("%q", removal.Notices), "app uses scraper, and can do without it")
	must(t, removal.execute())
	s.do("upgrade app@1.1")
	s.wantValue("app", "alone")
	must(t, s.planRemove("app", true).execute())
}

func TestAutoremoveTakesWhatIsOnlySuggested(t *testing.T) {
	s := newMetricsSite(t)
	s.install("scraper@1.0", "app@1.0")
	s.forge(keyOf("scraper"), func(record *state.Record) { record.Reason = state.ReasonDependency })
	must(t, s.plan(func(in *installer.Installer) (*plan.Plan, error) {
		return in.Autoremove(t.Context(), installed.Place{Namespace: installertest.Namespace}, false, false)
	}).execute())
	if s.has(idOf("ConfigMap", "scraper")) || s.has(idOf("ConfigMap", "target-app")) {
		t.Error("scraper is still there")
	}
}

func TestAProviderMayRequireWhatSuggestsIt(t *testing.T) {
	s := newMetricsSite(t)
	s.do("install scraper@1.2 app@1.0", "it can't bind to scraper now")
	s.wantValue("app", "alone")
	s.do("upgrade app@1.1")
	s.wantValue("target-app", "1.2.0 scrapes test/<1.1.0>")
	s.do("install scraper@1.2 app@1.1")
	s.wantValue("app", "scraped")
	s.wantValue("target-app", "1.2.0 scrapes test/<1.1.0>")
}

// forge edits a record, as anyone can who may write Secrets in its namespace.
func (s *site) forge(key state.Key, edit func(*state.Record)) {
	s.t.Helper()
	record := s.record(key)
	edit(record)
	must(s.t, state.NewStore(s.Records.Client(nil)).Save(s.t.Context(), record))
}
