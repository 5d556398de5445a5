package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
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
		for _, step := range slices.SortedStableFunc(slices.Values(record.Steps), func(a, b state.Step) int { return a.Revision - b.Revision }) {
			for _, data := range step.Data {
				if data.Provider == r.key.Name && record.Installed {
					seen[record.Key.Name] = data
				}
			}
		}
	}
	return seen, err
}

// dataIDAnnotation holds a copy of [state.Record.DataID] on the claims whose data was replaced, where it outlasts the record.
const dataIDAnnotation = "kpkg.dev/data-id"

// listClaims returns the instance's claims, or none if the user may not list them.
func (r *run) listClaims(ctx context.Context) ([]*object.Object, error) {
	claims, err := r.in.Cluster.List(ctx, cluster.Query{Resource: object.Claims, Namespace: r.namespace, Labels: r.selector()})
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return slices.DeleteFunc(claims, func(claim *object.Object) bool { return !r.owns(claim) }), err
}

// copyDataID follows a real run. If that has replaced the data, it notes so on the claims.
func (r *run) copyDataID(ctx context.Context) error {
	if r.latest == nil || r.ledger.DataID != r.ledger.Pending.Transaction {
		return nil
	}
	claims, err := r.listClaims(ctx)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, dataIDAnnotation, r.ledger.DataID)
	return parallel.Each(ctx, claims, func(_ int, claim *object.Object) error {
		_, err := r.in.Cluster.Patch(ctx, r.targetOf(object.Claims, r.namespace, claim.GetName()), types.MergePatchType, patch, cluster.WriteOptions{Manager: "kpkg"})
		return err
	})
}

// inheritDataID is for an install that takes over a running provider. Unless its claims say that
// the data was replaced, that is still the data which its dependents' steps last worked on.
func (r *run) inheritDataID(ctx context.Context) error {
	tookOver := r.ledger.Pending.Recovers || len(r.ledger.Pending.Adopted) > 0
	if !tookOver || r.latest != nil || !r.binds() {
		return nil
	}
	id, found, err := r.formerDataID(ctx)
	if err != nil || !found {
		return err
	}
	return r.world.journal(ctx, func(record *state.Record) { record.DataID = id })
}

func (r *run) formerDataID(ctx context.Context) (id string, found bool, err error) {
	claims, err := r.listClaims(ctx)
	if err != nil {
		return "", false, err
	}
	for _, claim := range claims {
		if id := annotation(claim, dataIDAnnotation); id != "" {
			return id, true, nil
		}
	}
	seen, err := r.dependentsData(ctx)
	if err != nil || len(seen) == 0 {
		return "", false, err
	}
	return seen[slices.Min(slices.Collect(maps.Keys(seen)))].ID, true, nil
}
