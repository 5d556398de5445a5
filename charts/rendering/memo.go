package rendering

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// Memo is an [Engine] that doesn't render again what is sure to come out the same, as a run's chart does after its plan's.
//
// A rendering depends only on its request, on the draws that it uses, and on the answers to its lookups.
// So an earlier one stands in if the request is the same, has each of those draws, and its lookups find the same again.
type Memo struct {
	Engine

	mu sync.Mutex
	// byRelease holds the renderings of each release's latest request.
	byRelease map[Release][]remembered
}

// NewMemo returns a memo that has engine make the renderings which it lacks.
func NewMemo(engine Engine) *Memo {
	return &Memo{Engine: engine, byRelease: map[Release][]remembered{}}
}

// remembered is a rendering, with all that it depended on.
type remembered struct {
	request [sha256.Size]byte
	// lookups is in the order in which the templates asked.
	lookups []answered
	result  Result
}

type answered struct {
	question Lookup
	found    json.RawMessage
}

// Render implements [Engine]. It calls lookup for an earlier rendering too, just as that rendering did.
func (m *Memo) Render(ctx context.Context, request Request, lookup func(Lookup) (json.RawMessage, error)) (Result, error) {
	fresh := remembered{request: digestWithoutDraws(request)}
	answers := map[Lookup]json.RawMessage{}
	askOnce := func(question Lookup) (found json.RawMessage, err error) {
		found, asked := answers[question]
		if !asked {
			found, err = lookup(question)
			answers[question] = found
		}
		return found, err
	}
	for _, earlier := range m.candidates(request, fresh.request) {
		same, err := earlier.findsTheSame(askOnce)
		if err != nil {
			return Result{}, err
		}
		if same {
			return earlier.resultWith(request.Draws), nil
		}
	}

	result, err := m.Engine.Render(ctx, request, func(question Lookup) (json.RawMessage, error) {
		found, err := askOnce(question)
		fresh.lookups = append(fresh.lookups, answered{question, found})
		return found, err
	})
	if err == nil {
		fresh.result = result.clone()
		m.add(request.Release, fresh)
	}
	return result, err
}

// candidates returns the renderings that differ from what a request would give only if a lookup does.
func (m *Memo) candidates(request Request, digest [sha256.Size]byte) []remembered {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.byRelease[request.Release]), func(earlier remembered) bool {
		return earlier.request != digest || !request.Draws.include(earlier.result.Draws)
	})
}

func (m *Memo) add(release Release, fresh remembered) {
	m.mu.Lock()
	defer m.mu.Unlock()
	current := slices.DeleteFunc(m.byRelease[release], func(earlier remembered) bool { return earlier.request != fresh.request })
	m.byRelease[release] = append(current, fresh)
}

// findsTheSame stops at the first difference, as the templates might not go on to ask the rest.
func (r remembered) findsTheSame(lookup func(Lookup) (json.RawMessage, error)) (bool, error) {
	for _, earlier := range r.lookups {
		found, err := lookup(earlier.question)
		if err != nil || !bytes.Equal(found, earlier.found) {
			return false, err
		}
	}
	return true, nil
}

// resultWith returns the draws as they were given, as an engine does: they may have got a [Draw.Key] since.
func (r remembered) resultWith(given Draws) Result {
	result := r.result.clone()
	for slot := range result.Draws {
		result.Draws[slot] = given[slot]
	}
	return result
}

// include reports whether each of the used draws is among d, with the same value.
func (d Draws) include(used Draws) bool {
	for slot, draw := range used {
		if !bytes.Equal(d[slot].Value, draw.Value) {
			return false
		}
	}
	return true
}

func digestWithoutDraws(request Request) [sha256.Size]byte {
	sum := sha256.New()
	fmt.Fprintf(sum, "%#v %#v %q", request.Release, request.Capabilities, request.Values)
	for _, name := range slices.Sorted(maps.Keys(request.Files)) {
		fmt.Fprintf(sum, "%q %d ", name, len(request.Files[name]))
		sum.Write(request.Files[name])
	}
	return [sha256.Size]byte(sum.Sum(nil))
}

// clone shares only the objects' bytes, which nothing changes in place.
func (r Result) clone() Result {
	r.CRDs, r.Objects, r.Hooks = slices.Clone(r.CRDs), slices.Clone(r.Objects), slices.Clone(r.Hooks)
	r.Draws, r.Slots, r.Warnings = maps.Clone(r.Draws), slices.Clone(r.Slots), slices.Clone(r.Warnings)
	return r
}
