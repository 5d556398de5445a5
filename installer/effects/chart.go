package effects

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/lookup"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/pkgformat"
)

// chartRun is what a host knows of the one chart of its run.
type chartRun struct {
	instance.ChartTurn
	view *lookup.View
	// offline says that the objects are only rendered, for another tool to apply.
	offline bool
	applied bool
}

// beginChart starts the run's chart. Input is a digest of the chart and its values.
func (h *host) beginChart(input string) (*chartRun, error) {
	switch {
	case !h.installing() || h.openStep != nil:
		return nil, errors.New("a program may render and apply a chart only in its install or upgrade code, and outside any step")
	case h.chart != nil:
		return nil, errors.New("a program may render and apply only one chart: make the others its subcharts")
	}
	h.chart = &chartRun{ChartTurn: h.inst.ChartTurn(h.release, input, h.journal.Pending().Recovers), offline: h.backend.Offline()}
	h.chart.view = &lookup.View{
		Instance: h.inst, Journal: h.journal, Release: h.release, Turn: &h.chart.ChartTurn, Cluster: h.runner.Cluster, Redactor: h.redactor,
		Adopt: h.runner.Adopt, Read: h.readForChart, GivenToProgram: h.secretGiven,
	}
	return h.chart, nil
}

func (h *host) renderChart(ctx context.Context, call protocol.RenderChart) (protocol.Reply, error) {
	request, err := h.chartRequest(ctx, call)
	if err != nil {
		return protocol.Reply{}, err
	}
	c := h.chart
	memory, err := h.inst.Secrets.Memory(ctx)
	if err != nil {
		return protocol.Reply{}, err
	}
	settler := rendering.Settler{
		Namespace: h.inst.Namespace, Now: time.Now(), SameInput: c.SameInput, Repeats: c.Repeats != nil, Adopts: h.runner.Adopt && h.inst.Current == nil,
		SameChart: h.code.Declarative && h.inst.Latest != nil && h.inst.Latest.Digest == h.release.Digest, Helms: c.helmsObjects(),
		Render:  func(draws rendering.Draws) (rendering.Result, error) { return h.renderWith(ctx, request, draws) },
		Earlier: func(result rendering.Result) ([]json.RawMessage, error) { return h.earlierObjects(ctx, result) },
	}
	if c.view.TakesOver != nil && c.SameInput {
		settler.RenderFirst = func(draws rendering.Draws) (rendering.Result, error) {
			first := request
			first.Draws = draws
			return h.code.Charts.Render(ctx, first, func(rendering.Lookup) (json.RawMessage, error) { return nil, nil })
		}
	}
	result, err := settler.Settle(&memory)
	if err == nil {
		err = cmp.Or(object.RefuseCiphertext(slices.Concat(result.Objects, result.Hooks)), h.checkTakeOver(ctx, settler.Helms, result))
	}
	if err != nil {
		return protocol.Reply{}, c.explainTakeOver(err)
	}
	for _, warning := range result.Warnings {
		h.backend.Warn(h.redactor.Clean(warning))
	}
	if err := h.remember(ctx, memory); err != nil {
		return protocol.Reply{}, err
	}
	if note := c.view.WithheldNote(); note != "" {
		h.backend.Warn(note)
	}
	kept, err := c.view.FoundAndLeftOut(result)
	chart := &protocol.Chart{CRDs: result.CRDs, Objects: slices.Concat(result.Objects, kept), Hooks: result.Hooks, Notes: result.Notes}
	return protocol.Reply{Chart: chart}, cmp.Or(err, c.view.CheckClaims(result))
}

func (h *host) chartRequest(ctx context.Context, call protocol.RenderChart) (request rendering.Request, err error) {
	request = rendering.Request{Files: call.Files, Values: call.Values}
	if len(call.Archive) > 0 {
		request.Files, err = pkgformat.ReadChartArchive(call.Archive)
		if err != nil {
			return request, fmt.Errorf("the chart can't be read: %w", err)
		}
	}
	c, err := h.beginChart(rendering.InputDigest(request))
	if err != nil {
		return request, err
	}
	if err := h.followHelm(ctx, request); err != nil {
		return request, err
	}
	request.Release = rendering.Release{Name: h.inst.Key.Name, Namespace: h.inst.Namespace, Revision: c.Output.Revision, IsUpgrade: c.Output.IsUpgrade}
	request.Capabilities, err = h.backend.Capabilities(ctx)
	return request, err
}

