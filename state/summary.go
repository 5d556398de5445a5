package state

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Status is an instance's state in a word.
type Status string

// The statuses.
const (
	StatusInstalled Status = "installed"
	StatusRemoved   Status = "removed"
	// StatusPending is a change that is running, or was cut short.
	StatusPending Status = "pending"
	// StatusFailed is a change that failed and was not unwound.
	StatusFailed Status = "failed"
)

// Summary is the part of a record that lists show. It holds no secrets.
type Summary struct {
	Format    int       `json:"format"`
	Name      string    `json:"name"`
	Namespace string    `json:"namespace"`
	Cluster   bool      `json:"cluster,omitempty"`
	Release   Release   `json:"release"`
	Relations Relations `json:"relations,omitzero"`
	Revision  int       `json:"revision,omitempty"`
	Status    Status    `json:"status"`
	Operation Operation `json:"operation,omitempty"`
	Reason    Reason    `json:"reason,omitempty"`
	Held      bool      `json:"held,omitempty"`
	Paused    bool      `json:"paused,omitempty"`
	Sync      Syncer    `json:"sync,omitzero"`
	Kept      int       `json:"kept,omitempty"`
	Updated   time.Time `json:"updated"`
}

// Key returns the place of the summarised record.
func (s Summary) Key() Key {
	if s.Cluster {
		return Key{SystemNamespace, s.Name}
	}
	return Key{s.Namespace, s.Name}
}

// Summary describes the record.
func (r *Record) Summary() Summary {
	s := Summary{
		Format: Format, Name: r.Key.Name, Namespace: r.Namespace, Cluster: r.Key.ClusterScoped(),
		Release: r.release(), Relations: r.relations(), Status: StatusRemoved, Reason: r.Reason, Held: r.Held,
		Paused: r.Paused, Sync: r.Sync, Kept: len(r.KeptData()),
	}
	if current := r.Current(); current != nil {
		s.Status, s.Revision = StatusInstalled, current.Number
	}
	if p := r.Pending; p != nil {
		s.Status, s.Operation = StatusPending, p.Operation
		if p.Failure != "" {
			s.Status = StatusFailed
		}
	}
	if events := r.Events(); len(events) > 0 {
		s.Updated = events[len(events)-1].Time
	}
	return s
}

// List returns the summaries of the namespaced instances in a namespace, or in
// all if it is empty, and of the cluster-scoped ones, sorted. It includes
// removed instances.
func (s *Store) List(ctx context.Context, namespace string) ([]Summary, error) {
	var summaries, shared []Summary
	addTo := func(list *[]Summary) func(metav1.PartialObjectMetadata) error {
		return func(item metav1.PartialObjectMetadata) error {
			summary, err := decodeSummary(item.ObjectMeta)
			*list = append(*list, summary)
			return err
		}
	}
	var sharing errgroup.Group
	if namespace != "" && namespace != SystemNamespace {
		// The rule that lets everyone read summaries comes with the first of them:
		// where it is missing, there are none.
		sharing.Go(func() error {
			return ignore(eachMetadata(ctx, s.api.configMaps(SystemNamespace), recordLabel+"="+summaryRecord, addTo(&shared)), apierrors.IsForbidden)
		})
	}
	err := eachMetadata(ctx, s.api.secrets(namespace), recordLabel+"="+headRecord, addTo(&summaries))
	if err = cmp.Or(readError(namespace, err), readError(SystemNamespace, sharing.Wait())); err != nil {
		return nil, err
	}
	summaries = append(summaries, shared...)
	slices.SortFunc(summaries, func(a, b Summary) int { return a.Key().Compare(b.Key()) })
	return summaries, nil
}

// ClusterSummary returns the public summary of a cluster-scoped instance, or nil.
func (s *Store) ClusterSummary(ctx context.Context, name string) (*Summary, error) {
	public, err := s.api.configMaps(SystemNamespace).get(ctx, headName(name))
	if public == nil || apierrors.IsForbidden(err) {
		return nil, ignore(err, apierrors.IsForbidden)
	}
	summary, err := decodeSummary(public.ObjectMeta)
	return &summary, err
}

// decodeSummary takes the instance's name and place from the object that holds
// the summary, never from its text, which anyone in that namespace can edit.
func decodeSummary(meta metav1.ObjectMeta) (Summary, error) {
	key := Key{meta.Namespace, meta.Labels[InstanceLabel]}
	var summary Summary
	if err := json.Unmarshal([]byte(meta.Annotations[summaryAnnotation]), &summary); err != nil {
		summary = Summary{Status: "damaged"}
	}
	if summary.Format > Format {
		return summary, newerFormatError(key, summary.Format)
	}
	summary.Name, summary.Cluster = key.Name, key.ClusterScoped()
	if !summary.Cluster {
		summary.Namespace = key.Namespace
		maps.DeleteFunc(summary.Relations.Uses, func(_ string, provider Key) bool { return !provider.Within(key.Namespace) })
	}
	return summary, nil
}

// publishSummary copies a cluster-scoped record's summary to where every authenticated user may read it.
func (s *Store) publishSummary(ctx context.Context, r *Record, summary []byte) error {
	if !r.Stored() {
		if err := s.openSummaries(ctx); err != nil {
			return fmt.Errorf("letting users read the summaries in %s: %w", SystemNamespace, err)
		}
	}
	meta := recordMeta(r.Key, headName(r.Key.Name), summaryRecord)
	meta.Annotations = map[string]string{summaryAnnotation: string(summary)}
	return s.api.configMaps(SystemNamespace).apply(ctx, meta.Name, &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: meta,
	})
}

func (s *Store) openSummaries(ctx context.Context) error {
	const group, apiPath = rbacv1.GroupName, "/apis/" + rbacv1.GroupName + "/v1"
	meta := metav1.ObjectMeta{Namespace: SystemNamespace, Name: "kpkg-summaries"}
	roles := collection[rbacv1.Role]{s.api.client, apiPath, SystemNamespace, "roles"}
	err := roles.apply(ctx, meta.Name, &rbacv1.Role{
		TypeMeta: metav1.TypeMeta{APIVersion: group + "/v1", Kind: "Role"}, ObjectMeta: meta,
		Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list", "watch"}}},
	})
	if err != nil {
		return err
	}
	bindings := collection[rbacv1.RoleBinding]{s.api.client, apiPath, SystemNamespace, "rolebindings"}
	return bindings.apply(ctx, meta.Name, &rbacv1.RoleBinding{
		TypeMeta: metav1.TypeMeta{APIVersion: group + "/v1", Kind: "RoleBinding"}, ObjectMeta: meta,
		RoleRef:  rbacv1.RoleRef{APIGroup: group, Kind: "Role", Name: meta.Name},
		Subjects: []rbacv1.Subject{{APIGroup: group, Kind: "Group", Name: "system:authenticated"}},
	})
}
