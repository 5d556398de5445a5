package crds

import (
	"encoding/json"
	"reflect"
	"slices"

	"kpkg.dev/kpkg/installer/object"
)

// ConversionService returns the Service of a CRD's conversion webhook. It is zero if there is none.
func ConversionService(crd *object.Object) object.ID {
	field := func(name string) string {
		return object.Field[string](crd, "spec", "conversion", "webhook", "clientConfig", "service", name)
	}
	if field("name") == "" {
		return object.ID{}
	}
	return object.Services.ID(field("namespace"), field("name"))
}

// Detach returns the merge patch that has a CRD do without its conversion webhook, and the versions that it then no longer serves.
// Those are the ones whose schema isn't that of all stored objects: unconverted, a write through one would drop fields.
func Detach(crd *object.Object) (patch []byte, unserved []string, err error) {
	versions := object.Field[[]map[string]any](crd.DeepCopy(), "spec", "versions")
	storedNames := object.Field[[]string](crd, "status", "storedVersions")
	stored := slices.DeleteFunc(slices.Clone(versions), func(version map[string]any) bool {
		name, _ := version["name"].(string)
		return version["storage"] != true && !slices.Contains(storedNames, name)
	})
	for _, version := range versions {
		differs := slices.ContainsFunc(stored, func(other map[string]any) bool { return !reflect.DeepEqual(version["schema"], other["schema"]) })
		if version["served"] == true && differs {
			name, _ := version["name"].(string)
			version["served"], unserved = false, append(unserved, name)
		}
	}
	spec := map[string]any{"conversion": map[string]any{"strategy": "None", "webhook": nil}}
	if len(unserved) > 0 {
		spec["versions"] = versions
	}
	patch, err = json.Marshal(map[string]any{"spec": spec})
	return patch, unserved, err
}

// IsDetached reports whether a live CRD is a manifest's, but for having lost its conversion webhook.
func IsDetached(item object.Item, live *object.Object) bool {
	same := object.Annotation(live, object.DigestAnnotation) == object.Digest(item.Encoded)
	return same && object.Is(live, object.KindCRD) && ConversionService(live) != ConversionService(item.Manifest)
}
