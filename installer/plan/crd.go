package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// checkCRD makes it a problem of the plan if a CRD's change would strand stored objects. It passes over any other kind.
func (rec *recorder) checkCRD(ctx context.Context, live, desired *object.Object) error {
	if !object.Is(live, object.KindCRD) {
		return nil
	}
	strands := func(how string) error {
		rec.found.refuse(fmt.Errorf("the change to %s would strand stored objects: %s\nMigrate or delete those objects first, or stay with the installed version", object.IDOf(live), how))
		return nil
	}
	spec, served := object.Field[object.CRDSpec](desired, "spec"), false
	var versions []string
	for _, version := range spec.Versions {
		versions, served = append(versions, version.Name), served || version.Served
	}
	for _, stored := range object.Field[[]string](live, "status", "storedVersions") {
		if !slices.Contains(versions, stored) {
			return strands("it drops the version " + stored + ", which status.storedVersions still lists")
		}
	}
	for _, version := range spec.Versions {
		if !version.Served && served {
			continue
		}
		objects, err := cluster.CustomObjects(ctx, rec.live, live, version.Name)
		if apierrors.IsForbidden(err) {
			rec.found.need(object.Permission{Verb: "list", Group: spec.Group, Resource: spec.Names.Plural})
			return nil
		}
		if err != nil {
			return err
		}
		for _, obj := range objects {
			if !served {
				return strands("it serves no version")
			}
			fields := maps.Clone(obj.Object)
			delete(fields, "apiVersion")
			delete(fields, "kind")
			delete(fields, "metadata")
			schema := version.Schema.OpenAPIV3Schema
			schema.Required = slices.DeleteFunc(slices.Clone(schema.Required), func(name string) bool { return obj.Object[name] != nil })
			if how := schema.Misfit(fields, ""); how != "" {
				return strands(fmt.Sprintf("%s in namespace %q %s", object.IDOf(obj), obj.GetNamespace(), how))
			}
		}
	}
	return nil
}
