package plan

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/collect"
)

// findings are what a plan has recorded of one instance.
type findings struct {
	mu sync.Mutex
	// objects holds what would happen to each object, in the order of first mention.
	objects []*ObjectChange
	byID    map[object.ID]*ObjectChange
	// written holds every state that an object would be written in, including those that don't last.
	written  []*object.Object
	approval approval.Approval

	warnings    []string
	unvalidated []string
	lookups     []string
	problems    []problem
	// hasWork says that a step would run, or a secret be made.
	hasWork     bool
	permissions sets.Set[object.Permission]
	// mustOwn maps the Secrets and service accounts that objects use to the error if they aren't the instance's.
	mustOwn map[object.ID]error
	// taken holds the server's refusals of objects that want what another holds. That one may yet turn out to give it up.
	taken map[object.ID]error
	// neededEarly maps what the pods of a wait need to their workload, so that making it afterwards shows a deadlock.
	neededEarly map[object.ID]object.ID
}

// problem is a reason not to execute a plan.
type problem struct {
	err error
	// unless, if set, is a permission whose lack would explain the problem better.
	unless object.Permission
}

// timeline is how far a plan has been able to follow a program. A check has one of its own, which isn't shown.
type timeline struct {
	// work lists the steps, Jobs, commands and requests, in order.
	work []string
	// skipped is the last effect that was listed and not run.
	skipped string
	// unforeseen says what the rest of the run depends on. It is empty if the plan is complete.
	unforeseen string
	// dependsOn says what the content of later objects depends on, if anything.
	dependsOn string
}

func (t *timeline) provisional() bool { return t.unforeseen != "" || t.dependsOn != "" }

func newFindings() *findings {
	return &findings{
		byID: map[object.ID]*ObjectChange{}, permissions: sets.New[object.Permission](), mustOwn: map[object.ID]error{},
		taken: map[object.ID]error{}, neededEarly: map[object.ID]object.ID{},
		approval: approval.Approval{
			Writes: map[object.ID][]approval.Write{}, CalledOut: sets.New[string](), Milestones: sets.New[string](),
			Recreatable: sets.New[object.ID](), Pods: sets.New[types.UID](), Displaces: map[object.ID][]object.ID{},
		},
	}
}

// locked is for what the objects of one batch, which are planned side by side, may change.
func (f *findings) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *findings) need(permissions ...object.Permission) {
	f.locked(func() { f.permissions.Insert(permissions...) })
}

func (f *findings) refuse(err error) { f.refuseUnless(err, object.Permission{}) }

// refuseUnless notes a problem that is left out if the user turns out to lack the permission.
func (f *findings) refuseUnless(err error, lacking object.Permission) {
	f.locked(func() { f.problems = append(f.problems, problem{err, lacking}) })
}

func (f *findings) warn(text string) {
	f.locked(func() { f.warnings = collect.Union(f.warnings, []string{text}) })
}

// callOut warns of something that the run may do only if the plan has.
func (f *findings) callOut(text string) {
	f.warn(text)
	f.locked(func() { f.approval.CalledOut.Insert(text) })
}

// show records what would happen to an object. Of several things, it keeps the first state and the last.
func (rec *recorder) show(id object.ID, action ssa.Action, before, after *object.Object) {
	f := rec.found
	f.mu.Lock()
	defer f.mu.Unlock()
	change := f.byID[id]
	if change == nil {
		change = &ObjectChange{ObjectID: id, Action: action, before: before, secrets: rec.redactor}
		f.byID[id], f.objects = change, append(f.objects, change)
	}
	if action != ssa.Keep {
		change.after = after
	}
	if after != nil && action != ssa.Unchanged {
		f.written = append(f.written, after)
	}
	switch {
	case change.Action == ssa.Unchanged, action == ssa.Recreate:
		change.Action = action
	case action == ssa.Delete && change.before != nil:
		change.Action = ssa.Delete
	case action == ssa.Delete && change.Action == ssa.Create:
		change.Action = ssa.Temporary
	case change.Action == ssa.Temporary && action == ssa.Create:
		change.Action = ssa.Create
	case change.Action == ssa.Delete && after != nil:
		change.Action = ssa.Recreate
	}
}

// approve adds a write to what the user will be agreeing to. The object must have been shown.
func (rec *recorder) approve(id object.ID, write approval.Write) {
	f := rec.found
	write.Provisional = rec.timeline.provisional()
	f.locked(func() {
		f.approval.Writes[id] = append(f.approval.Writes[id], write)
		if write.Provisional && write.Action != ssa.Delete {
			f.byID[id].Provisional = true
		}
	})
}

func (rec *recorder) showKept(reasons map[object.ID]string) {
	for _, id := range rec.journal.Record().KeptIDs() {
		if rec.change.Op.Removes() || rec.change.Record.KeptObject(id) == nil {
			rec.show(id, ssa.Keep, nil, nil)
			rec.found.byID[id].Reason = reasons[id]
		}
	}
}

// showVanished counts it as work if an incomplete plan leaves out installed objects that are gone.
func (rec *recorder) showVanished(ctx context.Context) error {
	ids, err := rec.change.Current.IDs()
	if err != nil {
		return err
	}
	unseen := slices.DeleteFunc(ids, func(id object.ID) bool { return rec.found.byID[id] != nil || object.IsJob(id) })
	targets, err := cluster.Locate(ctx, rec.live, rec.change.Scope, unseen)
	if err != nil {
		return err
	}
	found, err := rec.Lookup(ctx, targets)
	for _, target := range targets {
		if found[target.ID()].Object == nil {
			rec.Work("restore " + target.ID().String() + ", if the program still wants it")
		}
	}
	return err
}
