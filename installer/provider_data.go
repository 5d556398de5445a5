package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"kpkg.dev/kpkg/state"
)

// dataRef names the provider's data as this pass leaves it. Its dependents may call it side by side.
func (r *run) dataRef() *state.DataRef {
	r.bindMu.Lock()
	defer r.bindMu.Unlock()
	return &state.DataRef{Provider: r.key.Name, ID: r.ledger.DataID}
}

// dataReplaced makes the steps that worked on the instance's data count as not done. It writes
// no dependent's record: each of their steps names the data that it saw, and is compared when it is next met.
func (s *session) dataReplaced(ctx context.Context) error {
	marks, err := s.dependentsData(ctx)
	if err != nil {
		return err
	}
	for _, dependent := range slices.Sorted(maps.Keys(marks)) {
		s.world.tell(newsWarning, fmt.Sprintf("the steps of %s, such as migrations, then count as not done: run them with `kpkg reinstall %[1]s -n %s`", dependent, s.namespace))
	}
	if s.ledger.DataID == s.ledger.Pending.Transaction {
		return nil
	}
	return s.world.journal(ctx, func(record *state.Record) {
		record.DataID = record.Pending.Transaction
		record.DropSteps(func(step state.Step) bool {
			_, binding := step.Scope.Dependent()
			open := step.Scope == s.scope && !step.Finished
			return binding && !open
		})
	})
}

// dependentsData maps each installed instance with a step that worked on this one's data to the data that its latest such step saw.
func (r *run) dependentsData(ctx context.Context) (map[string]state.DataRef, error) {
	if r.key.ClusterScoped() {
		return nil, nil
	}
	records, _, err := r.in.store.LoadAll(ctx, r.namespace)
	seen := map[string]state.DataRef{}
	for _, record := range records {
		for _, step := range record.Steps {
			for _, data := range step.Data {
				if data.Provider == r.key.Name && record.Installed {
					seen[record.Key.Name] = data
				}
			}
		}
	}
	return seen, err
}

// inheritDataID is for an install that takes over a running provider: its data is still that which its dependents' steps worked on.
func (r *run) inheritDataID(ctx context.Context) error {
	tookOver := r.ledger.Pending.Recovers || len(r.ledger.Pending.Adopted) > 0
	if !tookOver || r.latest != nil || !r.binds() {
		return nil
	}
	seen, err := r.dependentsData(ctx)
	if err != nil || len(seen) == 0 {
		return err
	}
	first := slices.Min(slices.Collect(maps.Keys(seen)))
	return r.world.journal(ctx, func(record *state.Record) { record.DataID = seen[first].ID })
}
