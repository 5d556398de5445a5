package installer_test

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/state/statetest"
)

// shopSite has the packages shop, which has a key and a migration, and db, which it binds to. It notes the commands that they run.
type shopSite struct {
	*site
	mu       sync.Mutex
	commands []string
	// onWrite, if set, is shown each write to the cluster before it is made.
	onWrite func(installertest.Write)
}

func newShopSite(t *testing.T) *shopSite {
	s := &shopSite{site: newSite(t)}
	s.Catalog.Add(metadata("db", "1.0.0", protocol.EntryBind, protocol.EntryBackup, protocol.EntryRestore, protocol.EntryRotate), scripted(dbCode))
	for _, version := range []string{"1.0.0", "1.1.0"} {
		shop := metadata("shop", version)
		shop.Requires = map[string]string{"db": "*"}
		s.Catalog.Add(shop, scripted(shopCode))
	}
	return s
}

func dbCode(p *script) {
	stream := &protocol.Stream{Name: "rows", Exec: protocol.Exec{Target: configMapRef(p.Name), Command: []string{string(p.Entry)}}}
	switch p.Entry {
	case protocol.EntryBind:
		p.apply(secretWith("binding."+p.Binding.Dependent, p.secret("password")))
	case protocol.EntryBackup:
		p.ask(protocol.Request{Save: stream})
	case protocol.EntryRestore:
		p.ask(protocol.Request{Load: stream})
	case protocol.EntryRotate:
		p.exec(string(p.Rotation.Phase))
	default:
		p.apply(configMap("db", "x"))
	}
}

func shopCode(p *script) {
	p.ask(protocol.Request{Bind: &protocol.Bind{Requirement: "db"}})
	p.apply(configMap("shop", p.Version), secretWith("shop", p.secret("key")))
	p.step("migrate-"+p.Version, func() { p.exec("migrate") })
	p.apply(manifest("apps/v1", "Deployment", "shop", `"spec":{"selector":{"matchLabels":{"app":"shop"}},`+
		`"template":{"metadata":{"labels":{"app":"shop"}},"spec":{"containers":[{"name":"main","envFrom":[{"secretRef":{"name":"binding.shop"}}]}]}}}`))
}

var shopDeployment = object.Deployments.ID(installertest.Namespace, "shop")

func (s *shopSite) password(secret string) string {
	return string(object.Field[map[string][]byte](s.Cluster.Objects()[idOf("Secret", secret)], "data")["password"])
}

func (s *shopSite) snapshot() string {
	encoded, err := json.Marshal([]string{string(s.Cluster.Data), s.value("shop"), s.password("shop")})
	must(s.t, err)
	return string(encoded)
}

// killStride is 1 for a kill at every write. The race detector gets a sample.
func killStride() int {
	if testing.Short() {
		return 5
	}
	return 1
}

var errKilled = errors.New("killed")

// run plans and executes a command, which dies after that many writes unless the number is negative. It reports whether it did.
func (s *shopSite) run(writes int, command func(context.Context, *installer.Installer) (*plan.Plan, error)) (killed bool, err error) {
	ctx, cancel := context.WithCancelCause(s.t.Context())
	defer cancel(nil)
	allow := func(do func() error) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if killed = writes == 0; killed {
			cancel(errKilled)
			return errKilled
		}
		writes--
		return do()
	}
	config := s.Config(s.options)
	config.Records = s.Records.Client(func(_ context.Context, _ statetest.Write, do func() error) error { return allow(do) })
	s.Cluster.Intercept = func(_ context.Context, w installertest.Write, do func() error) error {
		return allow(func() error {
			s.commands = append(s.commands, w.Command...)
			if s.onWrite != nil {
				s.onWrite(w)
			}
			return do()
		})
	}
	defer func() { s.Cluster.Intercept = nil }()
	in := installer.New(ctx, config)
	p, err := command(ctx, in)
	if err == nil {
		_, err = in.Execute(ctx, p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return killed, err
}

func (s *shopSite) mustRun(command func(context.Context, *installer.Installer) (*plan.Plan, error)) {
	s.t.Helper()
	_, err := s.run(-1, command)
	must(s.t, err)
}
