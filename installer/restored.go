package installer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// Restored is an instance whose record a backup tool has made, and that is yet to be taken up.
type Restored struct {
	// From is the namespace of the original. It is empty if that is the same.
	From string
	// Outside lists the original's objects beyond its namespace that pass to the copy.
	Outside []object.ID
	// ValuesNameOriginal says that one of the user's values holds the name of the original's namespace.
	ValuesNameOriginal bool

	instance.Instance
	// toMark holds the objects that still bear the original's mark.
	toMark []object.Target
}

// FindRestored reads the restored instances of a namespace. It writes nothing.
func (in *Installer) FindRestored(ctx context.Context, namespace string) ([]*Restored, error) {
	records, unreadable, err := in.store.Records.LoadAll(ctx, namespace)
	if err != nil {
		return nil, err
	}
	var found []*Restored
	for _, record := range records {
		if !record.IsCopy {
			continue
		}
		inst, err := in.store.Load(ctx, record.Key)
		if err != nil {
			return nil, in.redact(err)
		}
		found = append(found, &Restored{Instance: inst})
	}
	for _, fault := range unreadable {
		if !fault.Moved {
			in.report.Warn(fault.Key.Name, "is left out, as "+fault.Error())
			continue
		}
		moved, err := in.loadMoved(ctx, fault.Key)
		if err != nil {
			return nil, in.redact(err)
		}
		found = append(found, moved)
	}
	return found, nil
}

func (in *Installer) loadMoved(ctx context.Context, key state.Key) (*Restored, error) {
	inst, from, err := in.store.LoadMoved(ctx, key)
	if err != nil {
		return nil, err
	}
	r := &Restored{Instance: inst, From: from}
	r.ValuesNameOriginal = inst.Latest != nil && bytes.Contains(inst.Latest.Input.Values, []byte(from))
	original := state.Key{Namespace: from, Name: key.Name}
	// Any editor can write such a record, so it takes nothing that the original still has.
	source, sourceErr := in.store.Read(ctx, original)
	originalIsGone := in.config.AllowClusterWide && sourceErr == nil && !source.Record.Stored()
	var originals []object.ID
	if sourceErr == nil {
		originals = source.RecordedIDs()
	}
	targets := cluster.LocateReachable(ctx, in.config.Cluster, inst.Scope, inst.RecordedIDs())
	found, err := in.config.Cluster.Lookup(ctx, targets, inst.Selector())
	for _, target := range targets {
		live, isOutside := found[target.ID()].Object, target.Namespace != key.Namespace
		if live == nil || object.OwnerOf(live) != original || slices.Contains(originals, target.ID()) {
			continue
		}
		if isOutside && !originalIsGone {
			continue
		}
		if isOutside {
			r.Outside = append(r.Outside, target.ID())
		}
		r.toMark = append(r.toMark, target)
	}
	return r, err
}

// TakeUp makes restored objects their records' own, and saves the records. If it is cut short, it can be done again.
func (in *Installer) TakeUp(ctx context.Context, restored []*Restored) error {
	return in.redact(parallel.Each(ctx, restored, func(_ int, r *Restored) error {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, object.OwnerAnnotation, r.Key.String())
		return in.store.LockUnchanged(ctx, r.Record, func(ctx context.Context) error {
			for _, target := range r.toMark {
				_, err := in.config.Cluster.Patch(ctx, target, types.MergePatchType, patch, cluster.WriteOptions{Manager: r.Manager()})
				if err != nil && !apierrors.IsNotFound(err) {
					return fmt.Errorf("%s: %w", target.ID(), err)
				}
			}
			return in.store.Tidy(ctx, r.Record)
		})
	}))
}

// Rehome plans to run again, as they are installed, the programs whose objects were made for another namespace.
func (in *Installer) Rehome(ctx context.Context, place installed.Place) (*plan.Plan, error) {
	records, _, err := in.store.Records.LoadAll(ctx, place.Namespace)
	if err != nil {
		return nil, err
	}
	var requests []UpgradeRequest
	var notices []string
	for _, record := range records {
		switch pending := record.Pending; {
		case !record.IsMoved():
		case pending != nil && (pending.Target == nil || pending.Target.Moved):
			notices = append(notices, fmt.Sprintf("%s was backed up in the middle of a change: finish or undo that, and run this again", record.Key.Name))
		default:
			requests = append(requests, UpgradeRequest{Name: record.Key.Name, keepsVersion: true})
		}
	}
	if len(requests) == 0 {
		return plan.Empty(notices...), nil
	}
	p, err := in.retarget(ctx, place, requests, nil, state.OpUpgrade)
	if err == nil {
		p.Notices = append(p.Notices, notices...)
	}
	return p, err
}

// IsMoved reports whether an instance's record, or its objects, are still as they were made for another namespace.
func (in *Installer) IsMoved(ctx context.Context, key state.Key) bool {
	record, err := in.store.Records.Load(ctx, key)
	if fault, ok := errors.AsType[*state.UnreadableError](err); ok {
		return fault.Moved
	}
	return err == nil && record.IsMoved()
}
