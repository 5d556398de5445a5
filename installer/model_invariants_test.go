package installer_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/plan"
	"kpkg.dev/kpkg/internal/installertest"
	"kpkg.dev/kpkg/state"
	"kpkg.dev/kpkg/state/statetest"
)

// model watches every write to a site, and keeps its own account of what the programs have done.
type model struct {
	t     *rapid.T
	site  *installertest.Site
	store *state.Store
	tally map[string]int
	// running is the user's command.
	running command

	// mu is held while a write lands.
	mu sync.Mutex
	// stored holds the records as the cluster has them.
	stored map[string]*state.Record
	// finished holds the steps that a record has said are finished, and that nothing has undone or purged since.
	finished sets.Set[stepID]
	// databases names the dependents that have one.
	databases  sets.Set[string]
	violations []string
}

type stepID struct {
	instance string
	scope    state.StepScope
	name     string
}

func newModel(t *rapid.T, dir string, catalog *installertest.Catalog, tally map[string]int) *model {
	site := installertest.NewSite(dir)
	site.Catalog = catalog
	m := &model{
		t: t, site: site, store: state.NewStore(site.Records), tally: tally,
		stored: map[string]*state.Record{}, finished: sets.New[stepID](), databases: sets.New[string](),
	}
	for name := range modelPackages {
		m.stored[name] = state.NewRecord(keyOf(name))
	}
	return m
}

// violate notes a broken invariant from any goroutine. The caller holds m.mu.
func (m *model) violate(format string, args ...any) {
	m.violations = append(m.violations, fmt.Sprintf(format, args...))
}

func (m *model) fail(format string, args ...any) {
	m.t.Helper()
	m.t.Fatalf("violated: "+format, args...)
}

// records returns the records as a reader takes them: a prepared change has committed if its first member's has.
func (m *model) records() map[string]*state.Record {
	records := maps.Clone(m.stored)
	for name, record := range m.stored {
		pending := record.Pending
		if pending != nil && pending.Prepared && m.stored[pending.Members[0].Name].Committed(pending.Transaction) {
			committed, err := record.Clone()
			if err != nil {
				m.t.Fatal(err)
			}
			committed.Commit()
			records[name] = committed
		}
	}
	return records
}

func (m *model) isPurging(name string) bool {
	pending := m.stored[name].Pending
	return pending != nil && pending.Operation == state.OpPurge
}

// checkObjectWrite is called just before a write to an object lands.
func (m *model) checkObjectWrite(w installertest.Write) {
	id, owner := object.IDOf(w.Object), object.OwnerOf(w.Object).Name
	record := m.stored[owner]
	if record.Pending == nil {
		m.violate("each write is journalled first: %s of %s %v, whose record has no intent", w.Verb, id, w.Command)
		return
	}
	if w.Verb == installertest.Exec {
		m.checkCommand(owner, w.Command)
		return
	}
	// The note of a data ID on a claim needs no undoing, and a purge journals data in the list of what is kept.
	isClaim := id.Kind == object.KindClaim
	exempt := isClaim && w.Verb == installertest.Patch
	if !exempt && !slices.Contains(record.Pending.Touched, id) && record.KeptObject(id) == nil {
		m.violate("each write is journalled first: %s of %s", w.Verb, id)
	}
	if w.Verb != installertest.Delete || !isClaim {
		return
	}
	if !m.isPurging(owner) {
		m.violate("no data goes without a purge: %s", id)
	}
	if owner == "db" {
		// The databases were on it, and the dependents' steps had worked on those.
		m.databases.Clear()
		maps.DeleteFunc(m.finished, func(step stepID, _ sets.Empty) bool { return step.instance != "cache" })
	}
}

