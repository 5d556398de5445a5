package effects

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

// applyChart applies a rendered chart, or plain manifests, in Helm's order.
func (h *host) applyChart(ctx context.Context, chart protocol.Chart) error {
	if h.chart == nil {
		encoded, _ := json.Marshal(chart) // a bad object is reported below
		if _, err := h.beginChart(object.Digest(encoded)); err != nil {
			return err
		}
	}
	c := h.chart
	if c.applied || h.openStep != nil {
		return errors.New("a program may apply its chart only once, and outside any step")
	}
	c.applied, h.made.Chart = true, &c.Output
	crds, crdsErr := h.decodeChartObjects(chart.CRDs)
	objects, objectsErr := h.decodeChartObjects(chart.Objects)
	hooks, hooksErr := h.decodeChartObjects(chart.Hooks)
	isNamespace := func(obj *object.Object) bool { return object.Is(obj, object.KindNamespace) }
	namespaces := slices.DeleteFunc(slices.Concat(hooks, objects), func(obj *object.Object) bool { return !isNamespace(obj) })
	objects, hooks = slices.DeleteFunc(objects, isNamespace), slices.DeleteFunc(hooks, isNamespace)
	if err := cmp.Or(crdsErr, objectsErr, hooksErr, h.keepHooks(hooks)); err != nil {
		return err
	}
	// What a template makes as well counts as the template's.
	crds = slices.DeleteFunc(crds, func(crd *object.Object) bool {
		return slices.ContainsFunc(objects, func(obj *object.Object) bool { return object.IDOf(obj) == object.IDOf(crd) })
	})
	if err := h.applyShared(ctx, slices.Concat(namespaces, crds)); err != nil {
		return err
	}

	var err error
	if c.offline {
		err = h.applyForOtherTool(ctx, objects, hooks)
	} else {
		err = h.applyBetweenHooks(ctx, objects, hooks)
	}
	if notes := strings.TrimSpace(chart.Notes); err == nil && notes != "" {
		err = h.note(h.redactor.Clean(notes))
	}
	return err
}

func (h *host) applyBetweenHooks(ctx context.Context, objects, hooks []*object.Object) error {
	c := h.chart
	if err := h.runHooks(ctx, c.Before, object.HooksFor(c.Before, hooks)); err != nil {
		return err
	}
	items, err := h.acceptObjects(ctx, object.Distinct(objects))
	if err != nil {
		return err
	}
	for i, item := range items {
		// As under Helm, a Job with a time to live runs at each upgrade of its chart.
		if object.JobTTL(item.Manifest) != nil {
			items[i].HasRun = c.Before == "" || (item.HasRun && !h.release.Schema.IsChart())
		}
	}
	if err := h.backend.Apply(ctx, items); err != nil {
		return err
	}
	if after := object.HooksFor(c.After, hooks); len(after) > 0 {
		if err := h.runner.AwaitBeforeHooks(ctx, h.made.Objects.Items(), after); err != nil {
			return err
		}
		if err := h.runHooks(ctx, c.After, after); err != nil {
			return err
		}
	}
	if err := h.adoptHelmsHooks(ctx, hooks); err != nil {
		return err
	}
	return h.keepEarlierHooks(ctx, hooks)
}

// applyForOtherTool gives the hooks of installs and upgrades as they are, since Argo CD runs them. Any other would run at once.
func (h *host) applyForOtherTool(ctx context.Context, objects, hooks []*object.Object) error {
	before := object.Distinct(slices.Concat(object.HooksFor(object.PreInstall, hooks), object.HooksFor(object.PreUpgrade, hooks)))
	after := object.Distinct(slices.Concat(object.HooksFor(object.PostInstall, hooks), object.HooksFor(object.PostUpgrade, hooks)))
	for _, wave := range [][]*object.Object{before, objects, after} {
		if len(wave) == 0 {
			continue
		}
		if err := cmp.Or(h.applyObjects(ctx, wave), h.backend.Await(ctx, nil)); err != nil {
			return err
		}
	}
	for _, event := range []object.HookEvent{object.PreDelete, object.PostDelete} {
		if len(object.HooksFor(event, hooks)) > 0 {
			h.backend.Warn(fmt.Sprintf("its %s hooks are left out, as plain YAML can't carry them", event))
		}
	}
	return nil
}

// decodeChartObjects reads objects, and takes out what would have the cluster delete data.
func (h *host) decodeChartObjects(encoded []json.RawMessage) ([]*object.Object, error) {
	objects, err := object.DecodeAll(encoded)
	if err != nil {
		return nil, fmt.Errorf("the package has a bad object: %w", err)
	}
	for _, obj := range objects {
		object.ReplaceImages(obj, h.code.Images)
		if object.RetainClaims(obj) {
			h.backend.Warn(object.IDOf(obj).String() + " would delete its claims; they are kept instead, as only --purge deletes data")
		}
	}
	return objects, nil
}

