package installer_test

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// newSiblingSite has the cluster-scoped package dns, which allows several instances from 1.1.0 on, and dependents of it.
func newSiblingSite(t *testing.T) *site {
	s := newSite(t)
	code := scripted(func(p *script) { p.apply(configMap(p.Name, p.Version)) })
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0"} {
		m := metadata("dns", version)
		m.Scope, m.SeveralInstances, m.Provides = pkgformat.ScopeCluster, version != "1.0.0", map[string]string{"ingress": "1.0.0"}
		s.Catalog.Add(m, code)
	}
	add := func(name, version string, requires map[string]string) {
		m := metadata(name, version)
		m.Requires = requires
		s.Catalog.Add(m, code)
	}
	add("app", "1.0.0", map[string]string{"dns": "*"})
	add("app", "1.1.0", map[string]string{"dns": "*"})
	add("app", "2.0.0", map[string]string{"dns": "2"})
	add("site", "1.0.0", map[string]string{"ingress": "*"})
	add("plain", "1.0.0", nil)
	return s
}

// requesting takes instances as NAME=PACKAGE@RANGE.
func (s *site) requesting(specs ...string) func(*installer.Installer) (*plan.Plan, error) {
	var requests []choose.InstallRequest
	for _, spec := range specs {
		name, pkg, _ := strings.Cut(spec, "=")
		pkg, versionRange, _ := strings.Cut(pkg, "@")
		requests = append(requests, installertest.Request(name, pkg, versionRange))
	}
	return func(in *installer.Installer) (*plan.Plan, error) {
		return in.Install(s.t.Context(), installertest.Place, requests, nil)
	}
}

func (s *site) installAs(specs ...string) {
	s.t.Helper()
	must(s.t, s.plan(s.requesting(specs...)).execute())
}

func (s *site) wantProvider(dependent, requirement, want string) {
	s.t.Helper()
	if got := s.record(keyOf(dependent)).Summary().Relations.Uses[requirement].Name; got != want {
		s.t.Errorf("%s uses %q as its %s, want %q", dependent, got, requirement, want)
	}
}

func TestEverySiblingMustAllowSeveral(t *testing.T) {
	s := newSiblingSite(t)
	s.installAs("public=dns@1.0.0")
	_, err := s.requesting("inner=dns@1.0.0")(s.installer())
	wantError(t, err, "the cluster already has it, as public")
	_, err = s.requesting("inner=dns@1.1.0")(s.installer())
	wantError(t, err, "public runs dns 1.0.0-1, which must be the only instance", "kpkg upgrade public")

	s.installAs("public=dns@1.1.0", "inner=dns@1.1.0")
	if got := s.record(state.Key{Namespace: state.SystemNamespace, Name: "inner"}).Namespace; got != "inner" {
		t.Errorf("the second instance is in namespace %s", got)
	}
	_, err = s.requesting("public=dns@1.0.0")(s.installer())
	wantError(t, err, "dns 1.0.0-1 must be the only instance", "inner, public")
	_, err = s.requesting("=dns")(s.installer())
	wantError(t, err, "the cluster already has it", "add another with --name dns")
}

func TestADependentKeepsItsSibling(t *testing.T) {
	s := newSiblingSite(t)
	s.installAs("inner=dns@1.1.0")
	s.installAs("app=app@1.0.0")
	s.installAs("dns=dns@2")
	s.installAs("app=app@1.1.0")
	s.wantProvider("app", "dns", "inner")

	_, err := s.installer().Remove(t.Context(), installertest.Place, []string{"inner"}, false)
	wantError(t, err, "can't remove inner: app in namespace", "no other instance of dns takes its place")
	_, err = s.requesting("app=app@2", "inner=dns@1.1.0")(s.installer())
	wantError(t, err, "app uses inner as its dns, and would move to dns")
	must(t, s.planRemove("dns", false).execute())
	s.wantProvider("app", "dns", "inner")
}

