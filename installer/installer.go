// Package installer turns commands into goals, and wires together the packages under it,
// which choose, plan and carry out the changes. None of them is for import.
package installer

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/installer/choose"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/inspect"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/installer/program"
	"kpkg.dev/kpkg/installer/render"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/locks"
)

// Catalog is the repositories and registries that packages come from.
type Catalog interface {
	choose.Catalog
	program.Catalog
}

// Config holds what an [Installer] works with.
type Config struct {
	// Cluster and Records are nil for work that needs no cluster.
	Cluster cluster.Client
	Records state.Client
	Catalog Catalog
	Runtime program.Runtime
	Charts  rendering.Engine
	// CacheDir holds the files of running commands.
	CacheDir string
	// Report is told of progress, from any goroutine.
	Report func(event.Event)
	Options
}

// Options holds the user's choices for one command.
type Options struct {
	// Timeout bounds each wait: for a lock, a rollout, a Job or a command.
	Timeout time.Duration
	NoWait  bool
	// Preview says that the plan will only be shown: it validates every object, and waits for no lock.
	Preview    bool
	KeepFailed bool
	// Apart runs the members of a plan that don't depend on each other in transactions of their own.
	Apart bool
	// TransactionPrefix starts the ID of each new transaction.
	TransactionPrefix string
	// Disposable says that the caller purges whatever fails, and shows the plan to nobody.
	// The run is then not held to it, and a failure is not undone and comes with no advice.
	Disposable bool
	// ForceConflicts overwrites fields that someone else has set.
	ForceConflicts bool
	// Recreate deletes and makes anew an object whose immutable field changes.
	Recreate bool
	// Adopt takes over objects that kpkg didn't make.
	Adopt bool
	// Regenerate makes new values for generated secrets that are lost for good.
	Regenerate bool
	// ShareSummaries lets every authenticated user read the summaries of cluster-scoped instances, on GKE too.
	ShareSummaries bool
	// DiffOnly says that a preview is only to find differences, so that the permissions to make them don't matter.
	DiffOnly bool
	NoHooks  bool
	// RunJobs lets a check run its Jobs outside a transaction, where it otherwise may write nothing.
	RunJobs bool
	// AllowBrokenLinks makes warnings of the links that would stop a plan.
	AllowBrokenLinks bool
	// AllowClusterWide takes a record's word that its chart or manifests may reach outside their namespace.
	AllowClusterWide bool
	// Prereleases lets the resolver choose them, and NoRecommends leaves recommendations out.
	Prereleases, NoRecommends bool
	// Provided maps what is there without kpkg to its version, which may be empty.
	Provided map[string]string
	// AllowNative names the packages whose native programs may run.
	AllowNative []string
	// From stands in for the installed programs of the same package.
	From *registry.Package
	// HelperImage is that of the pods which copy claims' files. Empty is the default.
	HelperImage string
}

// Installer serves one command against one cluster.
type Installer struct {
	config Config
	store  *instance.Store
	report event.Reporter
	// keepGoing is [plan.Options.KeepGoing].
	keepGoing bool
}

// New returns an installer. It sends nothing; ctx bounds later background reads.
func New(ctx context.Context, config Config) *Installer {
	report := event.Reporter{Sink: config.Report, Redactor: &secret.Redactor{}}
	records := state.NewStore(config.Records)
	locker := locks.New(records, filepath.Join(config.CacheDir, "runs"), func(key state.Key, holder string) {
		report.Warn(key.Name, "waiting for the lock held by "+holder)
	})
	return &Installer{config: config, report: report, store: &instance.Store{
		Records: records, Locks: locker, Cluster: config.Cluster, Redactor: report.Redactor,
		User:    sync.OnceValue(func() string { return config.Cluster.User(ctx) }),
		Timeout: config.Timeout, Preview: config.Preview, AllowClusterWide: config.AllowClusterWide,
	}}
}

// Config returns what the installer was made with. Change it and call [New] for an installer with other options.
func (in *Installer) Config() Config { return in.config }

// Store returns the cluster's instances.
func (in *Installer) Store() *instance.Store { return in.store }

// Inspector returns what looks at instances, and repairs them.
func (in *Installer) Inspector() inspect.Inspector {
	c := in.config
	return inspect.Inspector{
		Store: in.store, Client: c.Cluster, Programs: c.programs(), Report: in.report,
		Options: inspect.Options{Timeout: c.Timeout, NoWait: c.NoWait, Recreate: c.Recreate, RunJobs: c.RunJobs},
	}
}

// Renderer returns what runs programs with no cluster.
func (c Config) Renderer() render.Renderer {
	return render.Renderer{Catalog: c.Catalog, Programs: c.programs(), Report: event.Reporter{Sink: c.Report, Redactor: &secret.Redactor{}}}
}

func (c Config) programs() program.Loader {
	return program.Loader{Catalog: c.Catalog, Runtime: c.Runtime, Charts: c.Charts, From: c.From, AllowNative: c.AllowNative, Disposable: c.Disposable}
}

func (in *Installer) chooser() choose.Chooser {
	c := in.config
	return choose.Chooser{Store: in.store, Access: c.Cluster, Catalog: c.Catalog, Programs: c.programs(), Options: c.Choosing()}
}

func (in *Installer) planner() plan.Planner {
	c := in.config
	return plan.Planner{
		Store: in.store, Server: cluster.DryRun(c.Cluster), Access: c.Cluster, Programs: c.programs(), Report: in.report,
		Options: plan.Options{
			Transaction: c.transaction(), Policy: c.policy(), Preview: c.Preview, DiffOnly: c.DiffOnly,
			AllowBrokenLinks: c.AllowBrokenLinks, Regenerate: c.Regenerate, ShareSummaries: c.ShareSummaries, KeepGoing: in.keepGoing,
		},
	}
}

// Choosing returns the options that decide what is chosen.
func (o Options) Choosing() choose.Options {
	return choose.Options{Prereleases: o.Prereleases, NoRecommends: o.NoRecommends, Provided: o.Provided, Adopt: o.Adopt, NoHooks: o.NoHooks, DiffOnly: o.DiffOnly}
}

func (o Options) transaction() txn.Options {
	return txn.Options{NoWait: o.NoWait, Adopt: o.Adopt, ForceConflicts: o.ForceConflicts, NoHooks: o.NoHooks, KeepFailed: o.KeepFailed, Disposable: o.Disposable, SkipForbidden: o.DiffOnly}
}

func (o Options) policy() ssa.Policy {
	return ssa.Policy{
		Adopt: o.Adopt, ForceConflicts: o.ForceConflicts, OverwriteEdits: o.ForceConflicts, OverruleControllers: o.ForceConflicts,
		Recreate: o.Recreate, ResizeTemplates: true,
	}
}

// redact hides the secrets in an error on its way out.
func (in *Installer) redact(err error) error { return in.store.Redactor.Error(err) }
