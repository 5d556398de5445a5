package crds

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

// Migration moves a CRD's stored objects to its storage version.
type Migration struct {
	// Resource is the kind, at that version.
	Resource object.Resource
	// From lists the other versions that objects may be stored in.
	From []string
	// Dropped lists those of From that the new CRD doesn't have.
	Dropped []string
	// Interim is the CRD to apply first: the new one, and with it the dropped versions, without which their objects can't be read.
	Interim *object.Object
}

// PlanMigration returns nil unless desired is a CRD that asks for migration, and live needs one. Live may be nil.
func PlanMigration(live, desired *object.Object) *Migration {
	if live == nil || !object.Is(desired, object.KindCRD) || object.Annotation(desired, protocol.MigrateStorageAnnotation) != "true" {
		return nil
	}
	spec := object.Field[object.CRDSpec](desired, "spec")
	storage := storageVersion(spec)
	if !storage.Served {
		return nil // nothing can be written at that version
	}
	m := &Migration{
		Resource: object.Resource{Group: spec.Group, Version: storage.Name, Kind: spec.Names.Kind, Plural: spec.Names.Plural, Namespaced: spec.Scope != "Cluster"},
		Interim:  desired,
	}
	for _, stored := range object.Field[[]string](live, "status", "storedVersions") {
		if stored == storage.Name {
			continue
		}
		m.From = append(m.From, stored)
		if !slices.ContainsFunc(spec.Versions, func(v object.CRDVersion) bool { return v.Name == stored }) {
			m.Dropped = append(m.Dropped, stored)
		}
	}
	if len(m.From) == 0 {
		return nil
	}
	if len(m.Dropped) > 0 {
		m.Interim = withVersionsOf(desired, live, m.Dropped)
	}
	return m
}

func storageVersion(spec object.CRDSpec) object.CRDVersion {
	for _, version := range spec.Versions {
		if version.Storage {
			return version
		}
	}
	return object.CRDVersion{}
}

// withVersionsOf returns a copy of desired with some of live's versions. It lacks the digest, so that a resumed run doesn't take it for desired.
func withVersionsOf(desired, live *object.Object, names []string) *object.Object {
	interim := desired.DeepCopy()
	unstructured.RemoveNestedField(interim.Object, "metadata", "annotations", object.DigestAnnotation)
	versions, _, _ := unstructured.NestedSlice(interim.Object, "spec", "versions")
	earlier, _, _ := unstructured.NestedSlice(live.Object, "spec", "versions")
	for _, entry := range earlier {
		fields, _ := entry.(map[string]any)
		if name, _ := fields["name"].(string); slices.Contains(names, name) {
			fields = maps.Clone(fields)
			fields["storage"] = false
			versions = append(versions, fields)
		}
	}
	_ = unstructured.SetNestedSlice(interim.Object, versions, "spec", "versions") // spec is a map, as it has a storage version
	return interim
}

// String says what the migration does, for a plan.
func (m *Migration) String() string {
	text := fmt.Sprintf("migrate the stored %s objects from %s to %s", m.Resource.Kind, strings.Join(m.From, " and "), m.Resource.Version)
	if len(m.Dropped) > 0 {
		text += ", and then drop " + strings.Join(m.Dropped, " and ")
	}
	return text
}

// Permissions returns what the migration takes, beyond applying the CRD.
func (m *Migration) Permissions() []object.Permission {
	status := object.CRDs.Permissions("", "patch")[0]
	status.Subresource = "status"
	return append(m.Resource.Permissions("", "get", "list", "patch"), status)
}
