package instance

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"golang.org/x/sync/errgroup"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/locks"
)

// Store reads and locks instances for one command.
type Store struct {
	Records *state.Store
	Locks   *locks.Locker
	Cluster cluster.Reader
	// Redactor is told the secrets of each instance that is read.
	Redactor *secret.Redactor
	// User returns the server's name for the user.
	User func() string
	// Timeout bounds the wait for a lock.
	Timeout time.Duration
	// Preview says that the command only shows a diff, and so waits for no lock.
	Preview bool
	// AllowClusterWide takes a record's word that its chart or manifests may reach outside their namespace.
	AllowClusterWide bool
}

// Load reads an instance in order to change it, once no live run holds its lock.
func (s *Store) Load(ctx context.Context, key state.Key) (Instance, error) {
	read := s.readIdle
	if s.Preview {
		read = s.Read
	}
	inst, err := read(ctx, key)
	if err != nil {
		return Instance{}, err
	}
	return inst, s.identifyKept(ctx, &inst)
}

// LoadEach loads instances side by side, so that it waits only once for locks that are dead.
func (s *Store) LoadEach(ctx context.Context, keys []state.Key) ([]Instance, error) {
	for _, key := range keys {
		s.Locks.Expect(key)
	}
	instances := make([]Instance, len(keys))
	return instances, parallel.Each(ctx, keys, func(i int, key state.Key) (err error) {
		instances[i], err = s.Load(ctx, key)
		return err
	})
}

// readIdle reads the record while it looks for leases. If either shows another run's work, it waits for that run and reads again.
func (s *Store) readIdle(ctx context.Context, key state.Key) (Instance, error) {
	var idle bool
	var looking errgroup.Group
	looking.Go(func() (err error) {
		idle, err = s.Locks.SeemsIdle(ctx, key)
		return err
	})
	inst, readErr := s.Read(ctx, key)
	if err := looking.Wait(); err != nil {
		return Instance{}, err
	}
	// A record also seems damaged if a run deletes its parts while it is read.
	if readErr != nil && !state.Unreadable(readErr) {
		return Instance{}, readErr
	}
	settled := readErr == nil && inst.Record.Pending == nil && !inst.Untidy
	if idle && settled {
		return inst, nil
	}
	waiting, cancel := cluster.WithTimeout(ctx, s.Timeout)
	defer cancel()
	deadLease, err := s.Locks.AwaitIdle(waiting, key)
	if err != nil {
		return Instance{}, err
	}
	inst, err = s.Read(ctx, key)
	inst.Untidy = inst.Untidy || deadLease
	return inst, err
}

// Read reads an instance as it is now. If it has no record, it gets an empty one.
func (s *Store) Read(ctx context.Context, key state.Key) (Instance, error) {
	record, err := s.Records.Load(ctx, key)
	if err != nil {
		return Instance{}, err
	}
	return s.open(ctx, record)
}

func (s *Store) open(ctx context.Context, record *state.Record) (Instance, error) {
	inst := s.New(record)
	committed, err := s.committedElsewhere(ctx, record)
	if err != nil {
		return Instance{}, err
	}
	if committed {
		record.Commit()
		inst.Untidy = true
	}
	if err := s.readReleases(ctx, &inst); err != nil {
		return inst, err
	}
	if inst.Latest != nil && inst.Latest.Output.Chart != nil && inst.Latest.Output.Chart.Draws {
		// Any object may hold what the chart has drawn, so the redactor must know that.
		if _, err := inst.Secrets.Exists(ctx); err != nil {
			return inst, err
		}
	}
	if err := s.SettleRemotes(ctx, &inst); err != nil {
		return inst, err
	}
	err = s.settleReach(ctx, &inst)
	return inst, err
}

// New returns the instance of a record, with no releases.
func (s *Store) New(record *state.Record) Instance {
	return Instance{
		Scope:  object.Scope{Key: record.Key, Namespace: record.Namespace},
		Record: record, Secrets: secret.NewGenerated(s.Records, record.Key, s.Redactor),
	}
}

// committedElsewhere reports whether a prepared change has committed, which its first member's record decides.
// If that record is unreadable or forbidden, the change stays pending, and resuming it does its work again.
func (s *Store) committedElsewhere(ctx context.Context, record *state.Record) (bool, error) {
	pending := record.Pending
	if pending == nil || !pending.Prepared || pending.Members[0] == record.Key {
		return false, nil
	}
	first, err := s.Records.Load(ctx, pending.Members[0])
	if state.Unreadable(err) || apierrors.IsForbidden(err) {
		return false, nil
	}
	return err == nil && first.Committed(pending.Transaction), err
}

