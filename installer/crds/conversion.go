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
// Those are the ones whose schema isn't the stored version's: unconverted, a write through one would drop fields.
func Detach(crd *object.Object) (patch []byte, unserved []string, err error) {
	versions := object.Field[[]map[string]any](crd.DeepCopy(), "spec", "versions")
	stored := slices.IndexFunc(versions, func(version map[string]any) bool { return version["storage"] == true })
	for _, version := range versions {
		if stored >= 0 && version["served"] == true && !reflect.DeepEqual(version["schema"], versions[stored]["schema"]) {
			name, _ := version["name"].(string)
			version["served"], unserved = false, append(unserved, name)
		}
	}
	spec := map[string]any{"conversion": map[string]any{"strategy": "None", "webhook": nil}}
	if len(unserved) > 0 {
		// Some version must be served, or nobody can reach the objects.
		versions[stored]["served"], spec["versions"] = true, versions
	}
	patch, err = json.Marshal(map[string]any{"spec": spec})
	return patch, unserved, err
}

// IsDetached reports whether a live CRD is a manifest's, but for having lost its conversion webhook.
func IsDetached(item object.Item, live *object.Object) bool {
	same := object.Annotation(live, object.DigestAnnotation) == object.Digest(item.Encoded)
	return same && object.Is(live, object.KindCRD) && ConversionService(live) != ConversionService(item.Manifest)
}
