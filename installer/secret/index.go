package secret

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
)

const (
	// minRun is the shortest part of a credential that is masked. It is also the size of a gram.
	minRun = 8
	// minBulkRun is the same for bulk, such as the body of a key. Only one gram in 25 of that needs indexing.
	minBulkRun = 32
	// maxCandidates bounds the work for a gram that many credentials share. A run that goes beyond what they share is found by a later gram.
	maxCandidates = 16
)

// span is a range of bytes in a text.
type span struct{ from, to int }

// index finds the [forms] of secrets in text, in a time that hardly depends on their number. It is immutable.
type index struct {
	verbatim, derived, alone stringSet
	credentials              []credential
	// grams is sorted by key.
	grams  []gram
	filter filter
}

// gram is a place in a credential, under the minRun bytes that begin there, in lower case.
type gram struct {
	key                uint64
	credential, offset int32
}

// with returns an index that has more forms.
func (x *index) with(more *forms) *index {
	next := &index{
		verbatim: x.verbatim.with(more.verbatim), derived: x.derived.with(more.derived), alone: x.alone.with(more.alone),
		credentials: slices.Concat(x.credentials, more.credentials),
	}
	count := 0
	for _, c := range more.credentials {
		count += (len(c.text)-minRun)/c.stride() + 1
	}
	grams := make([]gram, 0, count)
	for i, c := range more.credentials {
		for at := 0; at+minRun <= len(c.text); at += c.stride() {
			grams = append(grams, gram{gramKey(c.text[at:]), int32(len(x.credentials) + i), int32(at)})
		}
	}
	// The order among equal keys depends on no order of learning, so that two runs mask alike.
	next.grams = sortedMerge(x.grams, grams, func(a, b gram) int {
		if a.key != b.key {
			return cmp.Compare(a.key, b.key)
		}
		return cmp.Or(strings.Compare(next.credentials[a.credential].text, next.credentials[b.credential].text), cmp.Compare(a.offset, b.offset))
	})
	next.filter = newFilter(len(next.grams))
	for _, g := range next.grams {
		next.filter.add(g.key)
	}
	return next
}

// stride is the greatest distance between grams at which each run that is long enough has one.
func (c credential) stride() int { return c.minRun - minRun + 1 }

func gramKey(text string) (key uint64) {
	for i := range minRun {
		key = key<<8 | uint64(fold(text[i]))
	}
	return key
}

// findAll returns the spans of text that are a form of a secret, or a part of a credential. They may overlap.
func (x *index) findAll(text string) []span {
	// A word that was only found in a secret doesn't count within another word.
	derived := slices.DeleteFunc(x.derived.find(text), func(s span) bool {
		return isWord(text[s.from:s.to]) && (splitsWord(text, s.from) || splitsWord(text, s.to))
	})
	return append(append(x.verbatim.find(text), derived...), x.findRuns(text)...)
}

// findRuns returns the runs that text shares with a credential, in any case, and that give some of it away.
func (x *index) findRuns(text string) (spans []span) {
	if len(text) < minRun || len(x.grams) == 0 {
		return nil
	}
	var key uint64
	covered := 0
	for end := 1; end <= len(text); end++ {
		key = key<<8 | uint64(fold(text[end-1]))
		if end < minRun || end <= covered || !x.filter.mayHave(key) {
			continue
		}
		first, _ := slices.BinarySearchFunc(x.grams, key, func(g gram, key uint64) int { return cmp.Compare(g.key, key) })
		for _, g := range x.grams[first:min(first+maxCandidates, len(x.grams))] {
			if g.key != key {
				break
			}
			c := x.credentials[g.credential]
			inText, inSecret := sharedRun(text, end-minRun, c.text, int(g.offset))
			if c.isGivenAway(inSecret, text, inText) {
				spans, covered = append(spans, inText), max(covered, inText.to)
			}
		}
	}
	return spans
}

// sharedRun returns the longest run around an offset of a that b has around its offset, in any case.
func sharedRun(a string, i int, b string, j int) (inA, inB span) {
	before, after := 0, 0
	for before < min(i, j) && fold(a[i-before-1]) == fold(b[j-before-1]) {
		before++
	}
	for after < min(len(a)-i, len(b)-j) && fold(a[i+after]) == fold(b[j+after]) {
		after++
	}
	return span{i - before, i + after}, span{j - before, j + after}
}

// stringSet is an immutable set that finds its members in text. It shares their bytes with the secrets, which a trie would not.
type stringSet struct {
	sorted []string
	// starts has the first minSecretText bytes of each.
	starts filter
}

func (s stringSet) with(more []string) stringSet {
	if len(more) == 0 {
		return s
	}
	sorted := slices.Compact(sortedMerge(s.sorted, more, strings.Compare))
	starts := newFilter(len(sorted))
	for _, member := range sorted {
		if len(member) >= minSecretText {
			starts.add(startKey(member))
		}
	}
	return stringSet{sorted, starts}
}

func startKey(text string) uint64 {
	return uint64(text[3]) | uint64(text[2])<<8 | uint64(text[1])<<16 | uint64(text[0])<<24
}

func (s stringSet) has(text string) bool {
	_, found := slices.BinarySearch(s.sorted, text)
	return found && text != ""
}

// find returns the longest member, of minSecretText bytes or more, at each offset of text.
func (s stringSet) find(text string) (spans []span) {
	if len(s.sorted) == 0 {
		return nil
	}
	for at := 0; at+minSecretText <= len(text); at++ {
		if !s.starts.mayHave(startKey(text[at:])) {
			continue
		}
		if length := s.longestPrefix(text[at:]); length > 0 {
			spans = append(spans, span{at, at + length})
		}
	}
	return spans
}

func (s stringSet) longestPrefix(text string) int {
	for len(text) >= minSecretText {
		i, found := slices.BinarySearch(s.sorted, text)
		if found {
			return len(text)
		}
		if i == 0 {
			break
		}
		// Any member that begins the text also begins the one that sorts just before it.
		before, shared := s.sorted[i-1], 0
		if len(before) >= minSecretText && strings.HasPrefix(text, before) {
			return len(before)
		}
		for shared < len(before) && before[shared] == text[shared] {
			shared++
		}
		text = text[:shared]
	}
	return 0
}

// sortedMerge sorts more, and returns it merged with what is sorted already. That stays as it is.
func sortedMerge[T any](sorted, more []T, compare func(a, b T) int) []T {
	slices.SortFunc(more, compare)
	if len(sorted) == 0 {
		return more
	}
	merged := make([]T, 0, len(sorted)+len(more))
	for _, item := range more {
		at, _ := slices.BinarySearchFunc(sorted, item, compare)
		merged, sorted = append(append(merged, sorted[:at]...), item), sorted[at:]
	}
	return append(merged, sorted...)
}

// filter is a Bloom filter with one hash. It spares most offsets of a text the binary search.
type filter struct {
	words []uint64
	shift int
}

func newFilter(keys int) filter {
	size := max(bits.Len(uint(keys))+5, 12) // at least 32 bits for each key
	return filter{make([]uint64, 1<<(size-6)), 64 - size}
}

// bit is Fibonacci hashing.
func (f filter) bit(key uint64) uint64 { return key * 0x9e3779b97f4a7c15 >> f.shift }

func (f filter) add(key uint64) { f.words[f.bit(key)/64] |= 1 << (f.bit(key) % 64) }

func (f filter) mayHave(key uint64) bool { return f.words[f.bit(key)/64]&(1<<(f.bit(key)%64)) != 0 }