// renderWith renders once, or again if that shows the chart to take over a Secret that it was denied.
func (h *host) renderWith(ctx context.Context, request rendering.Request, draws rendering.Draws) (rendering.Result, error) {
	request.Draws = draws
	answer := func(question rendering.Lookup) (json.RawMessage, error) {
		if h.chart.offline {
			return nil, nil
		}
		return h.chart.view.Answer(ctx, question)
	}
	for {
		result, err := h.code.Charts.Render(ctx, request, answer)
		if err != nil {
			return result, h.chart.view.Explain(err)
		}
		if !h.chart.view.ClaimWithheld(result) {
			return result, nil
		}
	}
}

// remember stores what the templates have drawn, before any object holds it.
func (h *host) remember(ctx context.Context, memory rendering.Memory) error {
	h.chart.Output.Draws = len(memory.Draws)+len(memory.Pins) > 0
	unsaved, err := h.inst.Secrets.Remember(memory)
	if err != nil || !unsaved || h.chart.offline {
		return err
	}
	return h.backend.StoreSecret(ctx, secret.ChartMemory, false)
}

// earlierObjects returns the rendered objects as the record has them or, if it doesn't, as the instance finds them.
func (h *host) earlierObjects(ctx context.Context, result rendering.Result) ([]json.RawMessage, error) {
	var recorded []json.RawMessage
	if latest := h.inst.Latest; latest != nil && latest.Package == h.release.Package && h.chart.view.TakesOver == nil {
		if latest.Output.Chart != nil {
			recorded = latest.Output.Chart.Hooks
		}
		recorded = slices.Concat(recorded, latest.Output.Objects)
	}
	known, err := object.DecodeIDs(recorded)
	if err != nil || h.chart.offline {
		return nil, err
	}
	rendered, _ := object.DecodeIDs(slices.Concat(result.Objects, result.Hooks)) // a bad object is reported when it is applied
	targets := slices.DeleteFunc(h.targetsOf(ctx, rendered), func(target object.Target) bool {
		mayBeThere := h.runner.Adopt || h.journal.Pending().Recovers || target.Resource == object.Secrets
		return !mayBeThere || slices.Contains(known, target.ID())
	})
	found, err := h.backend.Lookup(ctx, targets)
	if err != nil {
		return nil, err
	}
	for _, target := range targets {
		live := found[target.ID()].Object
		if live == nil || !h.chart.view.TakesFor(result, live) {
			continue
		}
		encoded, err := object.EncodeForPackage(live)
		if err != nil {
			return nil, err
		}
		recorded = append(recorded, encoded)
	}
	return recorded, nil
}

// targetsOf places rendered objects. It leaves out those that can't be there yet, or that the host will refuse.
func (h *host) targetsOf(ctx context.Context, ids []object.ID) []object.Target {
	var targets []object.Target
	for _, id := range ids {
		if resource, err := h.runner.Cluster.ResourceOf(ctx, id); err == nil {
			targets = append(targets, h.scope.TargetOf(resource, id.Namespace, id.Name))
		}
	}
	return slices.DeleteFunc(targets, func(target object.Target) bool { return h.scope.Confine(target) != nil })
}

// readForChart fails if the user may not read: taken for absent, a Secret would be given a new password.
func (h *host) readForChart(ctx context.Context, target object.Target, what string) ([]*object.Object, error) {
	if err := h.code.MayRead(h.scope, target); err != nil {
		return nil, err
	}
	if err := h.backend.BeforeAccess(Access{Target: target, What: "look up " + what, Reveals: true}); err != nil {
		return nil, err
	}
	h.backend.LookedUp(what)
	if target.Name != "" {
		obj, err := h.backend.Get(ctx, target)
		if obj == nil {
			return nil, err
		}
		return []*object.Object{obj}, err
	}
	objects, err := h.backend.List(ctx, cluster.Query{Resource: target.Resource, Namespace: target.Namespace})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return objects, err
}
