package plan

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/crds"
	"kpkg.dev/kpkg/installer/object"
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
	if how != "" {
		rec.found.refuse(fmt.Errorf("the change to %s would strand stored objects: %s\nMigrate or delete those objects first, or stay with the installed version", object.IDOf(live), how))
	}
	return err
}
