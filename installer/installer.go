// Package installer turns requests into transactions: it chooses packages, plans
// by running their programs against a recorder, and executes by running them
// again against the cluster. It is not for import.
package installer

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"kpkg.dev/kpkg/hooks"
	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/state"
)

// Config holds what an [Installer] works with.
type Config struct {
	Cluster *kube.Cluster
	Catalog *repoindex.Catalog
	Runner  *hooks.Runner
	// CacheDir holds the files of running commands.
	CacheDir string
	// Report is told of progress, from any goroutine.
	Report func(Event)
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
	// Disposable says that the caller purges whatever fails, so a failure is not undone and comes with no advice.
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
	// Looking says that a preview is only to find differences, so that the rights to make them don't matter.
	Looking bool
	NoHooks bool
	// RunJobs lets a check run its Jobs outside a transaction, where it otherwise may write nothing.
	RunJobs bool
	// AllowBrokenLinks makes warnings of the links that would stop a plan.
	AllowBrokenLinks bool
	// Prereleases lets the resolver choose them, and NoRecommends leaves recommendations out.
	Prereleases, NoRecommends bool
	// Provided maps what is there without kpkg to its version, which may be empty.
	Provided map[string]string
	// AllowNative names the packages whose native programs may run.
	AllowNative []string
	// From stands in for the installed programs of the same package.
	From *registry.Package
}

// EventKind classifies an [Event].
type EventKind int

// The kinds of event.
const (
	EventProgress EventKind = iota
	// EventLog is a line from a package's program or Job.
	EventLog
	EventWarning
	// The others have no text. They say that an instance's work, or the undoing of it, has started or ended.
	EventStarted
	EventUndoing
	EventDone
	EventFailed
)

// Event is news from a running command. Its text holds no secret.
type Event struct {
	Kind     EventKind
	Instance string
	Text     string
	// Key tells apart the members of a transaction. Logs and warnings lack it.
	Key state.Key
}

// Installer serves one command against one cluster.
type Installer struct {
	Config
	store   *state.Store
	locker  *state.Locker
	secrets redactor
	// user is the server's name for the user.
	user func() string
}

// New returns an installer. It sends nothing; ctx bounds later background reads.
func New(ctx context.Context, config Config) *Installer {
	in := &Installer{Config: config, store: state.NewStore(config.Cluster.Records())}
	in.locker = state.NewLocker(in.store, filepath.Join(config.CacheDir, "runs"), func(key state.Key, holder string) {
		in.report(EventWarning, key.Name, "waiting for the lock held by "+holder)
	})
	in.user = sync.OnceValue(func() string { return config.Cluster.User(ctx) })
	return in
}

// Store returns the cluster's records.
func (in *Installer) Store() *state.Store { return in.store }

func (in *Installer) report(kind EventKind, instance, text string) {
	in.Report(Event{Kind: kind, Instance: instance, Text: in.secrets.text(text)})
}

func (in *Installer) reportProgress(kind EventKind, key state.Key, text string) {
	in.Report(Event{Kind: kind, Instance: key.Name, Text: in.secrets.text(text), Key: key})
}

// bounded returns a context for one wait.
func bounded(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s (see --timeout)", timeout))
}
