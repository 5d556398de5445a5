// Package apply is the backend that writes to the cluster. It holds each write to the approved plan, and journals it before making it.
package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/health"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/reach"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/installer/txn"
)

// minUnwindTimeout keeps a short --timeout from failing the way back too.
const minUnwindTimeout = 2 * time.Minute

// Config is what a [Backend] works with.
type Config struct {
	Instance *instance.Instance
	// Release is the one whose objects are applied, or nil.
	Release *instance.Release
	Journal *instance.Journal
	Client  cluster.Client
	Kinds   *cluster.Kinds
	Report  event.Reporter

	Policy ssa.Policy
	// Timeout bounds each wait.
	Timeout time.Duration

	// Approval, Planned and Warned are the plan's writes, its objects and its warnings. Outside a transaction they are empty.
	Approval approval.Approval
	Planned  object.Inventory
	Warned   []string
	// Unguarded allows every write, for work that nobody has been asked about.
	Unguarded bool
	// QuietConflicts doesn't warn of the fields that are taken from others.
	QuietConflicts bool
}

// Backend is the [txn.Backend] of a real run.
type Backend struct {
	config   Config
	inst     *instance.Instance
	journal  *instance.Journal
	writer   cluster.Writer
	progress *progress
	router   *reach.Router
	rules
}

// rules are what differs between the backends for a change's work, its check and its unwinding.
type rules struct {
	applier *ssa.Applier
	gate    *approval.Gate
	timeout time.Duration
	// jobSuffix follows the transaction's ID on a Job, so that undo code doesn't take up the Job that it is to undo.
	jobSuffix string
	// provesWrites makes a wait last until the Jobs that were written end, and new pods without probes have stayed up.
	provesWrites bool
	// clearsRollouts deletes the pods that hold up any StatefulSet which the change wrote, not only those that the plan showed.
	clearsRollouts bool
	// canBeUnwound is false for the unwinding itself.
	canBeUnwound bool
	// reportsCalls reports each command and request as progress.
	reportsCalls bool
}

// progress is what the backends of one instance have done so far.
type progress struct {
	mu sync.Mutex
	// unready holds the objects that were written, and not yet seen ready.
	unready sets.Set[object.ID]
	// ranJobs holds the Jobs that were followed, so that running one again starts it anew.
	ranJobs sets.Set[object.ID]
	// jobVersions holds the resource version at which each applied Job was last seen.
	jobVersions map[object.ID]string
	// outlived holds the Jobs whose work has ended, and whose sidecars are yet to be stopped.
	outlived map[object.Target]health.Health
	// firstStates holds objects as they were before this run wrote them, in case it goes on to patch or delete them.
	firstStates map[object.ID]*object.Object
}

// firstState returns the first state of an object that it has been given.
func (p *progress) firstState(live *object.Object) *object.Object {
	p.mu.Lock()
	defer p.mu.Unlock()
	id := object.IDOf(live)
	p.firstStates[id] = cmp.Or(p.firstStates[id], live)
	return p.firstStates[id]
}

// noteJob notes the version of a live object, which may be nil, if it is a Job.
func (p *progress) noteJob(live *object.Object) {
	if live == nil || !object.Is(live, object.KindJob) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.jobVersions[object.IDOf(live)] = live.GetResourceVersion()
}

func (p *progress) jobVersion(id object.ID) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.jobVersions[id]
}

func (p *progress) setUnready(id object.ID, unready bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if unready {
		p.unready.Insert(id)
	} else {
		p.unready.Delete(id)
	}
}

// New returns the backend for an instance's work.
func New(config Config) *Backend {
	b := &Backend{
		config: config, inst: config.Instance, journal: config.Journal, writer: cluster.ShieldWrites(config.Client),
		progress: &progress{
			unready: sets.New[object.ID](), ranJobs: sets.New[object.ID](),
			jobVersions: map[object.ID]string{}, firstStates: map[object.ID]*object.Object{}, outlived: map[object.Target]health.Health{},
		},
		rules: rules{timeout: config.Timeout, provesWrites: true, canBeUnwound: true, reportsCalls: true},
	}
	b.router = &reach.Router{Client: config.Client, Find: b.findEndpoint, Warn: b.Warn}
	if earlier := config.Instance.Record.Pending; earlier != nil {
		b.progress.unready.Insert(earlier.Touched...)
	}
	if !config.Unguarded {
		b.gate = approval.NewGate(&b.config.Approval)
	}
	warn := b.Warn
	if config.QuietConflicts {
		warn = func(string) {}
	}
	b.applier = b.inst.NewApplier(config.Release, config.Policy, config.Kinds, config.Report.Redactor, warn)
	return b
}

