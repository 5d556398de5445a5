package state

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/internal/parallel"
)

// NotRecordSelector matches the objects that have an instance's label, and are no part of a record.
const NotRecordSelector = InstanceLabel + ",!" + recordLabel

// Listing is an instance with the objects of its installed revision.
type Listing struct {
	Summary Summary
	// Record is nil if it is unreadable, which Fault then says, or if the user may read only the summary.
	Record  *Record
	Fault   error
	Objects []json.RawMessage
}

// ListWithObjects is [Store.List] that also reads the records, in requests that don't grow with their number.
// One that is unreadable hides no other.
func (s *Store) ListWithObjects(ctx context.Context, namespace string) ([]Listing, error) {
	var shared []Listing
	var sharing errgroup.Group
	if namespace != "" && namespace != SystemNamespace {
		sharing.Go(func() (err error) {
			shared, err = s.listingsIn(ctx, SystemNamespace)
			if apierrors.IsForbidden(err) {
				shared, err = s.publicListings(ctx)
			}
			return err
		})
	}
	listings, err := s.listingsIn(ctx, namespace)
	if err := cmp.Or(readError(namespace, err), sharing.Wait()); err != nil {
		return nil, err
	}
	listings = append(listings, shared...)
	slices.SortFunc(listings, func(a, b Listing) int { return a.Summary.Key().Compare(b.Summary.Key()) })
	return listings, nil
}

// publicListings has only the summaries of the cluster-scoped instances. A user who may not read those is shown none.
func (s *Store) publicListings(ctx context.Context) (listings []Listing, err error) {
	err = s.configMaps(SystemNamespace).eachMetadata(ctx, recordLabel+"="+summaryRecord, func(item metav1.PartialObjectMetadata) error {
		if _, named := keyOf(item.ObjectMeta); !named {
			return nil
		}
		summary, err := s.readSummary(ctx, item.ObjectMeta)
		listings = append(listings, Listing{Summary: summary})
		return err
	})
	return listings, ignore(err, apierrors.IsForbidden)
}

func (s *Store) listingsIn(ctx context.Context, namespace string) ([]Listing, error) {
	var heads []*corev1.Secret
	err := s.secrets(namespace).each(ctx, recordLabel+"="+headRecord, func(head *corev1.Secret) error {
		if _, named := keyOf(head.ObjectMeta); named {
			heads = append(heads, head)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	listings := make([]Listing, len(heads))
	err = parallel.Each(ctx, heads, func(i int, head *corev1.Secret) (err error) {
		l := &listings[i]
		key, _ := keyOf(head.ObjectMeta)
		l.Record, l.Fault = s.decode(ctx, key, head)
		l.Summary, err = summaryOf(head.ObjectMeta, func(Key) (*Record, error) { return l.Record, l.Fault })
		return cmp.Or(err, ignore(l.Fault, Unreadable))
	})
	if err == nil {
		err = s.prefetchOutputs(ctx, namespace, listings)
	}
	if err != nil {
		return nil, err
	}
	return listings, parallel.Each(ctx, listings, func(i int, l Listing) error {
		if l.Record == nil || l.Record.Current() == nil {
			return nil
		}
		output, err := s.Output(ctx, l.Record, l.Record.Current())
		listings[i].Objects = output.Objects
		if err != nil {
			listings[i].Record, listings[i].Fault = nil, err
		}
		return ignore(err, Unreadable)
	})
}

// prefetchOutputs reads with one list the installed outputs that take one part each. The list brings the parts of earlier
// revisions too, so it leaves out the instances with larger outputs.
func (s *Store) prefetchOutputs(ctx context.Context, namespace string, listings []Listing) error {
	wanted, large := map[Key]*Record{}, map[string]bool{}
	for _, l := range listings {
		if l.Record == nil || l.Record.Current() == nil {
			continue
		}
		switch key, ref := l.Record.Key, l.Record.Current().Output; {
		case ref.Parts == 1:
			wanted[Key{key.Namespace, ref.partName(key.Name, 0)}] = l.Record
		case ref.Parts > 1:
			large[key.Name] = true
		}
	}
	if len(wanted) <= 1 {
		return nil
	}
	selector := recordLabel + "=" + partRecord
	if len(large) > 0 {
		selector += "," + InstanceLabel + " notin (" + strings.Join(slices.Sorted(maps.Keys(large)), ",") + ")"
	}
	return s.secrets(namespace).each(ctx, selector, func(part *corev1.Secret) error {
		if record := wanted[Key{part.Namespace, part.Name}]; record != nil {
			record.blobs[record.Current().Output.Digest] = part.Data[partKey]
		}
		return nil
	})
}
