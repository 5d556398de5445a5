// Package render is the backend with no cluster. It gives the objects of a first install, for `kpkg render` and `kpkg lint`.
package render

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/links"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// PlainFacts describes, for a sketch, a recent cluster with nothing added to it.
func PlainFacts() protocol.Facts {
	return protocol.Facts{Version: "1.34.0", APIs: slices.Sorted(maps.Keys(object.StableKinds))}
}

// BrokenLinks checks the objects, with those of their providers to consult.
func (r *Rendering) BrokenLinks() []links.Finding {
	var objects []links.Object
	for _, obj := range slices.Concat(r.Waves...) {
		objects = append(objects, links.Object{Object: obj, Partial: r.Unforeseen != ""})
	}
	for _, obj := range r.Bound {
		objects = append(objects, links.Object{Object: obj, Context: true})
	}
	findings, _ := links.Check(objects, links.Outside{})
	for i := 0; r.isChart && i < len(findings); i++ {
		findings[i].Severity = links.Warning
	}
	return findings
}

// Request asks for the objects of a first install, with no cluster.
type Request struct {
	Package         *registry.Package
	Name, Namespace string
	Overrides       instance.Overrides
	// Facts is what the program is told of the cluster.
	Facts protocol.Facts
	// Kinds holds the further GROUP/VERSION/KIND that a chart is told of.
	Kinds []string
	// Providers maps dependencies to the requests that meet them, and Provided names those that are there without kpkg.
	Providers map[string]*Request
	Provided  []string
	// Sketch goes on past what plain YAML can't carry, as on an empty cluster. The result is only to be looked at.
	Sketch bool
}

// Rendering is what a package's program makes.
type Rendering struct {
	// Waves holds the objects. Those of one wave must be ready before the next is applied.
	Waves [][]*object.Object
	// Bound holds, in a sketch, what its providers would make for it.
	Bound    []*object.Object
	Warnings []string
	// Unforeseen, if set, is what the rest of a sketch depends on.
	Unforeseen string
	// Hooks holds all of a chart's hooks. Waves has only those for installs and upgrades.
	Hooks []*object.Object

	isChart bool
}

// Catalog finds the providers that a sketch needs.
type Catalog interface {
	Find(ctx context.Context, spec repoindex.Spec) (*registry.Package, error)
}

// Renderer runs programs with no cluster, under the same host as an install.
type Renderer struct {
	Catalog  Catalog
	Programs effects.Loader
	Report   event.Reporter
}

// Render returns what a package's install code makes.
func (r Renderer) Render(ctx context.Context, request Request) (*Rendering, error) {
	s, err := r.newSketch(request, nil)
	if err == nil {
		err = s.install(ctx)
	}
	if err == nil && s.backend.result.Unforeseen == "" {
		err = s.check(ctx)
	}
	if err != nil {
		return nil, r.Report.Redactor.Error(err)
	}
	return s.backend.rendering(), nil
}

// sketch is one package's instance on an empty cluster.
type sketch struct {
	runner  effects.Runner
	backend *backend
	exports map[string]json.RawMessage
}

// newSketch takes the names of the packages whose sketches led to this one.
func (r Renderer) newSketch(request Request, dependents []string) (*sketch, error) {
	pkg, redactor := request.Package, r.Report.Redactor
	rel, err := instance.NewRelease(pkg, state.Input{}, request.Overrides, redactor)
	if err != nil {
		return nil, err
	}
	key := instance.KeyFor(pkg.Manifest, request.Namespace, request.Name)
	inst := &instance.Instance{
		Scope:  object.Scope{Key: key, Namespace: request.Namespace},
		Record: state.NewRecord(key), Secrets: secret.NewGenerated(noSecrets{}, key, redactor),
	}
	if rel.Declarative() {
		inst.Reach = object.Anywhere
	}
	pending := state.NewRecord(key)
	pending.Pending = &state.Pending{Operation: state.OpInstall}
	journal := instance.NewMemoryJournal(pending)
	b := newBackend(request, journal, rel.GivenSecrets(), r.Report)
	return &sketch{backend: b, runner: effects.Runner{
		Instance: inst, Journal: journal, Backend: b, Cluster: cluster.NewKinds(emptyCluster{}), Programs: r.Programs, Redactor: redactor,
		Providers: providers{r, b, append(slices.Clone(dependents), pkg.Name)},
		Target:    rel, Relations: assumeInstalled(pkg.Manifest, request.Namespace), NoTranscripts: true,
	}}, nil
}

// run runs one entry point. If that needs what only a cluster has, the rendering says so, and there is no error.
func (s *sketch) run(ctx context.Context, start protocol.Start, steps state.StepScope) (instance.Product, error) {
	b := s.backend
	made, err := s.runner.Run(ctx, effects.Call{Release: s.runner.Target, Start: start, Steps: steps, Exports: s.exports})
	if _, failed := errors.AsType[*effects.ProgramError](err); failed && b.unread != "" {
		b.result.Unforeseen, err = b.unread+" in the cluster", nil
	}
	if err != nil && !errors.Is(err, effects.ErrUnforeseen) {
		return made, err
	}
	return made, b.checkOwned()
}

func (s *sketch) install(ctx context.Context) error {
	made, err := s.run(ctx, protocol.Start{Entry: protocol.EntryInstall}, "")
	s.exports, s.backend.result.isChart = made.Exports, s.runner.Target.Schema.IsChart()
	if err == nil && made.Chart != nil {
		s.backend.result.Hooks, err = object.DecodeAll(made.Chart.Hooks)
	}
	return err
}

// check runs the package's check as a plan does, only to find what the host refuses. Nothing of it is in the rendering.
func (s *sketch) check(ctx context.Context) error {
	if !s.runner.Target.Handles(protocol.EntryCheck) {
		return nil
	}
	aside := *s
	aside.backend = s.backend.aside()
	aside.runner.Backend, aside.runner.Providers = aside.backend, unknownProviders{}
	_, err := aside.run(ctx, protocol.Start{Entry: protocol.EntryCheck}, state.ScopeRun)
	if _, failed := errors.AsType[*effects.ProgramError](err); failed || err == nil {
		return nil
	}
	return fmt.Errorf("its check: %w", err)
}
