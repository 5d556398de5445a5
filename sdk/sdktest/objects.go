package sdktest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/internal/codec"
)

// ownerAnnotation holds "NAMESPACE/NAME" of the instance that an object belongs to.
const ownerAnnotation = "kpkg.dev/owner"

type objectID struct{ group, kind, namespace, name string }

func (id objectID) String() string { return id.kind + "/" + id.name }

func (id objectID) groupKind() string { return strings.TrimSuffix(id.kind+"."+id.group, ".") }

func (id objectID) isAmong(kinds ...[]string) bool {
	return slices.Contains(slices.Concat(kinds...), id.groupKind())
}

func (id objectID) isRecord() bool {
	return strings.HasPrefix(id.name, "kpkg.") && id.isAmong(recordKinds)
}

type object struct {
	data json.RawMessage
	// applied is the object as the program gave it, whatever was seeded since. It is nil once the program has patched it.
	applied json.RawMessage
	meta    metadata
	scope   scope
	// foreign says that it is surely not the instance's.
	foreign bool
	// isData says that only a purge deletes it.
	isData bool
}

type metadata struct {
	Name, Namespace     string
	Labels, Annotations map[string]string
	OwnerReferences     []ownerReference
}

type ownerReference struct {
	APIVersion, Kind, Name string
	Controller             bool
}

func (o object) controller() (ownerReference, bool) {
	for _, owner := range o.meta.OwnerReferences {
		if owner.Controller {
			return owner, true
		}
	}
	return ownerReference{}, false
}

// field returns the part of a JSON object at a path, or nil.
func field(data json.RawMessage, path ...string) json.RawMessage {
	for _, key := range path {
		var members map[string]json.RawMessage
		if json.Unmarshal(data, &members) != nil {
			return nil
		}
		data = members[key]
	}
	return data
}

// Get returns an object in the instance's namespace, or ends the test if there is none:
// sdktest.Get[k8s.Deployment](in, "app").
func Get[T any, P interface {
	*T
	TypeMeta() (apiVersion, kind string)
}](in *Instance, name string) *T {
	in.t.Helper()
	found := new(T)
	apiVersion, kind := P(found).TypeMeta()
	in.Get(sdk.Ref{APIVersion: apiVersion, Kind: kind, Name: name}, found)
	return found
}

// Get is [Get] for any kind and namespace.
func (in *Instance) Get(target sdk.Target, into any) {
	in.t.Helper()
	id := in.idOf(protocol.Ref(target.Ref()))
	found, exists := in.objects[id]
	if !exists {
		in.t.Fatalf("sdktest: there is no %s; the instance has %v", id, in.Objects())
	}
	in.must(codec.Unmarshal(found.data, into))
}

// Objects lists what the program has made and is still there, sorted, as in "Service/app".
func (in *Instance) Objects() []string {
	var names []string
	for id, made := range in.objects {
		if made.scope != "" {
			names = append(names, id.String())
		}
	}
	slices.Sort(names)
	return names
}

// Seed puts objects in the cluster, for the program to read. One that is there is replaced,
// which is how an object gets a status. Each is a value that marshals to one object.
// A new one may be the instance's, as its pods are, so the program is not refused the use of it.
func (in *Instance) Seed(objects ...any) {
	in.t.Helper()
	for _, value := range objects {
		id, seeded, err := in.parse(in.encode(value))
		in.must(err)
		former := in.objects[id]
		seeded.scope, seeded.applied, seeded.foreign = former.scope, former.applied, former.foreign
		in.put(id, seeded)
	}
}

// SeedForeign is like Seed for objects that someone else has made, to which kpkg's rules of ownership apply.
// With the annotation kpkg.dev/owner: NAMESPACE/NAME, one belongs to another instance.
func (in *Instance) SeedForeign(objects ...any) {
	in.t.Helper()
	for _, value := range objects {
		id, seeded, err := in.parse(in.encode(value))
		in.must(err)
		seeded.foreign = true
		in.put(id, seeded)
	}
}

func (in *Instance) put(id objectID, o object) {
	in.objects[id] = o
	if id.groupKind() == kindCRD {
		in.registerCRD(o.data)
	}
}

func (in *Instance) exists(id objectID) bool { return in.objects[id].data != nil }

// hasUnknownObjects reports whether the instance may own more than is in in.objects.
func (in *Instance) hasUnknownObjects() bool { return in.hasYAML || in.hasUnseenPast }

