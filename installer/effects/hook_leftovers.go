package effects

import (
	"context"
	"slices"

	"kpkg.dev/kpkg/installer/object"
)

// LeftByHooks returns the installed revision's objects that hooks have made, such as a Secret that is made only on install.
func (r *Runner) LeftByHooks(ctx context.Context) ([]object.Item, error) {
	current := r.Instance.Current
	if current == nil || current.Output.Chart == nil {
		return nil, nil
	}
	objects, err := object.DecodeStored(object.MayBeHooks(current.Output.Objects))
	if err != nil {
		return nil, err
	}
	objects = slices.DeleteFunc(objects, func(obj *object.Object) bool { return !object.IsHook(obj) })
	return r.Cluster.PlaceStored(ctx, r.Instance.Scope, objects)
}

// keepEarlierHooks keeps those untouched. A Job or a Pod goes once the chart no longer has it.
func (h *host) keepEarlierHooks(ctx context.Context, hooks []*object.Object) error {
	earlier, err := h.runner.LeftByHooks(ctx)
	for _, item := range earlier {
		id := item.ID()
		inChart := slices.ContainsFunc(hooks, func(hook *object.Object) bool { return hook.GetKind() == id.Kind && hook.GetName() == id.Name })
		spent := object.RunsOnce(item.Manifest) && !inChart
		if !spent && !h.made.Objects.Has(id) && !slices.Contains(h.clearedHooks, id) {
			h.made.Objects.Add(item)
		}
	}
	return err
}

// adoptHelmsHooks takes over, as it is, what a Helm release has left of the hooks that this change hasn't run.
func (h *host) adoptHelmsHooks(ctx context.Context, hooks []*object.Object) error {
	if h.chart.view.TakesOver == nil {
		return nil
	}
	var lasting []object.ID
	for _, hook := range hooks {
		if !object.RunsOnce(hook) {
			lasting = append(lasting, object.IDOf(hook))
		}
	}
	ran := func(target object.Target) bool {
		return h.made.Objects.Has(target.ID()) || slices.Contains(h.clearedHooks, target.ID())
	}
	targets := slices.DeleteFunc(h.targetsOf(ctx, lasting), ran)
	found, err := h.backend.Lookup(ctx, targets)
	if err != nil {
		return err
	}
	var left []*object.Object
	for _, target := range targets {
		if live := found[target.ID()].Object; live != nil && object.IsHook(live) && h.chart.view.HasOrTakes(live) {
			left = append(left, object.AsFound(live))
		}
	}
	return h.applyObjects(ctx, left)
}