func (m *model) checkCommand(instance string, command []string) {
	switch command[0] {
	case execStep:
		m.checkStep(stepID{instance, state.StepScope(command[1]), command[2]})
	case execCreate:
		m.checkStep(stepID{instance, state.BindingScope(command[1]), "create"})
		m.databases.Insert(command[1])
	case execDrop:
		// The provider's record is the one to journal it: a dependent whose first install was undone has nothing to change in its own.
		asked := m.running.Verb == "purge" && slices.Contains(m.running.Names, command[1])
		if !asked || !slices.Contains(m.stored[instance].Pending.PurgedBindings, command[1]) {
			m.violate("no data goes without a purge: the database of %s", command[1])
		}
		m.tally["databases dropped"]++
		m.databases.Delete(command[1])
		m.finished.Delete(stepID{instance, state.BindingScope(command[1]), "create"})
	}
}

func (m *model) checkStep(step stepID) {
	if m.stored[step.instance].Step(step.scope, step.name) == nil {
		m.violate("each write is journalled first: the work of %+v", step)
	}
	if m.finished.Has(step) {
		m.violate("no finished step runs twice: %+v", step)
	}
}

// checkRecordWrite is called just after a write to a record, a lock or generated secrets has landed.
func (m *model) checkRecordWrite(w statetest.Write) {
	if w.Resource != state.Secrets {
		return
	}
	name, generated := strings.CutSuffix(strings.TrimPrefix(w.Name, "kpkg."), ".generated")
	if generated {
		if w.Verb == statetest.Delete && !m.isPurging(name) {
			m.violate("no data goes without a purge: the generated secrets of %s", name)
		}
		return
	}
	record, err := m.store.Load(context.Background(), keyOf(name))
	if err != nil {
		m.violate("the record of %s can't be read: %v", name, err)
		return
	}
	m.stored[name] = record
	m.noteSteps(name, record)
}

func (m *model) noteSteps(name string, record *state.Record) {
	for _, step := range record.Steps {
		id := stepID{name, step.Scope, step.Name}
		if step.Undoing {
			m.finished.Delete(id)
		} else if step.Finished && !m.lostItsData(step) {
			m.finished.Insert(id)
		}
	}
	inAction := record.Pending != nil && record.Pending.Operation == state.OpRun
	maps.DeleteFunc(m.finished, func(step stepID, _ sets.Empty) bool {
		if step.instance != name {
			return false
		}
		// An action's steps last for that one change.
		actionEnded := step.scope == state.ScopeRun && !inAction
		return actionEnded || record.Pending.Purging()
	})
}

// lostItsData reports whether the database that a step worked on is gone, or going.
func (m *model) lostItsData(step state.Step) bool {
	if dependent, ofBinding := step.Scope.Dependent(); ofBinding {
		return !m.databases.Has(dependent)
	}
	data, bound := step.Data["db"]
	replaced := data.ID != m.stored["db"].DataID || m.stored["db"].Pending.Purging()
	return bound && replaced
}

// checkRecords checks what must hold between any two commands.
func (m *model) checkRecords(last command) {
	records := m.records()
	for name, record := range records {
		for _, past := range record.History {
			for _, member := range past.Members {
				if past.Outcome == state.OutcomeDone && !records[member.Name].Committed(past.Transaction) {
					m.fail("all members commit or none does: %s has committed %s, and %s hasn't", name, past.Transaction, member.Name)
				}
			}
		}
	}
	wanted := map[object.ID]string{}
	for name, record := range records {
		if record.Pending == nil {
			m.addRecorded(wanted, name, record)
		}
	}
	for id, live := range m.site.Cluster.Objects() {
		digest, recorded := wanted[id]
		delete(wanted, id)
		switch {
		case records[object.OwnerOf(live).Name].Pending != nil:
		case !recorded:
			m.fail("the cluster is as the records say: %s is left over after %+v", id, last)
		case digest != "" && digest != object.Annotation(live, object.DigestAnnotation):
			m.fail("the cluster is as the records say: %s is of another revision after %+v", id, last)
		}
	}
	for id := range wanted {
		m.fail("the cluster is as the records say: %s is missing after %+v", id, last)
	}
	for name := range m.databases {
		if records["db"].Binding(name) == nil {
			m.fail("a purge can find all data: the database of %s is in no record after %+v", name, last)
		}
	}
}

