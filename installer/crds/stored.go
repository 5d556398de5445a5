// Package crds keeps the objects of a CustomResourceDefinition whole and within reach, when it changes or is left behind.
package crds

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
)

// Strands says how a CRD's change would strand stored objects. It is empty if it wouldn't.
func Strands(ctx context.Context, reader cluster.Reader, live, desired *object.Object) (string, error) {
	spec, served := object.Field[object.CRDSpec](desired, "spec"), false
	var versions []string
	for _, version := range spec.Versions {
		versions, served = append(versions, version.Name), served || version.Served
	}
	for _, stored := range object.Field[[]string](live, "status", "storedVersions") {
		if !slices.Contains(versions, stored) {
			return "it drops the version " + stored + ", which status.storedVersions still lists", nil
		}
	}
	for _, version := range spec.Versions {
		if !version.Served && served {
			continue
		}
		wanted, _ := object.SchemaOf(desired, version.Name)
		readAt := version.Name
		if version.Storage && rewritesAsIs(live, desired) {
			readAt = "" // the objects are about to be stored under this schema, with the fields that they have now
		} else if served && keepsSchema(live, version.Name, wanted) {
			continue
		}
		objects, err := cluster.CustomObjects(ctx, reader, live, readAt)
		if err != nil {
			return "", err
		}
		for _, obj := range objects {
			if !served {
				return "it serves no version", nil
			}
			fields := maps.Clone(obj.Object)
			delete(fields, "apiVersion")
			delete(fields, "kind")
			delete(fields, "metadata")
			schema := wanted
			schema.Required = slices.DeleteFunc(slices.Clone(schema.Required), func(name string) bool { return obj.Object[name] != nil })
			if how := schema.Misfit(fields, ""); how != "" {
				return fmt.Sprintf("%s in namespace %q %s", object.IDOf(obj), obj.GetNamespace(), how), nil
			}
		}
	}
	return "", nil
}

// rewritesAsIs reports whether a migration is due, with no webhook to convert the objects.
func rewritesAsIs(live, desired *object.Object) bool {
	return PlanMigration(live, desired) != nil && object.Field[string](desired, "spec", "conversion", "strategy") != "Webhook"
}

// keepsSchema reports whether a version's structure stays as it is. Its objects then need no look, which may take a webhook that is down.
func keepsSchema(live *object.Object, name string, schema object.CRDSchema) bool {
	current, found := object.SchemaOf(live, name)
	return found && reflect.DeepEqual(current, schema)
}
