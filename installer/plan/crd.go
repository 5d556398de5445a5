package plan

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/installer/crds"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/collect"
)

// checkCRD makes it a problem of the plan if a CRD's change would strand stored objects. It passes over any other kind.
func (rec *recorder) checkCRD(ctx context.Context, live, desired *object.Object) error {
	if !object.Is(live, object.KindCRD) {
		return nil
	}
	how, err := crds.Strands(ctx, rec.live, live, desired)
	if apierrors.IsForbidden(err) {
		spec := object.Field[object.CRDSpec](desired, "spec")
		rec.found.need(object.Permission{Verb: "list", Group: spec.Group, Resource: spec.Names.Plural})
		return nil
	}
	// The change may be what mends the webhook.
	if err != nil && strings.Contains(err.Error(), "conversion webhook for") {
		rec.Warn("the stored objects of " + object.IDOf(live).String() + " can't be checked against its new schema, as its conversion webhook doesn't answer")
		return nil
	}
	if how != "" {
		rec.found.refuse(fmt.Errorf("the change to %s would strand stored objects: %s\nMigrate or delete those objects first, or stay with the installed version", object.IDOf(live), how))
	}
	return err
}

// planMigration notes the migration that a write needs, if any, and returns the object that is sent first.
func (rec *recorder) planMigration(w ssa.Write) *object.Object {
	migration := crds.PlanMigration(w.Live, w.Desired)
	if migration == nil {
		return w.Desired
	}
	rec.found.need(migration.Permissions()...)
	rec.Warn("a migration of stored objects is a point of no return, after which a failure is not undone")
	rec.found.locked(func() {
		rec.timeline.work, rec.found.hasWork = collect.Union(rec.timeline.work, []string{migration.String()}), true
	})
	return migration.Interim
}

// dryRun has the server try a write. Outside a preview, a new CRD goes without its descriptions, which take the server most of its time.
// Leaving the CRD untried would not do: if it were refused in the run, the CRDs beside it would stay, as data.
func (rec *recorder) dryRun(ctx context.Context, w ssa.Write) (*object.Object, error) {
	if w.Live != nil || rec.options.Preview || !object.Is(w.Desired, object.KindCRD) {
		return rec.applier.Preview(ctx, rec.server, w)
	}
	brief := w
	brief.Desired = crds.WithoutDescriptions(w.Desired)
	result, err := rec.applier.Preview(ctx, rec.server, brief)
	if _, refused := errors.AsType[*apierrors.StatusError](err); refused {
		return rec.applier.Preview(ctx, rec.server, w) // an admission policy may want descriptions
	}
	if err != nil {
		return nil, err
	}
	// The plan's later reads are to see the schemas whole.
	versions, _, _ := unstructured.NestedFieldNoCopy(w.Desired.Object, "spec", "versions")
	if spec, isMap := result.Object["spec"].(map[string]any); isMap {
		spec["versions"] = versions
	}
	return result, nil
}
