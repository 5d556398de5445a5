package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// OwnedObject is data that the garbage collector would delete with an owner.
type OwnedObject struct {
	object.Target
	meta metav1.ObjectMeta
}

// Holding is the data that one object owns, at any depth.
type Holding struct {
	Data []OwnedObject
	// unseen says that it may own data which the user may not see.
	unseen bool
}

// HoldsData reports whether deleting the owner could delete data.
func (h Holding) HoldsData() bool { return len(h.Data) > 0 || h.unseen }

// String is a clause whose subject is the owner.
func (h Holding) String() string {
	if len(h.Data) == 0 {
		return "it may own data that you may not read"
	}
	ids := make([]object.ID, len(h.Data))
	for i, owned := range h.Data {
		ids[i] = owned.ID()
	}
	return "it owns " + object.DescribeIDs(ids)
}

// OwnedData finds the data that the garbage collector would delete along with the objects.
// If the user may not see enough to tell, every custom resource is taken to own some, as operators make claims for those.
func OwnedData(ctx context.Context, reader Reader, objects []object.Live) (map[object.ID]Holding, error) {
	candidates, complete, err := listOwnedData(ctx, reader, ownedDataQueries(objects))
	if err != nil {
		return nil, fmt.Errorf("looking for data that would be deleted with its owner: %w", err)
	}
	byUID := map[types.UID]object.ID{}
	for _, live := range objects {
		byUID[live.Object.GetUID()] = live.ID()
	}
	holdings, ancestry := map[object.ID]Holding{}, NewAncestry(reader)
	for _, candidate := range candidates {
		owners, traced, err := ancestry.Find(ctx, &candidate.meta, func(uid types.UID) bool { return byUID[uid].Name != "" })
		if err != nil {
			return nil, fmt.Errorf("following the owners of %s: %w", candidate.ID(), err)
		}
		if !traced && len(owners) == 0 {
			complete = false
		}
		for _, uid := range owners {
			holdings[byUID[uid]] = Holding{Data: append(holdings[byUID[uid]].Data, candidate)}
		}
	}
	for _, live := range objects {
		if !complete && object.IsOperated(live.ID()) && !holdings[live.ID()].HoldsData() {
			holdings[live.ID()] = Holding{unseen: true}
		}
	}
	return holdings, nil
}

// ownedDataQueries says where to look. A namespaced owner owns only within its namespace, and a cluster-wide one anywhere.
func ownedDataQueries(owners []object.Live) []Query {
	var queries []Query
	for _, owner := range owners {
		// A Secret or a ConfigMap may be marked to be kept.
		resources := []object.Resource{object.Claims, object.Volumes, object.Namespaces, object.CRDs, object.Secrets, object.ConfigMaps}
		if object.IsOperated(owner.ID()) {
			resources = append(resources, object.Snapshots, object.SnapshotContents)
		}
		for _, resource := range resources {
			query := Query{Resource: resource, Namespace: owner.Namespace}
			if resource == object.Secrets {
				// Each save writes a head anew, with no owner.
				query.Labels = state.NotHeadSelector
			}
			inReach := resource.Namespaced || owner.Namespace == ""
			if inReach && !slices.Contains(queries, query) {
				queries = append(queries, query)
			}
		}
	}
	return queries
}

// listOwnedData lists the data that has an owner. Complete is false if claims may not be listed.
func listOwnedData(ctx context.Context, reader Reader, queries []Query) (owned []OwnedObject, complete bool, err error) {
	lists, denied := make([][]metav1.PartialObjectMetadata, len(queries)), make([]bool, len(queries))
	err = parallel.Each(ctx, queries, func(i int, query Query) (err error) {
		lists[i], err = reader.ListMetadata(ctx, query)
		if apierrors.IsForbidden(err) {
			denied[i], err = query.Resource == object.Claims, nil
		}
		return err
	})
	seen := map[types.UID]bool{}
	for i, list := range lists {
		for _, item := range list {
			found := OwnedObject{object.Target{Resource: queries[i].Resource, Namespace: item.Namespace, Name: item.Name}, item.ObjectMeta}
			lasting := item.DeletionTimestamp == nil && !isEphemeralClaim(found)
			if len(item.OwnerReferences) > 0 && object.IsData(found.ID(), &item) && lasting && !seen[item.UID] {
				owned, seen[item.UID] = append(owned, found), true
			}
		}
	}
	return owned, !slices.Contains(denied, true), err
}

// isEphemeralClaim recognises the claim of a pod's ephemeral volume, which is scratch space that goes whenever the pod does.
func isEphemeralClaim(claim OwnedObject) bool {
	pod := metav1.GetControllerOf(&claim.meta)
	return claim.Resource == object.Claims && pod != nil && pod.APIVersion == "v1" && pod.Kind == object.KindPod && strings.HasPrefix(claim.Name, pod.Name+"-")
}

// MustOwnNoData refuses the deletion of objects, as to replace or stop them, if data would go along.
func MustOwnNoData(ctx context.Context, reader Reader, objects ...object.Live) error {
	holdings, err := OwnedData(ctx, reader, objects)
	for _, live := range objects {
		if held := holdings[live.ID()]; held.HoldsData() {
			return &ownsDataError{live.ID(), held}
		}
	}
	return err
}

type ownsDataError struct {
	owner object.ID
	held  Holding
}

func (e *ownsDataError) Error() string {
	return fmt.Sprintf("%s would have to be deleted, but %s, and only --purge may delete data\nTake the owner reference off that data, and run the command again", e.owner, e.held)
}
