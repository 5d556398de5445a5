package sdktest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/internal/codec"
	"kpkg.dev/kpkg/sdk/k8s"
)

type objectID struct{ group, kind, namespace, name string }

var dataKinds = []string{"PersistentVolumeClaim", "PersistentVolume", "VolumeSnapshot", "VolumeSnapshotContent", "CustomResourceDefinition", "Namespace"}

type object struct {
	data   json.RawMessage
	labels map[string]string
	scope  scope
	// isData says that only a purge deletes it.
	isData bool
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
		in.t.Fatalf("sdktest: there is no %s/%s; the instance has %v", id.kind, id.name, in.Objects())
	}
	in.must(codec.Unmarshal(found.data, into))
}

// Objects lists what the program has made and is still there, sorted, as in "Service/app".
func (in *Instance) Objects() []string {
	var names []string
	for id, made := range in.objects {
		if made.scope != "" {
			names = append(names, id.kind+"/"+id.name)
		}
	}
	slices.Sort(names)
	return names
}

// Seed puts objects in the cluster, for the program to read. One that is there is replaced,
// which is how an object gets a status. Each is a value that marshals to one object.
func (in *Instance) Seed(objects ...any) {
	in.t.Helper()
	for _, value := range objects {
		id, seeded, err := in.parse(in.encode(value))
		in.must(err)
		seeded.scope = in.objects[id].scope
		in.objects[id] = seeded
	}
}

func (in *Instance) idOf(ref protocol.Ref) objectID {
	group := ref.APIVersion[:max(0, strings.Index(ref.APIVersion, "/"))]
	return objectID{group, ref.Kind, cmp.Or(ref.Namespace, in.Namespace), ref.Name}
}

// missing returns kpkg's error for an object that surely isn't there, or else nil.
func (in *Instance) missing(ref protocol.Ref) *protocol.Error {
	if _, exists := in.objects[in.idOf(ref)]; exists || in.hasYAML {
		return nil
	}
	return refusal(protocol.CodeNotFound, "%s %s doesn't exist", ref.Kind, ref.Name)
}

func (in *Instance) parse(data json.RawMessage) (objectID, object, error) {
	var head struct {
		APIVersion string         `json:"apiVersion"`
		Kind       string         `json:"kind"`
		Metadata   k8s.ObjectMeta `json:"metadata"`
	}
	if codec.Unmarshal(data, &head) != nil || head.APIVersion == "" || head.Kind == "" || head.Metadata.Name == "" {
		return objectID{}, object{}, fmt.Errorf("an object needs an apiVersion, a kind and a name: %.200s", data)
	}
	ref := protocol.Ref{APIVersion: head.APIVersion, Kind: head.Kind, Namespace: head.Metadata.Namespace, Name: head.Metadata.Name}
	isData := slices.Contains(dataKinds, head.Kind) || protocol.MarkedKeep(head.Metadata.Annotations)
	return in.idOf(ref), object{data: data, labels: head.Metadata.Labels, isData: isData}, nil
}

// prune deletes the objects of a scope, but for those that are wanted.
func (in *Instance) prune(scope scope, wanted map[objectID]object, purge bool) {
	maps.DeleteFunc(in.objects, func(id objectID, made object) bool {
		_, stays := wanted[id]
		return made.scope == scope && !stays && (purge || !made.isData)
	})
}

func (in *Instance) list(query protocol.List) ([]json.RawMessage, error) {
	if strings.ContainsAny(query.Selector, "(<>") {
		return nil, fmt.Errorf("sdktest can't match the selector %q: it knows only a=b, a!=b, a and !a", query.Selector)
	}
	var found []json.RawMessage
	for _, id := range slices.SortedFunc(maps.Keys(in.objects), func(a, b objectID) int { return cmp.Compare(a.name, b.name) }) {
		wanted := in.idOf(protocol.Ref{APIVersion: query.APIVersion, Kind: query.Kind, Namespace: query.Namespace, Name: id.name})
		if id == wanted && matches(query.Selector, in.objects[id].labels) {
			found = append(found, in.objects[id].data)
		}
	}
	return found, nil
}

func matches(selector string, labels map[string]string) bool {
	for _, term := range strings.FieldsFunc(strings.ReplaceAll(selector, " ", ""), func(r rune) bool { return r == ',' }) {
		key, wanted, compares := strings.Cut(strings.Replace(term, "==", "=", 1), "=")
		value, has := labels[strings.Trim(key, "!")]
		if holds := has && (!compares || value == wanted); holds == strings.Contains(key, "!") {
			return false
		}
	}
	return true
}
