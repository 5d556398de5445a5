package plan

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/state"
)

// checkUnrecordedUses makes it a problem of the plan if it takes away what an instance that stays relies on.
func (pl Planner) checkUnrecordedUses(ctx context.Context, p *Plan) error {
	listed := map[string][]state.Summary{}
	for _, m := range p.Changing() {
		problems, err := pl.brokenUses(ctx, p, m, listed)
		if err != nil {
			return err
		}
		for _, problem := range problems {
			m.recorder.found.refuse(problem)
		}
	}
	return nil
}

// RecheckUses returns [instance.ErrStale] if something has come to rely on what a plan takes away.
func (pl Planner) RecheckUses(ctx context.Context, p *Plan) error {
	listed := map[string][]state.Summary{}
	for _, m := range p.Changing() {
		problems, err := pl.brokenUses(ctx, p, m, listed)
		if err != nil {
			return err
		}
		if len(problems) > 0 {
			return instance.ErrStale
		}
	}
	return nil
}

// brokenUses keeps in listed the summaries of each namespace that it lists.
func (pl Planner) brokenUses(ctx context.Context, p *Plan, m *Member, listed map[string][]state.Summary) (problems []error, err error) {
	c := m.Change
	if c.Op == state.OpAbandon {
		return nil, nil // the way back must stay open
	}
	routes, err := pl.brokenRoutes(ctx, p, m)
	if err != nil {
		return nil, err
	}
	for _, use := range routes {
		problems = append(problems, fmt.Errorf("%s in namespace %s %s\nMove that route to another class or Gateway, or remove %[1]s, first", use.User.Name, use.User.Namespace, use.How))
	}
	if !c.Op.Removes() || len(c.Record.Bindings) == 0 {
		return problems, nil
	}
	namespace := c.Key.Namespace
	if listed[namespace] == nil {
		listed[namespace], err = pl.Store.Records.List(ctx, namespace)
	}
	if err != nil {
		return nil, err
	}
	bindings, err := installed.Set{Summaries: listed[namespace]}.StrandedBindings(ctx, pl.Store, c.Record)
	for _, use := range bindings {
		problems = append(problems, fmt.Errorf("%s %s\nRecover or forget %[1]s first", use.User.From(namespace), use.How))
	}
	return problems, err
}

// brokenRoutes returns the uses of the classes and Gateways that a member deletes, by routes that the plan leaves with them.
func (pl Planner) brokenRoutes(ctx context.Context, p *Plan, m *Member) ([]installed.Use, error) {
	deleted := sets.New[object.ID]()
	for _, shown := range m.Objects {
		if shown.Action == ssa.Delete && installed.ServesRoutes(shown.ObjectID) {
			deleted.Insert(shown.ObjectID)
		}
	}
	if len(deleted) == 0 {
		return nil, nil
	}
	uses, err := installed.RouteUses(ctx, pl.Store.Cluster)
	return slices.DeleteFunc(uses, func(use installed.Use) bool { return !deleted.Has(use.Through) || p.Ends(use) }), err
}
