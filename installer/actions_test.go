package installer_test

import (
	"reflect"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// siteWithAction has app 1.0.0 installed. Its read-only action look, and its ordinary action act, run the same code.
func siteWithAction(t *testing.T, code func(*script)) *site {
	s := newSite(t)
	app := metadata("app", "1.0.0", protocol.EntryAction)
	app.Actions = []pkgformat.Action{{Name: "look", ReadOnly: true}, {Name: "act"}}
	s.Catalog.Add(app, scripted(func(s *script) {
		if s.Entry == protocol.EntryAction {
			code(s)
		} else {
			s.apply(configMap("app", "installed"))
		}
	}))
	s.install("app")
	return s
}

func (s *site) runReadOnly(action string) (*installer.Result, error) {
	in := s.installer()
	readOnly, err := in.FindReadOnly(s.t.Context(), installertest.Place, "app", protocol.ActionCall{Name: action})
	if readOnly == nil || err != nil {
		return nil, err
	}
	return readOnly.Run(s.t.Context())
}

func sayVersion(s *script) {
	s.exec("query")
	s.ask(protocol.Request{Note: &protocol.Text{Text: s.Version}})
}

func TestReadOnlyActionLeavesTheRecord(t *testing.T) {
	s := siteWithAction(t, sayVersion)
	before := s.record(keyOf("app"))
	result, err := s.runReadOnly("look")
	must(t, err)
	if want := []installer.Note{{Instance: "app", Text: "1.0.0"}}; !reflect.DeepEqual(result.Notes, want) {
		t.Errorf("the notes are %v", result.Notes)
	}
	if changed, err := state.NewStore(s.Records).Changed(t.Context(), before); changed || err != nil {
		t.Errorf("the record was written: %v", err)
	}
	if result, err := s.runReadOnly("act"); result != nil || err != nil {
		t.Errorf("an ordinary action was taken for a read-only one: %v", err)
	}
}

func TestReadOnlyActionIsStoppedAtAChange(t *testing.T) {
	for want, code := range map[string]func(*script){
		"not change objects": func(s *script) { s.apply(configMap("app", "changed")) },
		"but not change":     func(s *script) { s.patch("app", `{"data":{"value":"changed"}}`) },
		"or run steps":       func(s *script) { s.step("one", func() {}) },
		"never generated":    func(s *script) { s.secret("new") },
		"renew":              func(s *script) { s.ask(protocol.Request{Secret: &protocol.Secret{Name: "new", Renew: true}}) },
		"point of no return": func(s *script) { s.ask(protocol.Request{NoReturn: &protocol.Text{Text: "why"}}) },
	} {
		s := siteWithAction(t, code)
		_, err := s.runReadOnly("look")
		wantError(t, err, want)
		if s.value("app") != "installed" || len(s.Cluster.Objects()) != len(siteWithAction(t, code).Cluster.Objects()) {
			t.Errorf("%s: the cluster has changed", want)
		}
	}
}

func TestReadOnlyActionBesideAPendingChange(t *testing.T) {
	s := siteWithAction(t, sayVersion)
	s.Catalog.Add(metadata("app", "1.1.0"), scripted(func(s *script) {
		s.step("convert", func() {
			if !s.exec("convert").Unknown {
				s.done.Error = "broken"
			}
		})
	}))
	s.options.KeepFailed = true
	wantError(t, s.planInstall("app@1.1").execute(), "broken")
	result, err := s.runReadOnly("look")
	must(t, err)
	if result.Notes[0].Text != "1.0.0" {
		t.Errorf("the action of %s ran", result.Notes[0].Text)
	}

	record := s.record(keyOf("app"))
	record.Pending.Operation = state.OpRemove
	must(t, state.NewStore(s.Records).Save(t.Context(), record))
	_, err = s.runReadOnly("look")
	wantError(t, err, "unfinished change: remove")
}
