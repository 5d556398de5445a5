package sdktest

import (
	"encoding/json"
	"errors"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk/internal/codec"
)

// renderChart asks the test for the objects, as Helm's engine is no part of the SDK.
func (h *host) renderChart(call protocol.RenderChart) (*protocol.Chart, error) {
	if err := h.mayUseChart(&h.renderedChart); err != nil {
		return nil, err
	}
	if h.in.Chart == nil {
		return nil, errors.New("the program renders a chart, which only kpkg can: give the objects that matter to the test in Instance.Chart")
	}
	chart := &protocol.Chart{}
	for _, object := range h.in.Chart(call.Values) {
		encoded, err := codec.Marshal(object)
		if err != nil {
			return nil, err
		}
		chart.Objects = append(chart.Objects, json.RawMessage(encoded))
	}
	return chart, nil
}

// applyChart runs no hook.
func (h *host) applyChart(chart protocol.Chart) error {
	if err := h.mayUseChart(&h.appliedChart); err != nil {
		return err
	}
	h.renderedChart = true
	return h.apply(slices.Concat(chart.CRDs, chart.Objects)...)
}

// mayUseChart allows one use, which it notes in used.
func (h *host) mayUseChart(used *bool) error {
	installing := h.entry == protocol.EntryInstall || h.entry == protocol.EntryUpgrade
	if !installing || h.open != nil || *used {
		return errors.New("a program may render and apply only one chart, in its install or upgrade code, and outside any step")
	}
	*used = true
	return nil
}
