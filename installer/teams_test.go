package installer_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// teamSite has the provider pg, and three packages that bind to it: app requires it, probe suggests it, and
// gate, which is cluster-scoped, requires it. Each keeps the name of its Secret in a ConfigMap.
type teamSite struct{ *shopSite }

func newTeamSite(t *testing.T) teamSite {
	s := teamSite{&shopSite{site: newSite(t)}}
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0"} {
		s.Catalog.Add(metadata("pg", version, protocol.EntryBind, protocol.EntryUnbind, protocol.EntryBackup, protocol.EntryRestore, protocol.EntryRotate), scripted(pgCode))
		app := metadata("app", version)
		app.Requires = map[string]string{"pg": "^1"}
		s.Catalog.Add(app, scripted(tenantCode))
	}
	probe, gate := metadata("probe", "1.0.0"), metadata("gate", "1.0.0")
	probe.Suggests, gate.Requires, gate.Scope = map[string]string{"pg": "*"}, map[string]string{"pg": "*"}, pkgformat.ScopeCluster
	s.Catalog.Add(probe, scripted(tenantCode))
	s.Catalog.Add(gate, scripted(tenantCode))
	return s
}

// newSharedSite has pg in the namespace db, which serves a and b, and an app in each that uses it.
func newSharedSite(t *testing.T) teamSite {
	s := newTeamSite(t)
	s.do("db: install pg@1.0 --serve=a --serve=b")
	s.do("a: install app@1.0 --use=pg=db/pg")
	s.do("b: install app@1.0 --use=pg=db/pg")
	return s
}

func pgCode(p *script) {
	if p.Binding == nil && p.Entry != protocol.EntryBackup && p.Entry != protocol.EntryRestore {
		p.apply(configMap(p.Name, p.Version), secretWith(p.Name, p.secret("admin")))
		return
	}
	whose := "all"
	if p.Binding != nil {
		whose = p.Binding.Namespace + "/" + p.Binding.Instance
	}
	stream := &protocol.Stream{Name: "rows", Exec: protocol.Exec{Target: configMapRef(p.Name), Command: []string{string(p.Entry) + " " + whose}}}
	switch p.Entry {
	case protocol.EntryBind:
		name := "binding." + p.Name + "." + p.Binding.Dependent
		p.apply(manifest("v1", "Secret", name, fmt.Sprintf(`"stringData":{"password":%q,"version":%q}`, p.secret("password"), p.Version)))
		p.ask(protocol.Request{Export: &protocol.Export{Name: "secret", Value: fmt.Appendf(nil, "%q", name)}})
	case protocol.EntryUnbind:
		if p.Binding.Purge {
			p.exec("purge " + whose)
		}
	case protocol.EntryBackup:
		p.ask(protocol.Request{Save: stream})
	case protocol.EntryRestore:
		p.ask(protocol.Request{Load: stream})
	case protocol.EntryRotate:
		p.exec(string(p.Rotation.Phase) + " " + whose)
	}
}

func tenantCode(p *script) {
	reply := p.ask(protocol.Request{Bind: &protocol.Bind{Requirement: "pg"}})
	if reply.Error != nil && p.Package == "probe" {
		p.done.Error = ""
		p.apply(configMap(p.Name, "alone"))
		return
	}
	var exports struct{ Secret string }
	if json.Unmarshal(reply.Exports, &exports) != nil {
		return
	}
	p.apply(configMap(p.Name, exports.Secret))
	p.step("migrate", func() { p.exec("migrate " + p.Namespace) })
	p.apply(manifest("apps/v1", "Deployment", p.Name, `"spec":{"selector":{"matchLabels":{"app":"x"}},`+
		`"template":{"metadata":{"labels":{"app":"x"}},"spec":{"containers":[{"name":"main","envFrom":[{"secretRef":{"name":"`+exports.Secret+`"}}]}]}}}`))
}

// teamCommand reads a line such as "a: install app@1.0 --use=pg=db/pg --name=shop".
func teamCommand(line string) planning {
	namespace, line, _ := strings.Cut(line, ": ")
	place, words := installed.Place{Namespace: namespace, Explicit: true}, strings.Fields(line)
	flags, overrides := map[string]string{}, instance.Overrides{Use: state.Choices{}}
	var pkg, versions string
	for _, word := range words[1:] {
		switch flag, value, _ := strings.Cut(word, "="); flag {
		case "--serve":
			overrides.Serve = append(overrides.Serve, value)
		case "--unserve":
			overrides.Unserve = append(overrides.Unserve, value)
		case "--use":
			name, provider, _ := strings.Cut(value, "=")
			overrides.Use[name] = provider
		case "--name", "--for":
			flags[flag] = value
		default:
			pkg, versions, _ = strings.Cut(word, "@")
		}
	}
	settings := instance.Settings{}
	if !overrides.Empty() {
		settings[""] = overrides
	}
	return func(ctx context.Context, in *installer.Installer) (*plan.Plan, error) {
		named := []installer.UpgradeRequest{{Name: pkg, Range: versions}}
		switch words[0] {
		case "install":
			return in.Install(ctx, place, []choose.InstallRequest{installertest.Request(flags["--name"], pkg, versions)}, settings)
		case "upgrade":
			return in.Upgrade(ctx, place, named, settings)
		case "reinstall":
			return in.Reinstall(ctx, place, named, settings)
		case "rollback":
			return in.Rollback(ctx, place, pkg, 0)
		case "undo":
			return in.Undo(ctx, place, "")
		case "autoremove":
			return in.Autoremove(ctx, place, false, false)
		case "rotate":
			return in.Rotate(ctx, place, pkg, flags["--for"], nil)
		case "recover":
			return in.Recover(ctx, place, state.Key{Namespace: namespace, Name: pkg}, installertest.Request(pkg, pkg, versions), settings)
		}
		return in.Remove(ctx, place, []string{pkg}, words[0] == "purge")
	}
}

