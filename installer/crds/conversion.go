package crds

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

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

// Reroute returns the merge patch for a CRD whose conversion webhook goes, and says what that does.
// Wanted, which may be nil, is an earlier manifest that the CRD is not downgraded to. Its webhook serves if it knows every version.
func Reroute(crd, wanted *object.Object) (patch []byte, what string, err error) {
	if wanted != nil && hasOtherWebhook(wanted, crd) {
		conversion := object.Field[map[string]any](wanted, "spec", "conversion")
		patch, err = json.Marshal(map[string]any{"spec": map[string]any{"conversion": conversion}})
		return patch, "converts through " + ConversionService(wanted).String() + " again", err
	}
	patch, unserved, err := detach(crd)
	what = "stays without its conversion webhook, until an install brings that back"
	if len(unserved) > 0 {
		what += "; meanwhile it doesn't serve " + strings.Join(unserved, ", ")
	}
	return patch, what, err
}

func hasOtherWebhook(wanted, live *object.Object) bool {
	known := map[string]bool{}
	for _, version := range object.Field[object.CRDSpec](wanted, "spec").Versions {
		known[version.Name] = true
	}
	for _, version := range object.Field[object.CRDSpec](live, "spec").Versions {
		if !known[version.Name] {
			return false
		}
	}
	return ConversionService(wanted).Name != "" && ConversionService(wanted) != ConversionService(live)
}

// detach returns the merge patch that has a CRD do without its conversion webhook, and the versions that it then no longer serves.
// Those are the ones whose schema isn't that of all stored objects: unconverted, a write through one would drop fields.
func detach(crd *object.Object) (patch []byte, unserved []string, err error) {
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
