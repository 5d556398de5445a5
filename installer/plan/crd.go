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
		objects, err := rec.customObjects(ctx, live, version.Name)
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
			if how := misfit(schema, fields, ""); how != "" {
				return strands(fmt.Sprintf("%s in namespace %q %s", object.IDOf(obj), obj.GetNamespace(), how))
			}
		}
	}
	return nil
}

// customObjects lists a live CRD's objects at a version, or at any if that is empty.
func (rec *recorder) customObjects(ctx context.Context, crd *object.Object, version string) ([]*object.Object, error) {
	spec := object.Field[object.CRDSpec](crd, "spec")
	for _, served := range spec.Versions {
		matches := version == "" || served.Name == version
		if served.Served && matches {
			return rec.live.List(ctx, cluster.Query{Resource: object.Resource{Group: spec.Group, Version: served.Name, Kind: spec.Names.Kind, Plural: spec.Names.Plural}})
		}
	}
	return nil, nil
}

// misfit says how a value would be cut or made invalid by a schema's structure. It is empty if it fits.
func misfit(schema object.CRDSchema, value any, path string) string {
	var types []string
	switch value := value.(type) {
	case map[string]any:
		if schema.Type == "object" {
			return misfitFields(schema, value, path)
		}
	case []any:
		types = []string{"array"}
		for i, element := range value {
			if schema.Items == nil {
				break
			}
			if how := misfit(*schema.Items, element, fmt.Sprintf("%s[%d]", path, i)); how != "" {
				return how
			}
		}
	case string:
		types = []string{"string"}
	case bool:
		types = []string{"boolean"}
	case int64:
		types = []string{"integer", "number"}
	case float64:
		types = []string{"number"}
	default:
		return ""
	}
	if schema.Type == "" || slices.Contains(types, schema.Type) {
		return ""
	}
	return fmt.Sprintf("has %s, which would have to be of type %s", path, schema.Type)
}

func misfitFields(schema object.CRDSchema, fields map[string]any, path string) string {
	for _, name := range schema.Required {
		if _, ok := fields[name]; !ok && schema.Properties[name].Default == nil {
			return fmt.Sprintf("lacks %s.%s, which would be required", path, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		property, known := schema.Properties[name]
		if !known && !schema.PreserveUnknown && schema.AdditionalProperties == nil {
			return fmt.Sprintf("has %s.%s, which would be dropped", path, name)
		}
		if how := misfit(property, fields[name], path+"."+name); how != "" {
			return how
		}
	}
	return ""
}
