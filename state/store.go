package state

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/pkgformat"
)

const (
	// InstanceLabel holds the instance's name, on its objects and on its record.
	InstanceLabel = "kpkg.dev/instance"
	// recordLabel marks kpkg's own objects, and says which part of a record each is.
	recordLabel     = "kpkg.dev/record"
	headRecord      = "head"
	partRecord      = "part"
	summaryRecord   = "summary"
	generatedRecord = "generated"
	lockRecord      = "lock"

	recordType        = "kpkg.dev/record"
	formatAnnotation  = "kpkg.dev/format"
	summaryAnnotation = "kpkg.dev/summary"
	// writeAnnotation is random for each write, so that a writer whose reply was lost can recognise its own.
	writeAnnotation = "kpkg.dev/write"
	rootKey         = "root"
	namePrefix      = "kpkg."
)

// ErrChanged says that a record was written by someone else since it was read.
var ErrChanged = errors.New("another run has changed its record")

// Reserved reports whether a name is kept for kpkg's own Secrets, ConfigMaps and Leases.
func Reserved(name string) bool { return strings.HasPrefix(name, namePrefix) }

// RecordKey returns the instance that a Secret belongs to, if it is a record's head or holds generated secrets.
func RecordKey(object metav1.Object) (key Key, isHead, ok bool) {
	part := object.GetLabels()[recordLabel]
	return Key{object.GetNamespace(), object.GetLabels()[InstanceLabel]}, part == headRecord, part == headRecord || part == generatedRecord
}

func headName(instance string) string { return namePrefix + instance }

func recordMeta(key Key, name, part string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: key.Namespace, Name: name,
		Labels: map[string]string{recordLabel: part, InstanceLabel: key.Name},
	}
}

// Store reads and writes the records of one cluster.
type Store struct {
	client Client
	// staleSummaries holds the keys whose last save may have written the head and not the public summary.
	staleSummaries sync.Map
}

// NewStore returns a store that keeps its records through client.
func NewStore(client Client) *Store { return &Store{client: client} }

// NewRecord returns the empty record of an instance that has none.
func NewRecord(key Key) *Record {
	return &Record{Format: firstFormat, Key: key, Namespace: key.Namespace, blobs: map[string][]byte{}}
}

// Load reads a record. If there is none it returns an empty one, which is not [Record.Stored].
func (s *Store) Load(ctx context.Context, key Key) (*Record, error) {
	head, err := s.secrets(key.Namespace).get(ctx, headName(key.Name))
	if err != nil {
		return nil, readError(key.Namespace, err)
	}
	if head == nil {
		return NewRecord(key), nil
	}
	return s.decode(ctx, key, head)
}

// LoadAll reads the records in a namespace, or in all if it is empty. One that is unreadable hides no other.
func (s *Store) LoadAll(ctx context.Context, namespace string) (records []*Record, unreadable []*UnreadableError, err error) {
	err = s.secrets(namespace).each(ctx, recordLabel+"="+headRecord, func(head *corev1.Secret) error {
		key, named := keyOf(head.ObjectMeta)
		if !named {
			return nil
		}
		record, err := s.decode(ctx, key, head)
		if fault, ok := errors.AsType[*UnreadableError](err); ok {
			unreadable = append(unreadable, fault)
			return nil
		}
		records = append(records, record)
		return err
	})
	if err != nil {
		return nil, nil, readError(namespace, err)
	}
	return records, unreadable, nil
}

// keyOf derives an instance's key from the name of its head or summary.
// Named is false if that is not a name that kpkg gives, as for a copy that someone has made.
func keyOf(meta metav1.ObjectMeta) (key Key, named bool) {
	name, named := strings.CutPrefix(meta.Name, namePrefix)
	return Key{meta.Namespace, name}, named && pkgformat.ValidateInstanceName(name) == nil
}

// Blank returns an empty record that, once saved, takes the place of a damaged one.
func (s *Store) Blank(ctx context.Context, key Key) (*Record, error) {
	head, err := s.secrets(key.Namespace).get(ctx, headName(key.Name))
	r := NewRecord(key)
	if head != nil {
		r.resourceVersion = head.ResourceVersion
	}
	return r, readError(key.Namespace, err)
}

func (s *Store) decode(ctx context.Context, key Key, head *corev1.Secret) (*Record, error) {
	r, err := s.decodeAnywhere(ctx, key, head)
	if err == nil && r.isElsewhere() {
		return nil, &UnreadableError{Key: key, Moved: true}
	}
	return r, err
}

// decodeAnywhere also reads a record that was saved in another namespace.
func (s *Store) decodeAnywhere(ctx context.Context, key Key, head *corev1.Secret) (*Record, error) {
	if format := headFormat(head.ObjectMeta); format > Format {
		return nil, newerFormatError(key, format)
	}
	r := NewRecord(key)
	r.resourceVersion, r.Written = head.ResourceVersion, lastWritten(head.ObjectMeta)
	if err := json.Unmarshal(head.Data[rootKey], &r.root); err != nil {
		return nil, Damaged(key, err)
	}
	maps.Copy(r.blobs, head.Data)
	if err := readBlob(ctx, s, r, r.root, r); err != nil {
		return nil, err
	}
	r.noteHead(head.ObjectMeta)
	if r.Format > Format {
		return nil, newerFormatError(key, r.Format)
	}
	if err := r.validate(); err != nil {
		return nil, Damaged(key, err)
	}
	r.fillIn()
	return r, nil
}

// headFormat is zero if the head doesn't say.
func headFormat(meta metav1.ObjectMeta) int {
	format, _ := strconv.Atoi(meta.Annotations[formatAnnotation])
	return format
}

