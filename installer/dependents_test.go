package installer_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
)

const reinstallAdvice = "For app to take that up, run `kpkg reinstall app -n test` afterwards"

// siteWithDependent has db 1.0.0, and an app that runs some code with db's export host. The export data
// changes in 1.1.0, and host from 1.2.0 on. Only a real run of 1.3.0 shows its exports.
func siteWithDependent(t *testing.T, use func(s *script, host string)) *site {
	s := newSite(t)
	for version, host := range map[string]string{"1.0.0": "old", "1.1.0": "old", "1.2.0": "new", "1.3.0": "new"} {
		s.Catalog.Add(metadata("db", version, protocol.EntryBind), scripted(func(s *script) {
			name, value := "data", version
			if s.Entry == protocol.EntryBind {
				name, value = "host", host
			} else if s.apply(configMap("db", "")); version == "1.3.0" {
				s.needResult()
			}
			s.ask(protocol.Request{Export: &protocol.Export{Name: name, Value: fmt.Appendf(nil, "%q", value)}})
		}))
	}
	app := metadata("app", "1.0.0")
	app.Requires = map[string]string{"db": "*"}
	s.Catalog.Add(app, scripted(func(s *script) {
		var exports struct{ Host string }
		must(t, json.Unmarshal(s.ask(protocol.Request{Bind: &protocol.Bind{Requirement: "db"}}).Exports, &exports))
		s.apply(configMap("app", ""))
		use(s, exports.Host)
	}))
	s.install("db@1.0")
	s.install("app")
	return s
}

func inObject(s *script, host string) { s.apply(configMap("settings", host)) }

func TestAdviceComesIfRunningAgainWouldChangeSomething(t *testing.T) {
	for name, c := range map[string]struct {
		use           func(*script, string)
		version, want string
	}{
		"an export that is not used": {inObject, "1.1", ""},
		"one that is in an object":   {inObject, "1.2", reinstallAdvice},
		"one that is only read":      {func(*script, string) {}, "1.2", ""},
		"one that is in a command":   {func(s *script, host string) { s.exec("point-at", host) }, "1.2", reinstallAdvice},
		"one in a finished step":     {func(s *script, host string) { s.step("once", func() { s.exec("point-at", host) }) }, "1.2", ""},
		"one in a step's name":       {func(s *script, host string) { s.step(host, func() {}) }, "1.2", reinstallAdvice},
		"one that the program refuses": {func(s *script, host string) {
			if host == "new" {
				s.done.Error = "bad host"
			}
		}, "1.2", "the program of app fails with that: bad host"},
		"a program that can't be followed": {func(s *script, _ string) { s.needResult() }, "1.2", "These exports of db change: data, host. Whether app uses them is not known"},
	} {
		t.Run(name, func(t *testing.T) {
			s := siteWithDependent(t, c.use)
			s.interceptWrites(func(func() error) error { t.Error("the plan has written"); return nil })
			said := strings.Join(s.planInstall("db@"+c.version).Notices, "\n")
			if (said == "") != (c.want == "") || !strings.Contains(said, c.want) {
				t.Errorf("the plan says %q, want %q", said, c.want)
			}
		})
	}
}

func TestNoAdviceForAReturnToWhatTheDependentHas(t *testing.T) {
	s := siteWithDependent(t, inObject)
	s.do("upgrade db@1.2", reinstallAdvice)
	if notices := s.plan(s.command("rollback db")).Notices; len(notices) > 0 {
		t.Errorf("the plan says %q", notices)
	}
}

func TestAdviceFollowsARunThatThePlanCouldNotForesee(t *testing.T) {
	s := siteWithDependent(t, inObject)
	p := s.planInstall("db@1.3")
	result, err := p.in.Execute(t.Context(), p.Plan)
	must(t, err)
	if len(p.Notices) > 0 || len(result.Notes) != 1 || !strings.Contains(result.Notes[0].Text, reinstallAdvice) {
		t.Errorf("the plan says %q, and the result %q", p.Notices, result.Notes)
	}
}
