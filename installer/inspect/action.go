package inspect

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/apply"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

const (
	// jobAfterlife is how long the cluster keeps the finished Job of a read-only action that was killed.
	jobAfterlife = time.Minute
	// maxHeldLogLines is how much of the end of its logs a read-only action shows when it fails.
	maxHeldLogLines = 50
	maxJobName      = 63
)

// RunReadOnly runs a read-only action of an installed instance, and returns its notes.
// It takes no lock and leaves the record as it is, so it may run beside a change.
func (in Inspector) RunReadOnly(ctx context.Context, inst instance.Instance, call protocol.ActionCall) (notes []string, err error) {
	if err := in.admitReadOnly(inst); err != nil {
		return nil, err
	}
	// The action must not wait for the rollouts of a pending change, which may never end.
	inst.Record, err = inst.Record.Clone()
	if err != nil {
		return nil, err
	}
	inst.Record.Pending = nil
	logs := &heldLogs{sink: in.Report.Sink}
	in.Report.Sink = logs.take
	s := &subject{in: in, inst: &inst, kinds: cluster.NewKinds(in.Client)}
	config, err := s.backendConfig()
	if err != nil {
		return nil, err
	}
	base := apply.New(config)
	call.ReadOnly = true
	made, err := s.newRunner(config.Journal, readOnlyBackend{base.ForCheck(), in.Options.Timeout}).Run(ctx, effects.Call{
		Release: inst.Current, Start: protocol.Start{Entry: protocol.EntryAction, Action: &call}, Steps: state.ScopeRun, Exports: inst.Current.Output.Exports,
	})
	if err != nil {
		logs.release()
	}
	if unchecked, ok := errors.AsType[*cluster.UncheckedError](err); ok {
		err = fmt.Errorf("the action couldn't use %s: %s", unchecked.Target, unchecked.Reason)
	}
	return made.Notes, cmp.Or(err, s.deleteJobs(ctx, base, config.Journal))
}

// admitReadOnly refuses an instance whose installed program may find nothing to work on, or another namespace's objects.
func (in Inspector) admitReadOnly(inst instance.Instance) error {
	pending := inst.Record.Pending
	switch {
	case pending != nil && (inst.Current == nil || pending.Operation.Removes()):
		return &instance.UnfinishedError{Key: inst.Key, Pending: pending}
	case inst.Record.IsMoved():
		return fmt.Errorf("%s has yet to finish its move to this namespace\nRun `kpkg recover%s` first", inst.Key.Name, inst.Key.NamespaceFlag())
	case pending != nil:
		in.Report.Warn(inst.Key.Name, fmt.Sprintf("it has an unfinished change: %s. The action is that of %s", instance.DescribePending(pending), inst.Current.Version))
	}
	return nil
}

// readOnlyBackend is for an action that holds no lock, and has no journal to be cleaned up by.
type readOnlyBackend struct {
	effects.Backend
	timeout time.Duration
}

func (b readOnlyBackend) StoreSecret(_ context.Context, name string, recovered bool) error {
	if recovered {
		return nil
	}
	return fmt.Errorf("the read-only action asks for the secret %s, which the instance has never generated", name)
}

// RunJob gives the Job a name of its own, so that it replaces none of another run. The cluster deletes it if kpkg is killed.
func (b readOnlyBackend) RunJob(ctx context.Context, job object.Item) (protocol.Reply, error) {
	suffix := "-" + strings.ToLower(rand.Text()[:6])
	job.Name = strings.TrimRight(job.Name[:min(len(job.Name), maxJobName-len(suffix))], ".") + suffix
	job.Manifest = job.Manifest.DeepCopy()
	job.Manifest.SetName(job.Name)
	err := unstructured.SetNestedField(job.Manifest.Object, int64(jobAfterlife.Seconds()), object.JobTTLPath...)
	deadline := []string{"spec", "activeDeadlineSeconds"}
	if err == nil && object.Field[*int64](job.Manifest, deadline...) == nil {
		err = unstructured.SetNestedField(job.Manifest.Object, int64((b.timeout + jobAfterlife).Seconds()), deadline...)
	}
	if err != nil {
		return protocol.Reply{}, fmt.Errorf("the program gave a bad Job: %w", err)
	}
	return b.Backend.RunJob(ctx, job)
}

// heldLogs keeps logs back until they are needed to explain a failure. An action's notes usually repeat them.
type heldLogs struct {
	sink func(event.Event)
	mu   sync.Mutex
	held []event.Event
}

func (l *heldLogs) take(e event.Event) {
	if e.Kind != event.Log {
		l.sink(e)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = append(l.held[max(0, len(l.held)+1-maxHeldLogLines):], e)
}

func (l *heldLogs) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.held {
		l.sink(e)
	}
}