func (s *Store) readReleases(ctx context.Context, inst *Instance) (err error) {
	record := inst.Record
	inst.Latest, err = s.Release(ctx, record, record.Latest())
	if err != nil {
		return err
	}
	if record.Installed {
		inst.Current = inst.Latest
	}
	inst.LastRun = inst.Latest
	if inst.Latest == nil {
		inst.LastRun, err = s.Release(ctx, record, record.Undone)
	}
	if err == nil && record.Pending != nil {
		inst.Unfinished, err = s.Release(ctx, record, record.Pending.Target)
	}
	if err != nil || !s.Preview || inst.Latest == nil || !mayHoldSecrets(inst.Latest) {
		return err
	}
	// A live object may still hold an earlier revision's secret. Reading the revision keeps that out of the diff.
	for _, revision := range record.Revisions[:len(record.Revisions)-1] {
		if _, err := s.Release(ctx, record, &revision); err != nil {
			return err
		}
	}
	return nil
}

// Release reads the release of a revision. It is nil for a nil revision.
func (s *Store) Release(ctx context.Context, record *state.Record, revision *state.Revision) (*Release, error) {
	if revision == nil {
		return nil, nil
	}
	input, err := s.Records.Input(ctx, record, revision)
	if err != nil {
		return nil, err
	}
	output, err := s.Records.Output(ctx, record, revision)
	if err != nil {
		return nil, err
	}
	rel := &Release{Release: revision.Release, Stored: true, Relations: revision.Relations, Input: input, Output: output}
	if err := rel.configure(nil, s.Redactor); err != nil {
		return nil, state.Damaged(record.Key, err)
	}
	return rel, nil
}

// identifyKept gives UIDs to kept objects that the record lists by name alone, or that were restored along with it.
// An object that is newer than the record can't be the one that it meant.
func (s *Store) identifyKept(ctx context.Context, inst *Instance) error {
	record := inst.Record
	var unidentified []object.ID
	for _, kept := range record.Kept {
		if kept.UID == "" || record.IsCopy {
			unidentified = append(unidentified, kept.ObjectID)
		}
	}
	targets := cluster.LocateReachable(ctx, s.Cluster, inst.Scope, unidentified)
	found, err := s.Cluster.Lookup(ctx, targets, inst.Selector())
	for _, target := range targets {
		live := found[target.ID()].Object
		if live == nil {
			continue
		}
		isMeant := !live.GetCreationTimestamp().After(record.Written)
		if record.IsCopy {
			isMeant = record.RestoredWith(live)
		}
		if isMeant {
			record.KeptObject(target.ID()).UID = live.GetUID()
		}
	}
	return err
}

// BoundData returns, by requirement, the present data of the providers that have a binding for an instance.
func (s *Store) BoundData(ctx context.Context, inst *Instance) (map[string]state.DataRef, error) {
	data := map[string]state.DataRef{}
	for requirement, key := range inst.Record.Summary().Relations.Uses {
		if key.ClusterScoped() {
			continue
		}
		provider, err := s.Records.Load(ctx, key)
		if state.Unreadable(err) || apierrors.IsForbidden(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if binding := provider.BindingOf(inst.Key, inst.Namespace); binding != nil {
			data[requirement] = provider.DataFor(*binding)
		}
	}
	return data, nil
}

// DependentsData finds the installed instances that have run steps on a provider's data.
// It maps each one to the data that its latest such step saw.
func (s *Store) DependentsData(ctx context.Context, record *state.Record) (map[state.Key]state.DataRef, error) {
	provider := record.Key
	if provider.ClusterScoped() {
		return nil, nil
	}
	records, _, err := s.Records.LoadAll(ctx, provider.Namespace)
	for _, binding := range record.Bindings {
		if binding.Remote == nil || err != nil {
			continue
		}
		remote, loadErr := s.Records.Load(ctx, binding.Remote.Key)
		if loadErr == nil {
			records = append(records, remote)
		} else if !state.Unreadable(loadErr) && !apierrors.IsForbidden(loadErr) {
			err = loadErr
		}
	}
	seen := map[state.Key]state.DataRef{}
	byRevision := func(a, b state.Step) int { return a.Revision - b.Revision }
	for _, record := range records {
		for _, step := range slices.SortedStableFunc(slices.Values(record.Steps), byRevision) {
			for _, data := range step.Data {
				if data.Provider == provider.From(record.Namespace) && record.Installed {
					seen[record.Key] = data
				}
			}
		}
	}
	return seen, err
}
