package instance

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// telltaleResources are where an instance that has lost its record is looked for. Any other kind shows when a program applies it.
var telltaleResources = []object.Resource{object.Claims, object.StatefulSets, object.Deployments, object.Secrets, object.ConfigMaps, object.Services}

// LostRecordError says that an instance has no record, though objects bear its mark.
type LostRecordError struct {
	Key state.Key
	// Example is one of the objects.
	Example object.ID
}

func (e *LostRecordError) Error() string {
	return fmt.Sprintf("the record of %s is gone, but its objects are still there, such as %s\nRebuild the record with `kpkg recover %[1]s%[3]s`, adding any values that it had",
		e.Key.Name, e.Example, e.Key.NamespaceFlag())
}

// markedObjects lists the objects of some kinds that bear an instance's mark, as far as the user may see.
func (s *Store) markedObjects(ctx context.Context, key state.Key, resources []object.Resource) ([]state.KeptObject, error) {
	query := cluster.Query{Namespace: key.Namespace, Labels: state.InstanceLabel + "=" + key.Name}
	if key.ClusterScoped() {
		query.Namespace = ""
	}
	lists := make([][]state.KeptObject, len(resources))
	err := parallel.Each(ctx, resources, func(i int, resource object.Resource) error {
		ofKind := query
		ofKind.Resource = resource
		items, err := s.Cluster.ListMetadata(ctx, ofKind)
		for _, item := range items {
			if object.BearsMark(&item, key) {
				lists[i] = append(lists[i], state.KeptObject{ObjectID: resource.ID(item.Namespace, item.Name), UID: item.UID})
			}
		}
		if apierrors.IsForbidden(err) {
			return nil
		}
		return err
	})
	return slices.Concat(lists...), err
}

// AllMarkedObjects is like markedObjects, for every kind that the instance could have.
func (s *Store) AllMarkedObjects(ctx context.Context, key state.Key) ([]state.KeptObject, error) {
	resources, err := s.Cluster.Deletable(ctx)
	if err != nil {
		return nil, err
	}
	return s.markedObjects(ctx, key, slices.DeleteFunc(resources, func(r object.Resource) bool { return !r.Namespaced && !key.ClusterScoped() }))
}

// CheckNotLost is for an instance with no record. It returns a [LostRecordError] if there should be one.
func (s *Store) CheckNotLost(ctx context.Context, key state.Key) error {
	objects, err := s.markedObjects(ctx, key, telltaleResources)
	if err != nil || len(objects) == 0 {
		return err
	}
	return &LostRecordError{key, objects[0].ObjectID}
}

// LostRecords finds the instances whose objects run with no record, in a namespace or, if that is empty, in all.
func (s *Store) LostRecords(ctx context.Context, namespace string) ([]*LostRecordError, error) {
	lists := make([][]metav1.PartialObjectMetadata, len(telltaleResources))
	err := parallel.Each(ctx, telltaleResources, func(i int, resource object.Resource) (err error) {
		lists[i], err = s.Cluster.ListMetadata(ctx, cluster.Query{Resource: resource, Namespace: namespace, Labels: state.InstanceLabel})
		if apierrors.IsForbidden(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	// An install writes its record first, so in this order none that is under way seems lost.
	summaries, err := s.Records.List(ctx, namespace)
	if err != nil {
		return nil, err
	}
	judged := map[state.Key]bool{}
	for _, summary := range summaries {
		judged[summary.Key()] = true
	}
	var lost []*LostRecordError
	for i, list := range lists {
		for _, obj := range list {
			key := object.OwnerOf(&obj)
			// A copy in another namespace still has its original's mark.
			if judged[key] || key.Name == "" || !object.BearsMark(&obj, key) || !key.Within(obj.Namespace) {
				continue
			}
			judged[key] = true
			// The user may not see every cluster-scoped instance.
			if record, err := s.Records.Load(ctx, key); err == nil && !record.Stored() {
				lost = append(lost, &LostRecordError{key, telltaleResources[i].ID(obj.Namespace, obj.Name)})
			}
		}
	}
	return lost, nil
}
