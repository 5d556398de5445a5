package secret

// HasNewDraws reports whether the instance's chart has drawn random values or a time that are not stored yet.
func (g *Generated) HasNewDraws() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, unsaved := g.unsaved[ChartMemory]
	return unsaved
}
