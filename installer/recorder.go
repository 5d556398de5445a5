package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/state"
)

// errUnforeseen ends a program that a plan can't follow any further.
var errUnforeseen = errors.New("the rest can't be foreseen")

// recorder is the world of a plan. It reads the cluster, and writes only to the overlay.
type recorder struct {
	*run
	overlay *overlay

	mu sync.Mutex
	// objects holds what would happen to each object, in the order of first mention.
	objects     []*ObjectChange
	byID        map[object.ID]*ObjectChange
	work        []string
	warnings    []string
	unvalidated []string
	// unforeseenFrom says what the rest of the run depends on. It is empty if the plan is complete.
	unforeseenFrom string
	// cutShort says that the program didn't run to its end.
	cutShort bool
	// skipped is the last effect that was listed and not run.
	skipped string
	// hasWork says that a step would run, or a secret be made.
	hasWork  bool
	problems []problem
	rights   map[object.Permission]bool
	borrowed map[object.ID]error
	// podsToDelete holds the pods that the plan shows as holding up a rollout.
	podsToDelete map[types.UID]bool
	// seen holds the live objects that were read, at seenAt or later, for a run that follows at once.
	seen   map[object.ID]*object.Object
	seenAt time.Time
}

// problem is a reason not to execute a plan.
type problem struct {
	err error
	// unless, if set, is a right whose lack would explain the problem better.
	unless object.Permission
}

func newRecorder(r *run, shared *overlay) *recorder {
	rec := &recorder{
		run: r, overlay: shared, byID: map[object.ID]*ObjectChange{}, rights: map[object.Permission]bool{},
		borrowed: map[object.ID]error{}, podsToDelete: map[types.UID]bool{}, seen: map[object.ID]*object.Object{}, seenAt: time.Now(),
	}
	r.world = rec
	return rec
}

func (rec *recorder) locked(do func()) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	do()
}

func (rec *recorder) need(permissions ...object.Permission) {
	rec.locked(func() {
		for _, permission := range permissions {
			rec.rights[permission] = true
		}
	})
}

func (rec *recorder) refuse(err error) { rec.refuseUnless(err, object.Permission{}) }

// refuseUnless notes a problem that is left unsaid if the user turns out to lack the right.
func (rec *recorder) refuseUnless(err error, lacking object.Permission) {
	rec.locked(func() { rec.problems = append(rec.problems, problem{err, lacking}) })
}

func (rec *recorder) journal(_ context.Context, change func(*state.Record)) error {
	change(rec.ledger)
	return nil
}

// observe notes that a read may miss what an effect that didn't run would have changed.
func (rec *recorder) observe() {
	rec.locked(func() {
		if rec.skipped != "" && rec.unforeseenFrom == "" {
			rec.unforeseenFrom = "what the cluster holds after it has " + rec.skipped
		}
	})
}

func (rec *recorder) get(ctx context.Context, target object.Target) (*object.Object, error) {
	if obj, written := rec.overlay.get(target.ID()); written {
		return obj, nil
	}
	return rec.in.Cluster.Get(ctx, target.Resource, target.Namespace, target.Name)
}

func (rec *recorder) list(ctx context.Context, query cluster.Query) ([]*object.Object, error) {
	live, err := rec.in.Cluster.List(ctx, query)
	return rec.overlay.over(query, live), err
}

func (rec *recorder) lookup(ctx context.Context, targets []object.Target) (map[object.ID]cluster.Found, error) {
	found, err := rec.in.Cluster.Lookup(ctx, targets, rec.selector())
	for _, target := range targets {
		if obj, written := rec.overlay.get(target.ID()); written {
			found[target.ID()] = cluster.Found{Object: obj}
		}
	}
	return found, err
}

func (rec *recorder) await(ctx context.Context, goals []cluster.Wait) error {
	for _, goal := range goals {
		if !goal.Gone {
			if err := rec.planPodDeletions(ctx, goal.ID()); err != nil {
				return err
			}
		}
		rec.need(goal.Resource.Permissions(goal.Namespace, "list", "watch")...)
		if _, written := rec.overlay.get(goal.ID()); written || goal.Condition != "" {
			rec.locked(func() { rec.skipped = "waited for " + goal.ID().String() })
		}
	}
	return nil
}