// addRecorded maps a record's objects to the digests of their manifests, and kept ones to "".
func (m *model) addRecorded(wanted map[object.ID]string, name string, record *state.Record) {
	for _, id := range record.KeptIDs() {
		if id != state.GeneratedID(keyOf(name)) {
			wanted[id] = ""
		}
	}
	if !record.Installed {
		return
	}
	output, err := m.store.Output(context.Background(), record, record.Current())
	objects := output.Objects
	for _, binding := range record.Bindings {
		objects = append(objects, binding.Output.Objects...)
	}
	ids, decodeErr := object.DecodeIDs(objects)
	if err := cmp.Or(err, decodeErr); err != nil {
		m.t.Fatal(err)
	}
	for i, id := range ids {
		wanted[id] = object.Digest(objects[i])
	}
}

// checkOutcome holds the records to what a command has told its user.
func (m *model) checkOutcome(c command, before map[string]*state.Record, result outcome) {
	after := m.records()
	unwound := result.err != nil && strings.Contains(result.err.Error(), "The change was undone")
	for _, member := range result.plan.Changing() {
		change := member.Change
		name := change.Key.Name
		switch record := after[name]; {
		case result.err != nil && !unwound:
		case record.Pending != nil:
			m.fail("all members commit or none does: %s is left pending by %+v, which ended with %v", name, c, result.err)
		case unwound || change.Op == state.OpAbandon:
			if unwound {
				m.tally["unwound"]++
			} else {
				m.tally["abandoned"]++
			}
			if record.LastRevision != before[name].LastRevision || record.Installed != before[name].Installed {
				m.fail("all members commit or none does: %s has changed, though %+v was undone", name, c)
			}
		case !record.Committed(result.plan.ID):
			m.fail("all members commit or none does: %s hasn't, though %+v succeeded", name, c)
		case change.Op == state.OpPurge && m.databases.Has(name):
			m.fail("a purge can find all data: %+v has left the database of %s", c, name)
		case change.Resumes():
			m.tally["resumed"]++
		default:
			m.tally["committed"]++
		}
	}
}

// checkRerun runs a command again after a fault, and checks that it finishes what the first run began.
func (m *model) checkRerun(c command, first *plan.Plan) {
	c.FailsAt = ""
	before := m.records()
	result := m.run(c, fault{Kind: noFault})
	m.t.Logf("again: refused: %v; error: %v", result.refused, result.err)
	m.checkRecords(c)
	if result.refused != nil {
		// The first run may have got as far as the commit, or have been unwound, and so have left nothing to finish.
		for _, change := range first.Changes {
			name := change.Name
			if before[name].Pending != nil {
				m.fail("a rerun converges: %+v is refused, and %s is pending: %v", c, name, result.refused)
			}
		}
		return
	}
	if result.err != nil {
		m.fail("a rerun converges: %+v fails: %v", c, result.err)
	}
	m.checkOutcome(c, before, result)
	for _, change := range first.Changes {
		name := change.Name
		if m.records()[name].Pending != nil {
			m.fail("a rerun converges: %+v leaves %s pending", c, name)
		}
	}
	if c.Verb == "reinstall" || c.Verb == "run" || c.Verb == "undo" {
		return
	}
	if third := m.run(c, fault{Kind: noFault}); third.refused == nil && len(third.plan.Changes) > 0 {
		m.fail("a rerun converges: a third run of %+v still changes %s", c, third.plan.Changes[0].Name)
	}
}

// purgeAll checks that no sequence leads to a state with no way out.
func (m *model) purgeAll() {
	c := command{Verb: "purge", Names: slices.Sorted(maps.Keys(modelPackages))}
	result := m.run(c, fault{Kind: noFault})
	if err := cmp.Or(result.refused, result.err); err != nil {
		m.fail("a purge always works: %v", err)
	}
	if left := m.site.Cluster.Objects(); len(left) > 0 {
		m.fail("a purge always works: it leaves %v", slices.Collect(maps.Keys(left)))
	}
}
