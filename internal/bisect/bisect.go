// Package bisect finds the items that make an attempt on many fail.
package bisect

import "slices"

// Search is a set of items that fails as a whole.
type Search[T comparable] struct {
	Items []T
	// Try attempts some of the items, which it is given in their order.
	Try func([]T) error
	// Needs reports whether one item may work only together with another.
	Needs func(a, b T) bool
	// Fatal recognises an error that is no item's fault. It ends the search.
	Fatal func(error) bool
}

// Culprits returns the errors of the items that can't join the rest. A few among n take O(log n) attempts each.
func (s Search[T]) Culprits() (map[T]error, error) {
	found := &progress[T]{Search: s, accepted: map[T]bool{}, rejected: map[T]error{}}
	found.halve(s.Items)
	// An item may have been tried before one that it needs, and two may work only together.
	for before := -1; before != len(found.rejected); {
		before = len(found.rejected)
		for _, related := range found.clusters() {
			found.retry(related)
		}
	}
	return found.rejected, found.fatal
}

type progress[T comparable] struct {
	Search[T]
	accepted map[T]bool
	rejected map[T]error
	fatal    error
}

// add accepts more items, unless they fail together with those that are accepted.
func (p *progress[T]) add(more []T) error {
	if p.fatal != nil {
		return p.fatal
	}
	err := p.Try(slices.DeleteFunc(slices.Clone(p.Items), func(item T) bool { return !p.accepted[item] && !slices.Contains(more, item) }))
	if err != nil {
		if p.Fatal(err) {
			p.fatal = err
		}
		return err
	}
	for _, item := range more {
		p.accepted[item] = true
		delete(p.rejected, item)
	}
	return nil
}

func (p *progress[T]) halve(items []T) {
	for half := range slices.Chunk(items, max(1, (len(items)+1)/2)) {
		switch err := p.add(half); {
		case err == nil || p.fatal != nil:
		case len(half) == 1:
			p.rejected[half[0]] = err
		default:
			p.halve(half)
		}
	}
}

// clusters divides the rejected items into those that are linked by their needs.
func (p *progress[T]) clusters() (clusters [][]T) {
	rest := slices.DeleteFunc(slices.Clone(p.Items), func(item T) bool { return p.rejected[item] == nil })
	for len(rest) > 0 {
		cluster := []T{rest[0]}
		rest = rest[1:]
		for i := 0; i < len(cluster); i++ {
			rest = slices.DeleteFunc(rest, func(item T) bool {
				linked := p.Needs(item, cluster[i]) || p.Needs(cluster[i], item)
				if linked {
					cluster = append(cluster, item)
				}
				return linked
			})
		}
		clusters = append(clusters, cluster)
	}
	return clusters
}

// retry tries related items together. If just one of them needs no other, it gets their error: alone, it may only have missed them.
func (p *progress[T]) retry(related []T) {
	err := p.add(related)
	roots := slices.DeleteFunc(slices.Clone(related), func(item T) bool {
		return slices.ContainsFunc(related, func(other T) bool { return other != item && p.Needs(item, other) })
	})
	if err != nil && len(roots) == 1 {
		p.rejected[roots[0]] = err
	}
}
