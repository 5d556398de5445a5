package resolver

import "math/bits"

// set is a set of the values of one variable. Sets are not changed once shared.
type set []uint64

func setOf(size int, has func(int) bool) set {
	s := make(set, (size+63)/64)
	for i := range size {
		if has(i) {
			s[i/64] |= 1 << (i % 64)
		}
	}
	return s
}

func (s set) has(i int) bool { return s[i/64]&(1<<(i%64)) != 0 }

func (s set) meets(t set) bool {
	for i, word := range s {
		if word&t[i] != 0 {
			return true
		}
	}
	return false
}

func (s set) within(t set) bool {
	for i, word := range s {
		if word&^t[i] != 0 {
			return false
		}
	}
	return true
}

func (s set) combine(t set, op func(a, b uint64) uint64) set {
	out := make(set, len(s))
	for i, word := range s {
		out[i] = op(word, t[i])
	}
	return out
}

func (s set) and(t set) set   { return s.combine(t, func(a, b uint64) uint64 { return a & b }) }
func (s set) or(t set) set    { return s.combine(t, func(a, b uint64) uint64 { return a | b }) }
func (s set) minus(t set) set { return s.combine(t, func(a, b uint64) uint64 { return a &^ b }) }

func (s set) count() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// first returns the lowest member, or -1.
func (s set) first() int {
	for i, word := range s {
		if word != 0 {
			return i*64 + bits.TrailingZeros64(word)
		}
	}
	return -1
}

func (s set) empty() bool { return s.first() < 0 }