func (in *Instance) idOf(ref protocol.Ref) objectID {
	group := ref.APIVersion[:max(0, strings.Index(ref.APIVersion, "/"))]
	id := objectID{group, ref.Kind, cmp.Or(ref.Namespace, in.Namespace), ref.Name}
	if slices.Contains(clusterWideKinds[id.group], id.kind) {
		id.namespace = ""
	}
	return id
}

// expandLists puts the items of each List in its place.
func expandLists(objects []json.RawMessage) (expanded []json.RawMessage) {
	for _, data := range objects {
		var items []json.RawMessage
		isList := field(data, "metadata", "name") == nil && json.Unmarshal(field(data, "items"), &items) == nil
		if isList {
			expanded = append(expanded, expandLists(items)...)
		} else {
			expanded = append(expanded, data)
		}
	}
	return expanded
}

func (in *Instance) parse(data json.RawMessage) (objectID, object, error) {
	var head struct {
		APIVersion, Kind string
		Metadata         metadata
	}
	// A field of the wrong type doesn't keep the others from being read.
	err := json.Unmarshal(data, &head)
	meta := head.Metadata
	id := in.idOf(protocol.Ref{APIVersion: head.APIVersion, Kind: head.Kind, Namespace: meta.Namespace, Name: meta.Name})
	switch {
	case head.APIVersion == "" || head.Kind == "":
		err = fmt.Errorf("the object %q has no apiVersion or no kind: it needs an apiVersion, a kind and a name", meta.Name)
	case meta.Name == "":
		err = fmt.Errorf("a %s has no metadata.name", head.Kind)
	case err != nil:
		err = fmt.Errorf("%s: %w", id, cmp.Or(checkStringMap(data, "labels"), checkStringMap(data, "annotations"), err))
	}
	return id, object{data: data, meta: meta, isData: id.isAmong(dataKinds) || protocol.MarkedKeep(meta.Annotations)}, err
}

func checkStringMap(data json.RawMessage, name string) error {
	if members := field(data, "metadata", name); members != nil && json.Unmarshal(members, new(map[string]string)) != nil {
		return fmt.Errorf("metadata.%s must map strings to strings; quote numbers and booleans", name)
	}
	return nil
}

// normalise decodes a parsed object, drops what only the server may set, and turns a Secret's stringData into data.
func normalise(id objectID, data json.RawMessage) (map[string]any, error) {
	normal, _ := decode(data).(map[string]any)
	meta, _ := normal["metadata"].(map[string]any)
	delete(normal, "status")
	for _, name := range []string{"namespace", "resourceVersion", "uid", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		delete(meta, name)
	}
	if id.groupKind() != kindSecret {
		return normal, nil
	}
	var secret struct{ Data, StringData map[string]string }
	if json.Unmarshal(data, &secret) != nil {
		return nil, errors.New(id.String() + ": data and stringData must map keys to strings")
	}
	merged := map[string]any{}
	for key, value := range secret.Data {
		if _, err := base64.StdEncoding.DecodeString(value); err != nil {
			return nil, fmt.Errorf("%s: data.%s is not base64; use stringData for plain text", id, key)
		}
		merged[key] = value
	}
	for key, value := range secret.StringData {
		merged[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	delete(normal, "stringData")
	normal["data"] = merged
	return normal, nil
}

// prune deletes the objects of a scope, but for those that are wanted.
func (in *Instance) prune(scope scope, wanted map[objectID]object, purge bool) {
	maps.DeleteFunc(in.objects, func(id objectID, made object) bool {
		_, stays := wanted[id]
		return made.scope == scope && !stays && (purge || !made.isData)
	})
}

func (h *host) list(query protocol.List) ([]json.RawMessage, error) {
	in := h.in
	wanted := in.idOf(protocol.Ref{APIVersion: query.APIVersion, Kind: query.Kind, Namespace: query.Namespace})
	if err := in.mayRead(wanted); err != nil {
		return nil, err
	}
	selector, err := parseSelector(query.Selector)
	if err != nil {
		return nil, fmt.Errorf("the program gave a bad selector: %w", err)
	}
	var found []json.RawMessage
	for _, id := range slices.SortedFunc(maps.Keys(in.objects), func(a, b objectID) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	}) {
		wanted.name = id.name
		if query.Namespace == protocol.AllNamespaces {
			wanted.namespace = id.namespace
		}
		if id == wanted && selector.matches(in.objects[id].meta.Labels) && h.mayReveal(id) {
			found = append(found, in.objects[id].data)
		}
	}
	return found, nil
}