func lastWritten(meta metav1.ObjectMeta) time.Time {
	last := meta.CreationTimestamp.Time
	for _, entry := range meta.ManagedFields {
		if entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}

// Changed reports whether the record has been written since it was read.
func (s *Store) Changed(ctx context.Context, r *Record) (bool, error) {
	head, err := s.secrets(r.Key.Namespace).get(ctx, headName(r.Key.Name))
	if head == nil {
		return r.Stored(), err
	}
	return head.ResourceVersion != r.resourceVersion, err
}

// Clone returns a copy that can be changed freely.
func (r *Record) Clone() (*Record, error) {
	plain, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	clone := &Record{Key: r.Key, uid: r.uid, resourceVersion: r.resourceVersion, root: r.root, blobs: maps.Clone(r.blobs), unsaved: slices.Clone(r.unsaved), wroteParts: r.wroteParts}
	return clone, json.Unmarshal(plain, clone)
}

// Save writes the record, if nobody else has since it was read; else it returns [ErrChanged].
// The head is written after its parts, so a save that is cut short leaves the record whole, as it was or as it is now.
// The public summary of a cluster-scoped instance follows the head. Saving a record unchanged mends a summary that was left behind.
func (s *Store) Save(ctx context.Context, r *Record) error {
	if err := s.save(ctx, r); err != nil {
		return fmt.Errorf("saving the record of %s: %w", r.Key.Name, err)
	}
	return nil
}

func (s *Store) save(ctx context.Context, r *Record) error {
	r.HeadUID = r.uid
	if r.needsBindingFormat() {
		r.Format = max(r.Format, bindingFormat)
	}
	head, root, err := encodeHead(r)
	if err != nil {
		return err
	}
	if err := s.writeParts(ctx, r); err != nil {
		return err
	}
	if !r.Key.ClusterScoped() {
		return s.writeHead(ctx, r, head, root)
	}
	// The summary is read before the head is written, so that publishing conflicts with any later writer's summary.
	public, err := s.configMaps(SystemNamespace).get(ctx, head.Name)
	if err != nil {
		return err
	}
	_, alreadyStale := s.staleSummaries.LoadOrStore(r.Key, true)
	err = s.writeHead(ctx, r, head, root)
	if errors.Is(err, ErrChanged) && !alreadyStale {
		s.staleSummaries.Delete(r.Key)
	}
	if err != nil {
		return err
	}
	if err := s.publishSummary(ctx, r, head.Annotations[summaryAnnotation], public); err != nil {
		return fmt.Errorf("publishing its summary: %w", err)
	}
	s.staleSummaries.Delete(r.Key)
	return nil
}

func (s *Store) writeHead(ctx context.Context, r *Record, head *corev1.Secret, root BlobRef) error {
	written, err := s.putSecret(ctx, head, r.resourceVersion, r.Format)
	if err != nil {
		return err
	}
	if r.root != root {
		delete(r.blobs, r.root.Digest)
	}
	r.resourceVersion, r.uid, r.root = written.ResourceVersion, written.UID, root
	return nil
}

func encodeHead(r *Record) (*corev1.Secret, BlobRef, error) {
	root, err := addBlob(r, r, 0, maxInlineRoot)
	if err != nil {
		return nil, root, err
	}
	head := &corev1.Secret{ObjectMeta: recordMeta(r.Key, headName(r.Key.Name), headRecord), Type: recordType, Data: map[string][]byte{}}
	for _, ref := range append(r.blobRefs(), root) {
		if ref.Parts == 0 {
			head.Data[ref.Digest] = r.blobs[ref.Digest]
		}
	}
	head.Data[rootKey], err = json.Marshal(root)
	if err != nil {
		return nil, root, err
	}
	summary, err := json.Marshal(r.Summary())
	head.Annotations = map[string]string{summaryAnnotation: string(summary)}
	return head, root, err
}

// putSecret creates a Secret or replaces the given version of it, and returns the result's metadata.
func (s *Store) putSecret(ctx context.Context, secret *corev1.Secret, version string, format int) (metav1.ObjectMeta, error) {
	secret.ResourceVersion = version
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, formatAnnotation, strconv.Itoa(format))
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, writeAnnotation, rand.Text())
	written, err := s.client.Put(ctx, Secrets, secret)
	if !isConflict(err) {
		return written, err
	}
	live, err := s.secrets(secret.Namespace).get(ctx, secret.Name)
	if err != nil {
		return written, err
	}
	if live == nil || live.Annotations[writeAnnotation] != secret.Annotations[writeAnnotation] {
		return written, ErrChanged
	}
	return live.ObjectMeta, nil
}

// Delete removes a record, damaged or not, and keeps its generated secrets. The caller holds its lock.
func (s *Store) Delete(ctx context.Context, key Key) error {
	if key.ClusterScoped() {
		if err := s.configMaps(key.Namespace).delete(ctx, headName(key.Name), ""); err != nil {
			return err
		}
	}
	if err := s.secrets(key.Namespace).delete(ctx, headName(key.Name), ""); err != nil {
		return err
	}
	s.staleSummaries.Delete(key)
	return s.Tidy(ctx, NewRecord(key))
}

func readError(namespace string, err error) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	where, advice := "namespace "+namespace, "Ask for permission to read Secrets there, which the edit role has, or name another namespace with -n"
	if namespace == "" {
		where, advice = "all namespaces", "Ask for permission to list Secrets across the cluster, or keep to one namespace, with -n in place of -A"
	}
	return fmt.Errorf("can't tell what is installed in %s: kpkg's records are Secrets, and %w\n%s", where, err, advice)
}
