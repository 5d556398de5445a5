package txn

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// dataIDAnnotation holds a copy of [state.Record.DataID] on the claims whose data was replaced, where it outlasts the record.
const dataIDAnnotation = "kpkg.dev/data-id"

// listClaims returns the instance's claims, or none if the user may not list them.
func (f *Forward) listClaims(ctx context.Context) ([]*object.Object, error) {
	c := f.change
	claims, err := f.env.Cluster.List(ctx, cluster.Query{Resource: object.Claims, Namespace: c.Namespace, Labels: c.Selector()})
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return slices.DeleteFunc(claims, func(claim *object.Object) bool { return !c.Owns(claim) }), err
}

// copyDataID notes on the claims that this change has replaced their data, if it has.
func (f *Forward) copyDataID(ctx context.Context) error {
	c, record := f.change, f.journal.Record()
	if c.Latest == nil || record.DataID != record.Pending.Transaction {
		return nil
	}
	claims, err := f.listClaims(ctx)
	if err != nil {
		return err
	}
	return parallel.Each(ctx, claims, func(_ int, claim *object.Object) error {
		return f.backend.Annotate(ctx, c.TargetOf(object.Claims, c.Namespace, claim.GetName()), dataIDAnnotation, record.DataID)
	})
}

// inheritDataID keeps the steps of dependents done when an install takes over a running provider.
// Its data is still that which they last worked on, unless its claims say that it was replaced.
func (f *Forward) inheritDataID(ctx context.Context) error {
	pending := f.journal.Pending()
	tookOver := pending.Recovers || len(pending.Adopted) > 0
	if !tookOver || f.change.Latest != nil || !f.change.Binds() {
		return nil
	}
	id, found, err := f.formerDataID(ctx)
	if err != nil || !found {
		return err
	}
	return f.journal.Update(ctx, func(record *state.Record) { record.DataID = id })
}

func (f *Forward) formerDataID(ctx context.Context) (id string, found bool, err error) {
	claims, err := f.listClaims(ctx)
	if err != nil {
		return "", false, err
	}
	for _, claim := range claims {
		if id := object.Annotation(claim, dataIDAnnotation); id != "" {
			return id, true, nil
		}
	}
	seen, err := f.env.Store.DependentsData(ctx, f.change.Record)
	if err != nil || len(seen) == 0 {
		return "", false, err
	}
	return seen[slices.MinFunc(slices.Collect(maps.Keys(seen)), state.Key.Compare)].ID, true, nil
}