func (h *host) applyObjects(ctx context.Context, objects []*object.Object) error {
	items, err := h.acceptObjects(ctx, object.Distinct(objects))
	if err != nil || len(items) == 0 {
		return err
	}
	return h.backend.Apply(ctx, items)
}

// keepHooks stores the hooks for later events. A patch may be for any of them.
func (h *host) keepHooks(hooks []*object.Object) error {
	for _, hook := range hooks {
		encoded, err := json.Marshal(hook.Object)
		if err != nil {
			return err
		}
		h.chart.Output.Hooks = append(h.chart.Output.Hooks, encoded)
		h.patches.Offer(hook)
	}
	return nil
}

// applyShared applies the CRDs and Namespaces that nobody else has. Others' are used as they are, but for a Namespace's labels.
func (h *host) applyShared(ctx context.Context, objects []*object.Object) error {
	items, err := h.placeShared(ctx, object.Distinct(objects))
	if err != nil || len(items) == 0 {
		return err
	}
	found, err := h.backend.Lookup(ctx, object.TargetsOf(items))
	if err != nil {
		return err
	}
	var own []*object.Object
	var shared []object.ID
	for _, item := range items {
		live := found[item.ID()].Object
		switch {
		case h.takesShared(item.Target, live):
			own = append(own, item.Manifest)
		case item.Resource == object.Namespaces:
			err = h.labelNamespace(ctx, item)
		default:
			h.patches.Offer(item.Manifest)
			shared = append(shared, item.ID())
			h.chart.Output.SharedCRDs = append(h.chart.Output.SharedCRDs, item.Name)
		}
		if err != nil {
			return err
		}
	}
	if len(shared) > 0 {
		h.backend.Warn("uses " + object.DescribeIDs(shared) + " as found, since someone else installed that first; --adopt takes over what no instance owns")
	}
	return h.applyObjects(ctx, own)
}

// placeShared leaves it to the apply to refuse a CRD that only the record lets a chart reach: one that is used as found needs no reach.
func (h *host) placeShared(ctx context.Context, objects []*object.Object) ([]object.Item, error) {
	var crds []object.Item
	var rest []*object.Object
	for _, obj := range objects {
		target := object.Target{Resource: object.CRDs, Name: obj.GetName()}
		if object.Is(obj, object.KindCRD) && errors.Is(h.scope.Confine(target), object.ErrUnproven) {
			crds = append(crds, object.Item{Target: target, Manifest: obj})
		} else {
			rest = append(rest, obj)
		}
	}
	items, err := h.runner.Cluster.Place(ctx, h.scope, rest)
	return append(items, crds...), err
}

// takesShared reports whether a CRD or a Namespace is to be the instance's. Live may be nil.
func (h *host) takesShared(target object.Target, live *object.Object) bool {
	c := h.chart
	switch {
	case target.ID() == object.Namespaces.ID("", h.inst.Key.Namespace) && !c.offline:
		return false // a purge would delete the record half way
	case live == nil || h.inst.Owns(live):
		return true
	case target.Resource == object.Namespaces:
		// A purge would delete whatever others have put there.
		return c.view.OfHelmRelease(live) && c.view.HasOrTakes(live)
	}
	return c.view.HasOrTakes(live)
}

// labelNamespace gives a namespace that the instance only uses the labels and annotations that the package has for it.
func (h *host) labelNamespace(ctx context.Context, item object.Item) error {
	patched, err := h.patched(ctx, []object.Item{item})
	if err != nil || len(patched) == 0 {
		return err
	}
	type marks struct {
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	}
	wanted := marks{patched[0].Manifest.GetLabels(), patched[0].Manifest.GetAnnotations()}
	maps.DeleteFunc(wanted.Annotations, func(key, _ string) bool {
		return key == object.OwnerAnnotation || strings.HasPrefix(key, object.HookAnnotation)
	})
	live, err := h.backend.Get(ctx, item.Target)
	if err != nil || live == nil || len(wanted.Labels)+len(wanted.Annotations) == 0 {
		return err
	}
	body, _ := json.Marshal(map[string]marks{"metadata": wanted}) // strings always encode
	if err := h.code.MayWrite(item.ID()); err != nil {
		return err
	}
	return h.backend.Patch(ctx, object.Live{Target: item.Target, Object: live}, protocol.Patch{Type: protocol.PatchMerge, Patch: body}, func(*object.Object) error { return nil })
}
