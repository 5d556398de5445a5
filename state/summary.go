package state

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NotHeadSelector matches every Secret but the heads of records.
const NotHeadSelector = recordLabel + "!=" + headRecord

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
	// StatusDamaged, StatusNewer and StatusRestored are for a record that can't be read. Its summary has only its name and place.
	StatusDamaged  Status = "damaged"
	StatusNewer    Status = "newer"
	StatusRestored Status = "restored"
)

// Unreadable reports whether the status is that of a record which can't be read.
func (s Status) Unreadable() bool {
	return s == StatusDamaged || s == StatusNewer || s == StatusRestored
}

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
		Format: r.Format, Name: r.Key.Name, Namespace: r.Namespace, Cluster: r.Key.ClusterScoped(),
		Release: r.release(), Relations: r.relations(), Status: StatusRemoved, Reason: r.Reason, Held: r.Held,
		Paused: r.Paused, Sync: r.Sync, Kept: len(r.KeptData()),
	}
	if current := r.Current(); current != nil {
		s.Status, s.Revision = StatusInstalled, current.Number
	}
	if p := r.Pending; p != nil {
		s.Status, s.Operation = StatusPending, p.Operation
		if p.Restore != nil {
			s.Operation = OpRestore
		}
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
			if _, named := keyOf(item.ObjectMeta); !named {
				return nil
			}
			summary, err := s.readSummary(ctx, item.ObjectMeta)
			*list = append(*list, summary)
			return err
		}
	}
	var sharing errgroup.Group
	if namespace != "" && namespace != SystemNamespace {
		// A user who may not read the summaries is shown none. See [Store.ShareSummaries].
		sharing.Go(func() error {
			return ignore(s.configMaps(SystemNamespace).eachMetadata(ctx, recordLabel+"="+summaryRecord, addTo(&shared)), apierrors.IsForbidden)
		})
	}
	err := s.secrets(namespace).eachMetadata(ctx, recordLabel+"="+headRecord, addTo(&summaries))
	err = cmp.Or(readError(namespace, err), readError(SystemNamespace, sharing.Wait()))
	if err != nil {
		return nil, err
	}
	summaries = append(summaries, shared...)
	slices.SortFunc(summaries, func(a, b Summary) int { return a.Key().Compare(b.Key()) })
	return summaries, nil
}

// ClusterSummary returns the public summary of a cluster-scoped instance, or nil.
func (s *Store) ClusterSummary(ctx context.Context, name string) (*Summary, error) {
	public, err := s.configMaps(SystemNamespace).get(ctx, headName(name))
	if public == nil || apierrors.IsForbidden(err) {
		return nil, ignore(err, apierrors.IsForbidden)
	}
	summary, err := s.readSummary(ctx, public.ObjectMeta)
	return &summary, err
}

// readSummary is [summaryOf] for an object whose record hasn't been read.
func (s *Store) readSummary(ctx context.Context, meta metav1.ObjectMeta) (Summary, error) {
	return summaryOf(meta, func(key Key) (*Record, error) { return s.Load(ctx, key) })
}

// summaryOf takes the instance's name and place from the object that holds the summary, never
// from its text, which anyone in that namespace can edit. If the text is invalid, it loads the record.
func summaryOf(meta metav1.ObjectMeta, load func(Key) (*Record, error)) (Summary, error) {
	key, _ := keyOf(meta)
	var summary Summary
	decodeErr := json.Unmarshal([]byte(meta.Annotations[summaryAnnotation]), &summary)
	elsewhere := !key.ClusterScoped() && summary.Namespace != key.Namespace
	if decodeErr != nil || !summary.valid() || headFormat(meta) > Format || elsewhere {
		var err error
		summary, err = summarise(key, summary.Format > Format, load)
		if err != nil {
			return summary, err
		}
	}
	summary.Name, summary.Cluster = key.Name, key.ClusterScoped()
	if !summary.Cluster {
		summary.Namespace = key.Namespace
	}
	return summary, nil
}

// summarise makes a summary from the record. Newer says that the stored one claimed a newer format.
func summarise(key Key, newer bool, load func(Key) (*Record, error)) (Summary, error) {
	unknown := Summary{Format: firstFormat, Namespace: key.Namespace, Status: StatusDamaged}
	if newer {
		unknown.Status = StatusNewer
	}
	record, err := load(key)
	if fault, ok := errors.AsType[*UnreadableError](err); ok {
		unknown.Status = fault.Status()
		return unknown, nil
	}
	if err != nil || !record.Stored() {
		return unknown, ignore(err, apierrors.IsForbidden)
	}
	return record.Summary(), nil
}

// publishSummary copies the summary of a record that has just been saved to a ConfigMap, for users
// who may not read Secrets. Public is that ConfigMap as it was before the save, or nil.
func (s *Store) publishSummary(ctx context.Context, r *Record, summary string, public *corev1.ConfigMap) error {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		err := s.replaceSummary(ctx, r.Key, summary, public)
		if !isConflict(err) || attempt == attempts {
			return err
		}
		public, err = s.configMaps(SystemNamespace).get(ctx, headName(r.Key.Name))
		if err != nil {
			return err
		}
		// If another run has saved the record since, the summary is that run's to publish.
		superseded, err := s.Changed(ctx, r)
		if superseded || err != nil {
			return err
		}
	}
}

// replaceSummary writes a summary on the condition that its ConfigMap is still public, or still absent.
func (s *Store) replaceSummary(ctx context.Context, key Key, summary string, public *corev1.ConfigMap) error {
	next := &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: recordMeta(key, headName(key.Name), summaryRecord),
	}
	next.Annotations = map[string]string{summaryAnnotation: summary}
	if public == nil {
		_, err := s.client.Put(ctx, ConfigMaps, next)
		return err
	}
	if public.Annotations[summaryAnnotation] == summary && public.Labels[recordLabel] == summaryRecord {
		return nil
	}
	next.ResourceVersion = public.ResourceVersion
	return s.client.Apply(ctx, ConfigMaps, next)
}