func TestANewDependentGetsNoSiblingByChance(t *testing.T) {
	s := newSiblingSite(t)
	s.installAs("inner=dns", "public=dns")
	p := s.plan(s.requesting("first=app"))
	if notices := strings.Join(p.Notices, "\n"); !strings.Contains(notices, "bound to no instance of dns") {
		t.Errorf("the notices are %q", notices)
	}
	must(t, p.execute())
	s.wantProvider("first", "dns", "")

	s.installAs("dns=dns")
	s.installAs("second=app", "site=site")
	s.wantProvider("second", "dns", "dns")
	s.wantProvider("site", "ingress", "")
	if again := s.plan(s.requesting("second=app", "site=site")); len(again.Changes) > 0 {
		t.Errorf("the same install again changes %s", again.Changes[0].Name)
	}
}

func TestASiblingThatComesOrGoesChangesNoDependentOfIngress(t *testing.T) {
	s := newSiblingSite(t)
	wantNoChange := func(when string, specs ...string) {
		t.Helper()
		for _, change := range s.plan(s.requesting(specs...)).Changes {
			if change.Name != "inner" {
				t.Errorf("%s, there is a change of %s", when, change.Name)
			}
		}
	}
	s.installAs("dns=dns", "early=site")
	s.wantProvider("early", "ingress", "dns")
	wantNoChange("as a second comes", "early=site", "inner=dns")
	s.installAs("inner=dns")
	s.installAs("late=site")
	wantNoChange("with two", "early=site", "late=site")
	must(t, s.planRemove("inner", false).execute())
	wantNoChange("without the second", "early=site", "late=site")
	s.installAs("inner=dns")
	must(t, s.planRemove("dns", false).execute())
	wantNoChange("without the first", "early=site", "late=site")
}

func TestADependentRecordsTheControllerThatItBrings(t *testing.T) {
	s := newSiblingSite(t)
	m := metadata("feeds", "1.0.0")
	m.Recommends = map[string]string{"ingress": "*"}
	s.Catalog.Add(m, scripted(func(p *script) { p.apply(configMap(p.Name, p.Version)) }))
	s.options.NoRecommends = true
	s.installAs("feeds=feeds")
	s.wantProvider("feeds", "ingress", "")
	s.options.NoRecommends = false
	s.installAs("feeds=feeds", "dns=dns")
	s.wantProvider("feeds", "ingress", "dns")
}

func TestADependentGetsTheSiblingThatIsChosen(t *testing.T) {
	s := newSiblingSite(t)
	s.installAs("dns=dns", "inner=dns")
	choosing := func(name, requirement, provider string) func(*installer.Installer) (*plan.Plan, error) {
		settings := instance.Settings{name: {Use: state.Choices{requirement: "kpkg-system/" + provider}}}
		return func(in *installer.Installer) (*plan.Plan, error) {
			return in.Install(t.Context(), installertest.Place, []choose.InstallRequest{installertest.Request(name, name, "1.0.0")}, settings)
		}
	}
	must(t, s.plan(choosing("app", "dns", "inner")).execute())
	s.installAs("app=app@1.1.0")
	s.wantProvider("app", "dns", "inner")
	_, err := s.installer().Remove(t.Context(), installertest.Place, []string{"inner"}, false)
	wantError(t, err, "can't remove inner")

	must(t, s.plan(choosing("app", "dns", "dns")).execute())
	s.wantProvider("app", "dns", "dns")
	_, err = choosing("site", "ingress", "inner")(s.installer())
	wantError(t, err, "Set its ingressClass or gateway")
}

func TestSiblingsRunInTurnAndBeforeApplications(t *testing.T) {
	s := newSiblingSite(t)
	s.installAs("public=dns@1.1.0")
	writes := s.writesOf(func() { s.installAs("plain=plain", "alpha=dns", "dns=dns", "public=dns@2") })
	wantOrder(t, writes, "apply ConfigMap/public", "apply ConfigMap/dns")
	wantOrder(t, writes, "apply ConfigMap/dns", "apply ConfigMap/alpha")
	wantOrder(t, writes, "apply ConfigMap/alpha", "apply ConfigMap/plain")
}