// skip lists an effect whose result only a real run has.
func (rec *recorder) skip(infinitive, past string) (protocol.Reply, error) {
	rec.locked(func() { rec.work, rec.skipped = append(rec.work, infinitive), past })
	return protocol.Reply{Unknown: true}, nil
}

func (rec *recorder) runJob(ctx context.Context, job item) (protocol.Reply, error) {
	found, err := rec.lookup(ctx, []object.Target{job.Target})
	if err != nil {
		return protocol.Reply{}, err
	}
	rec.need(object.Jobs.Permissions(job.Namespace, "get", "list", "watch", "create", "patch", "delete")...)
	desired := rec.desired(job)
	switch live := found[job.ID()].Object; {
	case live != nil && !rec.owns(live):
		rec.refuse(foreignError(live))
	case live == nil:
		if _, err := rec.validate(ctx, job, desired, nil, nil); err != nil {
			return protocol.Reply{}, err
		}
	}
	rec.overlay.put(job.ID(), desired)
	rec.show(job.ID(), ActionRun, nil, desired)
	return rec.skip("run "+job.ID().String(), "run "+job.ID().String())
}

func (rec *recorder) exec(_ context.Context, target *object.Object, call protocol.Exec) (protocol.Reply, error) {
	namespace := target.GetNamespace()
	rec.need(append(object.Pods.Permissions(namespace, "list"), execRight(namespace))...)
	text := fmt.Sprintf("run `%s` in %s", rec.in.commandLine(call.Command), object.IDOf(target))
	return rec.skip(text, text)
}

// commandLine is a command on one short line. It is redacted first, as a secret cut in two would go unseen.
func (in *Installer) commandLine(command []string) string {
	return shorten(strings.Join(strings.Fields(in.secrets.text(strings.Join(command, " "))), " "), 60)
}

func requestLine(call protocol.HTTP) string {
	return fmt.Sprintf("%s %s to Service/%s", cmp.Or(call.Method, http.MethodGet), cmp.Or(call.Path, "/"), call.Service)
}

func shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

var proxyVerbs = map[string]string{http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete"}

func proxyRight(namespace string, call protocol.HTTP) object.Permission {
	return object.Permission{Verb: cmp.Or(proxyVerbs[call.Method], "get"), Resource: "services", Subresource: "proxy", Namespace: namespace}
}

func execRight(namespace string) object.Permission {
	return object.Permission{Verb: "create", Resource: "pods", Subresource: "exec", Namespace: namespace}
}

func (rec *recorder) http(_ context.Context, namespace string, call protocol.HTTP) (protocol.Reply, error) {
	rec.need(proxyRight(namespace, call))
	request := requestLine(call)
	return rec.skip("send "+request, "sent "+request)
}

func (rec *recorder) saveSecrets(context.Context, map[string]string) error { return nil }

func (rec *recorder) deleteSecrets(_ context.Context, prefix string) error {
	if prefix == "" {
		rec.show(state.GeneratedID(rec.key), ActionDelete, nil, nil)
	}
	return nil
}

func (rec *recorder) mustOwn(_ context.Context, id object.ID, refusal error) error {
	rec.locked(func() { rec.borrowed[id] = cmp.Or(rec.borrowed[id], refusal) })
	return nil
}

func (rec *recorder) unforeseen(why string) error {
	rec.locked(func() { rec.unforeseenFrom = cmp.Or(rec.unforeseenFrom, why, "a result that only a real run has") })
	return errUnforeseen
}

func (rec *recorder) tell(kind news, text string) {
	rec.locked(func() {
		switch {
		case kind == newsWork && !slices.Contains(rec.work, text):
			rec.work, rec.hasWork = append(rec.work, text), true
		case kind == newsWarning && !slices.Contains(rec.warnings, text):
			rec.warnings = append(rec.warnings, text)
		}
	})
}