// attempt runs a command as someone who may not read the records in some namespaces, and returns its notices and warnings.
func (s teamSite) attempt(command planning, closed ...string) (said string, err error) {
	config := s.Config(s.options)
	if len(closed) > 0 {
		config.Records = partialRecords{config.Records, closed}
	}
	s.Cluster.Intercept = func(_ context.Context, w installertest.Write, do func() error) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.commands = append(s.commands, w.Command...)
		return do()
	}
	defer func() { s.Cluster.Intercept = nil }()
	in := installer.New(s.t.Context(), config)
	p, err := command(s.t.Context(), in)
	if err != nil {
		return "", err
	}
	lines := p.Notices
	for _, change := range p.Changes {
		lines = slices.Concat(lines, change.Warnings, change.Work)
	}
	_, err = in.Execute(s.t.Context(), p)
	return strings.Join(lines, "\n"), err
}

func (s teamSite) do(line string, wantSaid ...string) {
	s.t.Helper()
	said, err := s.attempt(teamCommand(line))
	if err != nil {
		s.t.Fatalf("%s: %v", line, err)
	}
	wantError(s.t, errors.New(said), wantSaid...)
}

// refused also checks that nothing has changed.
func (s teamSite) refused(line string, parts ...string) {
	s.t.Helper()
	before := s.objects()
	_, err := s.attempt(teamCommand(line))
	wantError(s.t, err, parts...)
	if s.objects() != before {
		s.t.Fatalf("%s was refused, and has changed objects", line)
	}
}

// objects describes all that is in some namespaces, or in any.
func (s teamSite) objects(namespaces ...string) string {
	var lines []string
	for id, obj := range s.Cluster.Objects() {
		if len(namespaces) == 0 || slices.Contains(namespaces, id.Namespace) {
			lines = append(lines, fmt.Sprintln(id.Namespace, id, obj.Object["data"], obj.Object["spec"]))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// secretOf returns the Secret that an instance was given, and its password there. That is empty if there is no such Secret.
func (s teamSite) secretOf(namespace, name string) (id object.ID, password string) {
	s.t.Helper()
	settings := s.Cluster.Objects()[object.ConfigMaps.ID(namespace, name)]
	if settings == nil {
		s.t.Fatalf("%s/%s is not there", namespace, name)
	}
	id = object.Secrets.ID(namespace, object.Field[string](settings, "data", "value"))
	return id, s.field(id, "password")
}

func (s teamSite) field(secret object.ID, key string) string {
	if live := s.Cluster.Objects()[secret]; live != nil {
		return string(object.Field[map[string][]byte](live, "data")[key])
	}
	return ""
}

// wantBound checks that an instance has the login which its provider in db has for it, and returns the password.
func (s teamSite) wantBound(namespace, name string) string {
	s.t.Helper()
	id, password := s.secretOf(namespace, name)
	if original := s.field(object.Secrets.ID("db", id.Name), "password"); password == "" || password != original {
		s.t.Fatalf("%s/%s has the password %q in %s, and its provider has %q", namespace, name, password, id, original)
	}
	return password
}

func (s teamSite) wantRan(times int, command string) {
	s.t.Helper()
	if got := len(slices.DeleteFunc(slices.Clone(s.commands), func(ran string) bool { return ran != command })); got != times {
		s.t.Fatalf("%q ran %d times, want %d: %q", command, got, times, s.commands)
	}
}

// partialRecords forbids the reading of records in some namespaces.
type partialRecords struct {
	state.Client
	closed []string
}

func (p partialRecords) check(namespace string) error {
	if namespace == "" || slices.Contains(p.closed, namespace) {
		return apierrors.NewForbidden(schema.GroupResource{Resource: "secrets"}, "", errors.New("no rights"))
	}
	return nil
}

func (p partialRecords) Get(ctx context.Context, resource state.Resource, namespace, name string) (state.Object, error) {
	if err := p.check(namespace); err != nil {
		return nil, err
	}
	return p.Client.Get(ctx, resource, namespace, name)
}

func (p partialRecords) List(ctx context.Context, resource state.Resource, namespace, selector string) ([]state.Object, error) {
	if err := p.check(namespace); err != nil {
		return nil, err
	}
	return p.Client.List(ctx, resource, namespace, selector)
}

func (p partialRecords) ListMetadata(ctx context.Context, resource state.Resource, namespace, selector string) ([]metav1.PartialObjectMetadata, error) {
	if err := p.check(namespace); err != nil {
		return nil, err
	}
	return p.Client.ListMetadata(ctx, resource, namespace, selector)
}

var (
	sharedPG = state.Key{Namespace: "db", Name: "pg"}
	appOfA   = state.Key{Namespace: "a", Name: "app"}
)
