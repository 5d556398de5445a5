package secret

import (
	"context"
	"maps"
)

// Stored returns a copy of the values that the cluster has, by name.
func (g *Generated) Stored(ctx context.Context) (map[string]string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.load(ctx); err != nil {
		return nil, err
	}
	if g.actual != nil {
		return maps.Clone(g.actual.Values), nil
	}
	return maps.Clone(g.stored.Values), nil
}

// Assume has a plan go on as if values were stored, until [Generated.Unstage].
func (g *Generated) Assume(ctx context.Context, values map[string]string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.load(ctx); err != nil {
		return err
	}
	if g.actual == nil {
		g.actual = g.stored
	}
	assumed := *g.actual
	assumed.Values = maps.Clone(assumed.Values)
	for name, value := range values {
		assumed.Values[name] = value
		g.learn(name, value)
	}
	g.stored = &assumed
	clear(g.values)
	return nil
}

// Replace stores the values that the plan has assumed. What a chart drew in the plan already builds on them, and so stays.
func (g *Generated) Replace(ctx context.Context, values map[string]string) error {
	g.Unstage()
	values = maps.Clone(values)
	g.mu.Lock()
	if _, drew := g.unsaved[ChartMemory]; drew {
		delete(values, ChartMemory)
	}
	g.mu.Unlock()
	return g.Save(ctx, values)
}
