package pull

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
)

// A status is JSON in a ConfigMap, so that the `view` role can read it.
const (
	namePrefix  = "kpkg-source-"
	sourceLabel = "kpkg.dev/source"
	statusKey   = "status.json"
)

// Client is what a [Store] needs of the cluster.
type Client interface {
	Get(ctx context.Context, resource object.Resource, namespace, name string) (*object.Object, error)
	List(ctx context.Context, q cluster.Query) ([]*object.Object, error)
	Apply(ctx context.Context, resource object.Resource, obj *object.Object, options cluster.WriteOptions) (*object.Object, error)
}

// Store keeps statuses. They only inform: no sync depends on one, so the last writer wins, and a damaged one is replaced.
// One that a newer kpkg has written is left as it is.
type Store struct{ Client Client }

func decode(configMap *object.Object) (Status, error) {
	var status Status
	// A field of another type, as a newer format may have, doesn't keep the format from being read.
	err := json.Unmarshal([]byte(object.Field[map[string]string](configMap, "data")[statusKey]), &status)
	switch {
	case status.Format > statusFormat:
		return status, fmt.Errorf("it has format %d: %w", status.Format, pkgformat.ErrNewerFormat)
	case err != nil:
		return status, err
	case status.Format != statusFormat:
		return status, errors.New("it has no format")
	}
	status.Namespace = configMap.GetNamespace()
	return status, nil
}

// Load returns what is stored for the source of a new status, or else that status.
func (s Store) Load(ctx context.Context, fresh Status) (Status, error) {
	configMap, err := s.Client.Get(ctx, object.ConfigMaps, fresh.Namespace, namePrefix+fresh.ID)
	if configMap == nil {
		return fresh, err
	}
	if stored, err := decode(configMap); err == nil {
		stored.ID, stored.Source, stored.Overlays = fresh.ID, fresh.Source, fresh.Overlays
		return stored, nil
	}
	return fresh, nil
}

// Save stores a status in its namespace.
func (s Store) Save(ctx context.Context, status Status) error {
	if err := s.save(ctx, status); err != nil {
		return fmt.Errorf("can't note the commit for `kpkg status`, in ConfigMap/%s in namespace %s: %w", namePrefix+status.ID, status.Namespace, err)
	}
	return nil
}

func (s Store) save(ctx context.Context, status Status) error {
	stored, err := s.Client.Get(ctx, object.ConfigMaps, status.Namespace, namePrefix+status.ID)
	if err != nil {
		return err
	}
	if stored != nil {
		if _, err := decode(stored); errors.Is(err, pkgformat.ErrNewerFormat) {
			return err
		}
	}
	data, err := json.Marshal(status)
	if err != nil {
		return err
	}
	var configMap object.Object
	configMap.SetAPIVersion("v1")
	configMap.SetKind("ConfigMap")
	configMap.SetNamespace(status.Namespace)
	configMap.SetName(namePrefix + status.ID)
	configMap.SetLabels(map[string]string{sourceLabel: status.ID})
	configMap.Object["data"] = map[string]any{statusKey: string(data)}
	_, err = s.Client.Apply(ctx, object.ConfigMaps, &configMap, cluster.WriteOptions{Manager: "kpkg", Force: true})
	return err
}

// Note takes in a sync by hand. It writes nothing if the commit was applied already.
func (s Store) Note(ctx context.Context, fresh Status, attempt Attempt) error {
	status, err := s.Load(ctx, fresh)
	if err != nil {
		return fmt.Errorf("can't note the commit for `kpkg status`: %w", err)
	}
	before := status
	status.Note(attempt, time.Now())
	before.Checked = status.Checked
	if reflect.DeepEqual(before, status) {
		return nil
	}
	return s.Save(ctx, status)
}

// List returns the statuses in every namespace or, for a user who may not look there, in one.
// It leaves out that of a sync by hand if the same file has been synced since. Beside the rest, it returns an error for those of a newer format.
func (s Store) List(ctx context.Context, namespace string) ([]Status, error) {
	query := cluster.Query{Resource: object.ConfigMaps, Labels: sourceLabel}
	configMaps, err := s.Client.List(ctx, query)
	if apierrors.IsForbidden(err) {
		query.Namespace = namespace
		configMaps, err = s.Client.List(ctx, query)
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	var all []Status
	var newer []error
	for _, configMap := range configMaps {
		if status, err := decode(configMap); err == nil {
			all = append(all, status)
		} else if errors.Is(err, pkgformat.ErrNewerFormat) {
			newer = append(newer, fmt.Errorf("ConfigMap/%s in namespace %s: %w", configMap.GetName(), configMap.GetNamespace(), err))
		}
	}
	current := slices.DeleteFunc(slices.Clone(all), func(status Status) bool {
		return status.Agent == nil && slices.ContainsFunc(all, status.supersededBy)
	})
	slices.SortFunc(current, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Namespace, b.Namespace))
	})
	return current, errors.Join(newer...)
}

// supersededBy reports whether another status is later news of the same file, and of the same instances.
func (s *Status) supersededBy(other Status) bool {
	sharesInstance := slices.ContainsFunc(s.Instances, func(i Instance) bool { return other.Keeps(i.Namespace, i.Name) })
	return other.ID == s.ID && other.Checked.After(s.Checked) && (sharesInstance || len(s.Instances) == 0)
}