// ForCheck implements [txn.Backend].
func (b *Backend) ForCheck() txn.Backend {
	check := *b
	check.gate, check.reportsCalls = b.gate.Open(), false
	return checkBackend{&check}
}

// ForUnwind implements [txn.Backend].
func (b *Backend) ForUnwind() txn.Backend {
	unwind := *b
	unwind.rules = rules{
		applier: b.applier.WithPolicy(b.config.Policy.ForUnwind()), gate: b.gate.Open(),
		timeout: max(b.timeout, minUnwindTimeout), jobSuffix: "-undo", clearsRollouts: true, reportsCalls: true,
	}
	return &unwind
}

// ForRestore implements [txn.Backend].
func (b *Backend) ForRestore() txn.Backend {
	restore := *b
	restore.gate = nil
	return &restore
}

// Get implements [effects.Reader].
func (b *Backend) Get(ctx context.Context, target object.Target) (*object.Object, error) {
	return b.config.Client.Get(ctx, target.Resource, target.Namespace, target.Name)
}

// List implements [effects.Reader].
func (b *Backend) List(ctx context.Context, query cluster.Query) ([]*object.Object, error) {
	return b.config.Client.List(ctx, query)
}

// Lookup implements [effects.Reader].
func (b *Backend) Lookup(ctx context.Context, targets []object.Target) (map[object.ID]cluster.Found, error) {
	return b.config.Client.Lookup(ctx, targets, b.inst.Selector())
}

// Facts implements [effects.Reader].
func (b *Backend) Facts(ctx context.Context) (protocol.Facts, error) {
	return cluster.Facts(ctx, b.config.Kinds, b.List, b.inst.Scope)
}

// Capabilities implements [effects.Reader].
func (b *Backend) Capabilities(ctx context.Context) (rendering.Capabilities, error) {
	return b.config.Kinds.Capabilities(ctx)
}

// Offline implements [effects.Reader].
func (b *Backend) Offline() bool { return false }

// LookedUp implements [effects.Listener]. The plan has listed it.
func (b *Backend) LookedUp(string) {}

// BeforeAccess implements [effects.Reader].
func (b *Backend) BeforeAccess(effects.Access) error { return nil }

// Denied implements [effects.Reader].
func (b *Backend) Denied(cause error) error { return effects.Forbidden(cause) }

// Unforeseen implements [effects.Actor].
func (b *Backend) Unforeseen(string) error {
	return errors.New("the program said that it lacks a result, though this run gave it all")
}

// DependsOn implements [effects.Actor].
func (b *Backend) DependsOn(string) {}

// Provisional implements [txn.Backend].
func (b *Backend) Provisional() bool { return false }

// Work implements [effects.Listener].
func (b *Backend) Work(text string) { b.Progress(text) }

// Progress implements [effects.Listener].
func (b *Backend) Progress(text string) { b.config.Report.Progress(b.inst.Key, text) }

// Log implements [effects.Listener].
func (b *Backend) Log(line string) { b.config.Report.Log(b.inst.Key.Name, line) }

// Warn implements [effects.Listener]. It doesn't repeat a warning of the plan.
func (b *Backend) Warn(text string) {
	if !slices.Contains(b.config.Warned, text) {
		b.config.Report.Warn(b.inst.Key.Name, text)
	}
}

// StoreSecret implements [effects.Writer].
func (b *Backend) StoreSecret(ctx context.Context, name string, recovered bool) error {
	b.Work(secret.StoringWork(name, recovered))
	return b.SaveRenewed(ctx, nil)
}

// SaveRenewed implements [txn.Backend].
func (b *Backend) SaveRenewed(ctx context.Context, renewed map[string]string) error {
	ctx, done := cluster.Shield(ctx)
	defer done()
	return b.inst.Secrets.Save(ctx, renewed)
}

// DeleteSecrets implements [txn.Backend].
func (b *Backend) DeleteSecrets(ctx context.Context, prefix string) error {
	ctx, done := cluster.Shield(ctx)
	defer done()
	return b.inst.Secrets.Delete(ctx, prefix)
}
