package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
)

// dataResources hold data, or take it with them when they are deleted.
var dataResources = []object.Resource{object.Claims, object.Volumes, object.CRDs, object.Namespaces, object.Snapshots, object.SnapshotContents}

func isDataKind(id object.ID) bool {
	return slices.ContainsFunc(dataResources, func(r object.Resource) bool { return r.Group == id.Group && r.Kind == id.Kind })
}

// isData reports whether only a purge may delete an object, by its kind or by a mark. What it owns is for ownedData to say.
func isData(id object.ID, obj metav1.Object) bool {
	return isDataKind(id) || protocol.MarkedKeep(obj.GetAnnotations())
}

// keepsData refuses what would have the cluster delete data. Before is the former state, if the object is being patched.
func keepsData(before, obj *object.Object) error {
	id := object.IDOf(obj)
	if isData(id, obj) && len(obj.GetOwnerReferences()) > 0 && (before == nil || len(before.GetOwnerReferences()) == 0) {
		return fmt.Errorf("%s is refused: with an owner reference it would be deleted with its owner, and only --purge may delete data", id)
	}
	for _, when := range []string{"whenDeleted", "whenScaled"} {
		if object.Field[string](obj, "spec", "persistentVolumeClaimRetentionPolicy", when) == "Delete" {
			return fmt.Errorf("%s is refused: persistentVolumeClaimRetentionPolicy.%s would delete claims, and only --purge may delete data", id, when)
		}
	}
	return nil
}

// ownedObject is data that the garbage collector would delete with an owner.
type ownedObject struct {
	object.Target
	meta metav1.ObjectMeta
}

// holding is the data that one object owns, at any depth.
type holding struct {
	data []ownedObject
	// unseen says that it may own data which the user may not see.
	unseen bool
}

func (h holding) holdsData() bool { return len(h.data) > 0 || h.unseen }

// String is a clause whose subject is the owner.
func (h holding) String() string {
	if len(h.data) == 0 {
		return "it may own data that you may not read"
	}
	ids := make([]object.ID, len(h.data))
	for i, owned := range h.data {
		ids[i] = owned.ID()
	}
	return "it owns " + describeIDs(ids)
}

// ownedData finds the data that deleting the objects would take along. Where the user can't
// see enough to tell, it suspects the custom resources, as those are what operators give claims to.
func (in *Installer) ownedData(ctx context.Context, objects []liveObject) (map[object.ID]holding, error) {
	candidates, complete, err := in.listOwnedData(ctx, ownedDataQueries(objects))
	if err != nil {
		return nil, fmt.Errorf("looking for data that would be deleted with its owner: %w", err)
	}
	byUID := map[types.UID]object.ID{}
	for _, live := range objects {
		byUID[live.object.GetUID()] = live.ID()
	}
	holdings, ancestry := map[object.ID]holding{}, cluster.NewAncestry(in.Cluster)
	for _, candidate := range candidates {
		owners, traced, err := ancestry.Find(ctx, &candidate.meta, func(uid types.UID) bool { return byUID[uid].Name != "" })
		if err != nil {
			return nil, fmt.Errorf("following the owners of %s: %w", candidate.ID(), err)
		}
		complete = complete && (traced || len(owners) > 0)
		for _, uid := range owners {
			holdings[byUID[uid]] = holding{data: append(holdings[byUID[uid]].data, candidate)}
		}
	}
	for _, live := range objects {
		if !complete && isOperated(live.ID()) && !holdings[live.ID()].holdsData() {
			holdings[live.ID()] = holding{unseen: true}
		}
	}
	return holdings, nil
}

// isOperated reports whether an object is a custom resource other than a route.
func isOperated(id object.ID) bool {
	return object.IsCustom(id.Group) && !OrdinaryKind(object.KindOf(id))
}

// ownedDataQueries says where to look. A namespaced owner owns only within its namespace, and a cluster-wide one anywhere.
func ownedDataQueries(owners []liveObject) []cluster.Query {
	var queries []cluster.Query
	for _, owner := range owners {
		// A Secret or a ConfigMap may be marked to be kept.
		resources := []object.Resource{object.Claims, object.Volumes, object.Namespaces, object.CRDs, object.Secrets, object.ConfigMaps}
		if isOperated(owner.ID()) {
			resources = append(resources, object.Snapshots, object.SnapshotContents)
		}
		for _, resource := range resources {
			query := cluster.Query{Resource: resource, Namespace: owner.Namespace}
			if (resource.Namespaced || owner.Namespace == "") && !slices.Contains(queries, query) {
				queries = append(queries, query)
			}
		}
	}
	return queries
}

// listOwnedData lists the data that has an owner. Complete is false if claims may not be listed.
func (in *Installer) listOwnedData(ctx context.Context, queries []cluster.Query) (owned []ownedObject, complete bool, err error) {
	lists, denied := make([][]metav1.PartialObjectMetadata, len(queries)), make([]bool, len(queries))
	err = parallel.Each(ctx, queries, func(i int, query cluster.Query) (err error) {
		lists[i], err = in.Cluster.ListMetadata(ctx, query)
		if apierrors.IsForbidden(err) {
			denied[i], err = query.Resource == object.Claims, nil
		}
		return err
	})
	seen := map[types.UID]bool{}
	for i, list := range lists {
		for _, item := range list {
			found := ownedObject{object.Target{Resource: queries[i].Resource, Namespace: item.Namespace, Name: item.Name}, item.ObjectMeta}
			lasting := item.DeletionTimestamp == nil && !isEphemeralClaim(found)
			if len(item.OwnerReferences) > 0 && isData(found.ID(), &item) && lasting && !seen[item.UID] {
				owned, seen[item.UID] = append(owned, found), true
			}
		}
	}
	return owned, !slices.Contains(denied, true), err
}

// isEphemeralClaim recognises the claim of a pod's ephemeral volume, which is scratch space that goes whenever the pod does.
func isEphemeralClaim(claim ownedObject) bool {
	pod := metav1.GetControllerOf(&claim.meta)
	return claim.Resource == object.Claims && pod != nil && pod.APIVersion == "v1" && pod.Kind == object.KindPod && strings.HasPrefix(claim.Name, pod.Name+"-")
}

// mustOwnNoData refuses to go on where objects have to be deleted, as to replace or stop them, and data would go along.
func (in *Installer) mustOwnNoData(ctx context.Context, objects ...liveObject) error {
	holdings, err := in.ownedData(ctx, objects)
	for _, live := range objects {
		if held := holdings[live.ID()]; held.holdsData() {
			return &ownsDataError{live.ID(), held}
		}
	}
	return err
}

type ownsDataError struct {
	owner object.ID
	held  holding
}

func (e *ownsDataError) Error() string {
	return fmt.Sprintf("%s would have to be deleted, but %s, and only --purge may delete data\nTake the owner reference off that data, and run the command again", e.owner, e.held)
}
