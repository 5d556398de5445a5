package secret

import (
	"context"

	"kpkg.dev/kpkg/charts/rendering"
)

// ChartMemory is the name under which what a chart has drawn is kept among the generated secrets. No program can ask for it.
const ChartMemory = "_chart"

// learn tells the redactor a stored value or, for a chart's memory, the secrets in it.
func (g *Generated) learn(name, value string) {
	if name != ChartMemory {
		g.redactor.Add(value)
		return
	}
	memory, _ := rendering.ParseMemory(value) // a bad one is reported when the chart is rendered
	g.redactor.Add(memory.Secrets()...)
}

// Memory returns what the instance's chart has drawn so far.
func (g *Generated) Memory(ctx context.Context) (rendering.Memory, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.load(ctx); err != nil {
		return rendering.Memory{}, err
	}
	text, unsaved := g.unsaved[ChartMemory]
	if !unsaved {
		text = g.stored.Values[ChartMemory]
	}
	return rendering.ParseMemory(text)
}

// Remember replaces the result of [Generated.Memory], and reports whether that has yet to be stored.
func (g *Generated) Remember(memory rendering.Memory) (unsaved bool, err error) {
	text, err := memory.Encode()
	if err != nil {
		return false, err
	}
	g.redactor.Add(memory.Secrets()...)
	g.mu.Lock()
	defer g.mu.Unlock()
	if text == g.stored.Values[ChartMemory] {
		delete(g.unsaved, ChartMemory)
		return false, nil
	}
	g.unsaved[ChartMemory] = text
	return true, nil
}
