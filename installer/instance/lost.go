package instance

import (
	"context"
	"fmt"
	"slices"
	"strings"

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

// markedObjects lists the objects of some kinds that bear the marks of instances of one namespace, as far as the user may see.
func (s *Store) markedObjects(ctx context.Context, keys []state.Key, resources []object.Resource) (map[state.Key][]state.KeptObject, error) {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.Name
	}
	query := cluster.Query{Namespace: keys[0].Namespace, Labels: state.InstanceLabel + " in (" + strings.Join(names, ",") + ")"}
	if keys[0].ClusterScoped() {
		query.Namespace = ""
	}
	lists, err := cluster.ListKinds(ctx, s.Cluster, resources, query)
	marked := map[state.Key][]state.KeptObject{}
	for i, items := range lists {
		for _, item := range items {
			key := state.Key{Namespace: keys[0].Namespace, Name: item.Labels[state.InstanceLabel]}
			if object.BearsMark(&item, key) {
				marked[key] = append(marked[key], state.KeptObject{ObjectID: resources[i].ID(item.Namespace, item.Name), UID: item.UID})
			}
		}
	}
	return marked, err
}

// AllMarkedObjects lists the objects that bear an instance's mark, of every kind that it could have.
func (s *Store) AllMarkedObjects(ctx context.Context, key state.Key) ([]state.KeptObject, error) {
	resources, err := s.Cluster.Deletable(ctx)
	if err != nil {
		return nil, err
	}
	resources = slices.DeleteFunc(resources, func(r object.Resource) bool { return !r.Namespaced && !key.ClusterScoped() })
	marked, err := s.markedObjects(ctx, []state.Key{key}, resources)
	return marked[key], err
}

// CheckNotLost returns a [LostRecordError] if objects bear the mark of one of the instances, which have no records.
func (s *Store) CheckNotLost(ctx context.Context, keys ...state.Key) error {
	const namesInSelector = 64 // a proxy may refuse a URL of over 8 KiB
	byNamespace := map[string][]state.Key{}
	for _, key := range keys {
		byNamespace[key.Namespace] = append(byNamespace[key.Namespace], key)
	}
	var batches [][]state.Key
	for _, neighbours := range byNamespace {
		batches = slices.AppendSeq(batches, slices.Chunk(neighbours, namesInSelector))
	}
	return parallel.Each(ctx, batches, func(_ int, batch []state.Key) error {
		marked, err := s.markedObjects(ctx, batch, telltaleResources)
		if err != nil {
			return err
		}
		for _, key := range batch {
			if objects := marked[key]; len(objects) > 0 {
				return &LostRecordError{key, objects[0].ObjectID}
			}
		}
		return nil
	})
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
