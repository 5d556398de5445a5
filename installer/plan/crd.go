package plan

import (
	"context"
	"fmt"
	"strings"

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
