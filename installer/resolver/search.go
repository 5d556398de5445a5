package resolver

import "slices"

// literal says that a variable takes one of some values.
type literal struct {
	v      *variable
	values set
}

func (l literal) holds() bool    { return l.v.domain.within(l.values) }
func (l literal) possible() bool { return l.v.domain.meets(l.values) }

// clause says that at least one of its literals holds. It either states a rule
// or was learned from other clauses.
type clause struct {
	literals []literal // at most one for a variable
	rule     *rule
	causes   []*clause
}

func (c *clause) allow(l literal) {
	if i := slices.IndexFunc(c.literals, func(old literal) bool { return old.v == l.v }); i >= 0 {
		c.literals[i].values = c.literals[i].values.or(l.values)
	} else if !l.values.empty() {
		c.literals = append(c.literals, l)
	}
}

// step is one narrowing of a variable's domain.
type step struct {
	v        *variable
	before   set
	previous int     // the variable's step before this one, or -1
	level    int     // the number of decisions in force
	reason   *clause // nil for a decision
}

// search is conflict-driven clause learning over variables with many values.
// It knows nothing of packages, and takes new clauses at any time.
type search struct {
	trail  []step
	level  int
	queue  []*clause
	added  [][]*clause // by the level at which they were last examined afresh
	budget int
}

func (s *search) add(c *clause) {
	for _, l := range c.literals {
		l.v.clauses = append(l.v.clauses, c)
	}
	s.examine(c)
}

func (s *search) examine(clauses ...*clause) {
	for len(s.added) <= s.level {
		s.added = append(s.added, nil)
	}
	s.added[s.level] = append(s.added[s.level], clauses...)
	s.queue = append(s.queue, clauses...)
}

func (s *search) narrow(l literal, reason *clause) {
	s.trail = append(s.trail, step{l.v, l.v.domain, l.v.last, s.level, reason})
	l.v.domain, l.v.last = l.v.domain.and(l.values), len(s.trail)-1
	s.queue = append(s.queue, l.v.clauses...)
	s.budget -= len(l.v.clauses)
}

func (s *search) decide(l literal) {
	s.level++
	s.narrow(l, nil)
}

// propagate draws every conclusion, and returns a clause that can't hold, if any.
func (s *search) propagate() *clause {
	defer func() { s.queue = s.queue[:0] }()
next:
	for i := 0; i < len(s.queue); i++ {
		c, open := s.queue[i], -1
		for j, l := range c.literals {
			s.budget--
			if l.possible() {
				if open >= 0 || l.holds() {
					continue next
				}
				open = j
			}
		}
		if open < 0 {
			return c
		}
		s.narrow(c.literals[open], c)
	}
	return nil
}

// refuter returns the step that made an impossible literal so.
func (s *search) refuter(l literal) int {
	i := l.v.last
	for !s.trail[i].before.meets(l.values) {
		i = s.trail[i].previous
	}
	return i
}

// learn resolves a broken clause against its reasons until it says something
// new about an earlier level, and goes back there. If nothing is left of the
// clause there is no solution, and learn returns the proof.
func (s *search) learn(broken *clause) (proof *clause) {
	c := &clause{literals: slices.Clone(broken.literals), causes: []*clause{broken}}
	for len(c.literals) > 0 {
		latest, at, second := -1, 0, -1
		for i, l := range c.literals {
			s.budget -= 4
			if n := s.refuter(l); n > latest {
				latest, at, second = n, i, latest
			} else {
				second = max(second, n)
			}
		}
		last, back := s.trail[latest], 0
		if second >= 0 {
			back = s.trail[second].level
		}
		if back < last.level {
			s.backjump(back)
			s.add(c)
			return nil
		}
		pivot := c.literals[at]
		c.literals = slices.Delete(c.literals, at, at+1)
		for _, l := range last.reason.literals {
			if l.v == pivot.v {
				l.values = l.values.and(pivot.values)
			}
			c.allow(l)
		}
		c.causes = append(c.causes, last.reason)
	}
	return c
}

func (s *search) backjump(level int) {
	for n := len(s.trail) - 1; n >= 0 && s.trail[n].level > level; n-- {
		undone := s.trail[n]
		undone.v.domain, undone.v.last = undone.before, undone.previous
		s.trail = s.trail[:n]
	}
	s.level = level
	// A clause that came later may have had something to say at this level.
	if len(s.added) > level+1 {
		late := slices.Concat(s.added[level+1:]...)
		s.added = s.added[:level+1]
		s.examine(late...)
	}
}

// grounds returns a clause whose causes are all that ruled out a literal, and
// the variables whose decisions had a part in it. It doesn't ask how the given
// variable came by its value.
func (s *search) grounds(l literal, given *variable) (proof *clause, decided []*variable) {
	proof = &clause{}
	seen := map[int]bool{}
	var visit func(literal)
	visit = func(l literal) {
		for i := s.refuter(l); i >= 0; i = s.trail[i].previous {
			step := s.trail[i]
			if seen[i] || !step.before.meets(l.values) {
				continue
			}
			seen[i] = true
			if step.reason == nil {
				decided = append(decided, step.v)
				continue
			}
			proof.causes = append(proof.causes, step.reason)
			for _, other := range step.reason.literals {
				if other.v != step.v && other.v != given {
					visit(other)
				}
			}
		}
	}
	visit(l)
	return proof, decided
}
