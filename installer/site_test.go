package installer_test

import (
	"encoding/json"
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/state"
)

// site runs commands against a cluster in memory.
type site struct {
	*installertest.Site
	t       *testing.T
	options installer.Options
}

func newSite(t *testing.T) *site { return &site{Site: installertest.NewSite(t.TempDir()), t: t} }

func (s *site) installer() *installer.Installer {
	return installer.New(s.t.Context(), s.Config(s.options))
}

// planned is a plan that has yet to be executed.
type planned struct {
	*plan.Plan
	site *site
	in   *installer.Installer
}

func (s *site) plan(command func(*installer.Installer) (*plan.Plan, error)) planned {
	s.t.Helper()
	in := s.installer()
	p, err := command(in)
	must(s.t, err)
	must(s.t, p.Err())
	return planned{p, s, in}
}

// planInstall takes packages as NAME or NAME@RANGE.
func (s *site) planInstall(specs ...string) planned {
	s.t.Helper()
	var requests []choose.InstallRequest
	for _, spec := range specs {
		name, versionRange, _ := strings.Cut(spec, "@")
		requests = append(requests, installertest.Request(name, name, versionRange))
	}
	return s.plan(func(in *installer.Installer) (*plan.Plan, error) {
		return in.Install(s.t.Context(), installertest.Place, requests, nil)
	})
}

func (s *site) planRemove(name string, purge bool) planned {
	s.t.Helper()
	return s.plan(func(in *installer.Installer) (*plan.Plan, error) {
		return in.Remove(s.t.Context(), installertest.Place, []string{name}, purge)
	})
}

func (p planned) execute() error {
	_, err := p.in.Execute(p.site.t.Context(), p.Plan)
	return err
}

func (s *site) install(specs ...string) {
	s.t.Helper()
	must(s.t, s.planInstall(specs...).execute())
}

func (s *site) record(key state.Key) *state.Record {
	s.t.Helper()
	record, err := state.NewStore(s.Records.Client(nil)).Load(s.t.Context(), key)
	must(s.t, err)
	return record
}

func (s *site) has(id object.ID) bool { return s.Cluster.Objects()[id] != nil }

// value returns that of a ConfigMap from [configMap].
func (s *site) value(name string) string {
	s.t.Helper()
	live := s.Cluster.Objects()[idOf("ConfigMap", name)]
	if live == nil {
		s.t.Fatalf("there is no ConfigMap/%s", name)
	}
	return object.Field[string](live, "data", "value")
}

func (s *site) putByHand(encoded json.RawMessage) object.ID {
	s.t.Helper()
	obj, err := object.Decode(encoded)
	must(s.t, err)
	obj.SetNamespace(installertest.Namespace)
	s.Cluster.Put(obj)
	return object.IDOf(obj)
}

// edit changes the value of a ConfigMap by hand.
func (s *site) edit(name, value string) {
	edited := s.Cluster.Objects()[idOf("ConfigMap", name)].DeepCopy()
	edited.Object["data"] = map[string]any{"value": value}
	s.Cluster.Put(edited)
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}
