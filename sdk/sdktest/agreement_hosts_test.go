package sdktest_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/render"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/registry"
)

// TestInstallerAgrees holds each of kpkg's own users of the host to the verdicts that sdktest is held to.
func TestInstallerAgrees(t *testing.T) {
	for _, c := range agreementCases {
		t.Run(c.name, func(t *testing.T) {
			t.Run("plan", func(t *testing.T) { c.judge(t, newStage(t, c).plan()) })
			t.Run("run", func(t *testing.T) { c.judge(t, newStage(t, c).run()) })
			if !c.needsCluster {
				t.Run("lint", func(t *testing.T) { c.judge(t, newStage(t, c).render(true)) })
				t.Run("render", func(t *testing.T) {
					// A rendering also refuses all that needs a cluster, and may come to that first.
					if err := newStage(t, c).render(false); err == nil || !strings.Contains(err.Error(), "which plain YAML can't carry") {
						c.judge(t, err)
					}
				})
			}
			if c.checkSafe {
				c = c.asCheck()
			}
			if c.entry == protocol.EntryCheck {
				t.Run("verify", func(t *testing.T) { c.judge(t, newStage(t, c).verify()) })
			}
		})
	}
}

// stage is a case's package, on a cluster in memory that has the case's foreign objects.
type stage struct {
	t         *testing.T
	site      *installertest.Site
	pkg       *registry.Package
	overrides instance.Overrides
	// disguised has the program tell kpkg that it can't go on without a result, and so do nothing.
	disguised bool
}

func newStage(t *testing.T, c agreementCase) *stage {
	s := &stage{t: t, site: installertest.NewSite(t.TempDir())}
	done, err := serve(c.program, protocol.Start{Entry: protocol.EntryDescribe}, nil)
	must(t, err)
	metadata := pkgformat.Metadata{Manifest: c.fullManifest(), Schema: done.Description.Schema}
	for _, entry := range done.Description.Entries {
		metadata.Entries = append(metadata.Entries, string(entry))
	}
	s.pkg = s.site.Catalog.Add(metadata, func(ctx context.Context, start protocol.Start, host effects.Host) (protocol.Done, error) {
		if s.disguised {
			_, err := host.Answer(ctx, protocol.Request{Unforeseen: &protocol.Text{}})
			return protocol.Done{}, err
		}
		return serve(c.program, start, func(request protocol.Request) (protocol.Reply, error) { return host.Answer(ctx, request) })
	})
	values, err := json.Marshal(c.values)
	must(t, err)
	edit, err := pkgvalues.FromFile("values.json", values)
	must(t, err)
	s.overrides.Values = []pkgvalues.Edit{edit}
	for _, text := range c.foreign {
		foreign, err := object.Decode([]byte(text))
		must(t, err)
		foreign.SetNamespace(installertest.Namespace)
		s.site.Cluster.Put(foreign)
	}
	return s
}

func (s *stage) planWith(options installer.Options) (*installer.Installer, *plan.Plan, error) {
	options.AllowBrokenLinks = true
	in := installer.New(s.t.Context(), s.site.Config(options))
	place := installed.Place{Namespace: installertest.Namespace, Explicit: true}
	p, err := in.Install(s.t.Context(), place, []choose.InstallRequest{installertest.Request("", s.pkg.Name, "")}, instance.Settings{"": s.overrides})
	if err == nil {
		err = p.Err()
	}
	return in, p, err
}

func (s *stage) plan() error {
	_, _, err := s.planWith(installer.Options{Preview: true})
	return err
}

// run has the program show its plan nothing, so that only the run's own checks stand in its way. It needs nobody's approval.
func (s *stage) run() error {
	s.disguised = true
	in, p, err := s.planWith(installer.Options{Disposable: true})
	must(s.t, err)
	s.disguised = false
	_, err = in.Execute(s.t.Context(), p)
	return err
}

func (s *stage) render(sketch bool) error {
	request := render.Request{Package: s.pkg, Name: s.pkg.Name, Namespace: installertest.Namespace, Overrides: s.overrides, Facts: render.PlainFacts(), Sketch: sketch}
	_, err := s.site.Config(installer.Options{}).Renderer().Render(s.t.Context(), request)
	return err
}

// verify installs with no check, and then runs the check by itself.
func (s *stage) verify() error {
	in, p, err := s.planWith(installer.Options{NoHooks: true, RunJobs: true})
	must(s.t, err)
	_, err = in.Execute(s.t.Context(), p)
	must(s.t, err)
	inspection, err := in.Inspector().Inspect(s.t.Context(), p.Changes[0].Key, nil)
	must(s.t, err)
	verdict, err := inspection.Check(s.t.Context())
	if verdict != "" {
		return errors.New(verdict)
	}
	return err
}
