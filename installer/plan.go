package installer

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/kube"
	"kpkg.dev/kpkg/state"
)

// Plan is what a transaction would do. Making it has written nothing.
type Plan struct {
	// Changes is empty if there is nothing to do.
	Changes []*Change `json:"changes"`
	// Namespaces lists the namespaces that would be created.
	Namespaces []string `json:"namespaces,omitempty"`
	// Notices are remarks on the request as a whole.
	Notices []string `json:"notices,omitempty"`
	// Problems lists the reasons that the plan can't be executed.
	Problems []string `json:"problems,omitempty"`

	transaction string
	// members holds every instance that was looked at, and changing those that change.
	members, changing []*member
}

// Change is one instance's part in a plan.
type Change struct {
	Name      string          `json:"name"`
	Namespace string          `json:"namespace"`
	Operation state.Operation `json:"operation"`
	Action    string          `json:"action,omitempty"`
	Package   string          `json:"package"`
	From      string          `json:"from,omitempty"`
	To        string          `json:"to,omitempty"`
	Origin    string          `json:"origin,omitempty"`
	Reason    state.Reason    `json:"reason,omitempty"`
	// Resumes says that an earlier run of this change was cut short, or failed.
	Resumes bool            `json:"resumes,omitempty"`
	Objects []*ObjectChange `json:"objects"`
	// Work lists the steps, Jobs, commands and requests, in order.
	Work     []string `json:"work,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Unvalidated lists the reasons that the server couldn't check some objects.
	Unvalidated []string `json:"unvalidated,omitempty"`
	// Unforeseen, if set, is what the rest of the change depends on.
	Unforeseen string `json:"unforeseen,omitempty"`
}

// Err returns the plan's problems as one error, or nil.
func (p *Plan) Err() error {
	switch len(p.Problems) {
	case 0:
		return nil
	case 1:
		return errors.New(p.Problems[0] + "\nNothing was changed")
	}
	const most = 20
	text := fmt.Sprintf("the plan has %d problems, so nothing was changed:", len(p.Problems))
	for _, problem := range p.Problems[:min(most, len(p.Problems))] {
		text += "\n- " + strings.ReplaceAll(problem, "\n", "\n  ")
	}
	return errors.New(text)
}

// plan runs each member's work against a recorder.
func (in *Installer) plan(ctx context.Context, members []*member, notices ...string) (*Plan, error) {
	p, err := in.record(ctx, members)
	if err != nil {
		return nil, in.secrets.error(err)
	}
	p.Notices = append(p.Notices, notices...)
	return p, nil
}

func (in *Installer) record(ctx context.Context, members []*member) (*Plan, error) {
	p := &Plan{Changes: []*Change{}, members: members, transaction: transactionID(members)}
	shared := newOverlay()
	missing, err := in.missingNamespaces(ctx, members)
	if err != nil {
		return nil, err
	}
	maps.Copy(shared.newNamespaces, setOf(missing))
	if err := inOrder(ctx, members, func(ctx context.Context, m *member) error { return in.rehearse(ctx, m, p.transaction, shared) }); err != nil {
		return nil, err
	}
	for _, m := range members {
		if m.planned.changes() {
			p.changing, p.Changes = append(p.changing, m), append(p.Changes, m.planned.change())
		}
	}
	for _, name := range missing {
		// A cluster-scoped package may make its namespace itself.
		if _, own := shared.get(kube.Namespaces.ID("", name)); !own && len(p.changing) > 0 {
			p.Namespaces = append(p.Namespaces, name)
		}
	}
	return p, in.findProblems(ctx, p)
}

// transactionID is that of the change being resumed, or else new.
func transactionID(members []*member) string {
	for _, m := range members {
		if m.resumes() || m.op == state.OpAbandon {
			return m.record.Pending.Transaction
		}
	}
	var id [4]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}

func (in *Installer) missingNamespaces(ctx context.Context, members []*member) ([]string, error) {
	names := map[string]bool{}
	for _, m := range members {
		if !m.record.Stored() {
			names[m.key.Namespace] = true
		}
		if m.target != nil && (!m.record.Stored() || m.key.ClusterScoped()) {
			names[m.namespace] = true
		}
	}
	missing := slices.Sorted(maps.Keys(names))
	err := kube.Each(ctx, missing, func(i int, name string) error {
		namespace, err := in.Cluster.Get(ctx, kube.Namespaces, "", name)
		if namespace != nil && namespace.GetDeletionTimestamp() != nil {
			return fmt.Errorf("namespace %s is being deleted; wait until it is gone, or choose another with -n", name)
		}
		if namespace != nil || apierrors.IsForbidden(err) {
			missing[i], err = "", nil
		}
		return err
	})
	return slices.DeleteFunc(missing, func(name string) bool { return name == "" }), err
}

// rehearse plans one member.
func (in *Installer) rehearse(ctx context.Context, m *member, transaction string, shared *overlay) error {
	r, err := in.newRun(m, state.Pending{Transaction: transaction, Members: []state.Key{m.key}})
	if err != nil {
		return err
	}
	rec := newRecorder(r, shared)
	m.planned = rec
	err = r.perform(ctx)
	// A program may fail for want of what a Job, not run here, would have made.
	if failure, ok := errors.AsType[*programError](err); ok && rec.unforeseenFrom != "" {
		rec.tell(newsWarning, "with that unknown, the program stopped in the plan: "+failure.message)
		err = errUnforeseen
	}
	switch {
	case errors.Is(err, errUnforeseen) && m.target != nil:
		// What the program would still have applied can't be told from what it would have dropped.
		err = rec.showVanished(ctx)
	case errors.Is(err, errUnforeseen) && m.op == state.OpRun:
		err = nil
	case err == nil || errors.Is(err, errUnforeseen):
		if err = r.prune(ctx); err == nil {
			rec.showKept()
		}
	}
	if err != nil {
		return err
	}
	if rec.changes() && len(rec.problems) == 0 {
		if err := rec.rehearseCheck(ctx); err != nil {
			return err
		}
	}
	m.vault.unstage()
	rec.audit()
	rec.settleBorrowed(ctx)
	return nil
}

// rehearseCheck learns which rights the check needs. Its verdict means nothing in a plan.
func (rec *recorder) rehearseCheck(ctx context.Context) error {
	unforeseen, work := rec.unforeseenFrom, rec.work
	err := rec.check(ctx)
	rec.unforeseenFrom, rec.work = unforeseen, work
	if _, failed := errors.AsType[*programError](err); failed || errors.Is(err, errUnforeseen) {
		return nil
	}
	return err
}

// showVanished counts it as work if an incomplete plan leaves out installed objects that are gone.
func (rec *recorder) showVanished(ctx context.Context) error {
	ids, err := rec.current.ids()
	if err != nil {
		return err
	}
	targets, err := rec.in.locateStored(ctx, rec.member, slices.DeleteFunc(ids, func(id kube.ID) bool { return rec.byID[id] != nil || isJob(id) }))
	if err != nil {
		return err
	}
	found, err := rec.lookup(ctx, targets)
	for _, target := range targets {
		if found[target.ID()].Object == nil {
			rec.tell(newsWork, "restore "+target.ID().String()+", if the program still wants it")
		}
	}
	return err
}

func (rec *recorder) showKept() {
	for _, id := range rec.ledger.Kept {
		if rec.byID[id] == nil && (rec.op.Removes() || !slices.Contains(rec.record.Kept, id)) {
			rec.show(id, ActionKeep, nil, nil)
		}
	}
}

// settleBorrowed refuses the use of any Secret that the instance turns out not to own.
func (rec *recorder) settleBorrowed(ctx context.Context) {
	for id, refusal := range rec.borrowed {
		if rec.byID[id] != nil && rec.byID[id].Action != ActionDelete {
			continue
		}
		if own, err := rec.ownsLive(ctx, id); !own {
			rec.refuse(cmp.Or(err, refusal))
		}
	}
}

func (r *run) ownsLive(ctx context.Context, id kube.ID) (bool, error) {
	resource, err := r.in.Cluster.ResourceOf(ctx, id)
	if err = cmp.Or(err, kube.CheckPathSegments(id.Name)); err != nil || id.Name == "" {
		return false, err
	}
	live, err := r.in.Cluster.Get(ctx, resource, id.Namespace, id.Name)
	return live != nil && r.owns(live), err
}

// changes reports whether executing would change the cluster or the record. A
// Job, command or request outside a step is no change in itself.
func (rec *recorder) changes() bool {
	if rec.removed() {
		return false
	}
	converging := rec.op == state.OpUpgrade && rec.record.Pending == nil && rec.reason == rec.record.Reason &&
		rec.target.sameAs(rec.current) && sameSource(rec.target, rec.current)
	return !converging || rec.hasWork || len(rec.problems) > 0 || slices.ContainsFunc(rec.objects, func(c *ObjectChange) bool {
		return c.Action != ActionUnchanged && c.Action != ActionRun && c.Action != ActionTemporary
	})
}

// sameSource takes all files for one source: the same package lies at another path on each machine.
func sameSource(a, b *release) bool {
	return a.Origin == b.Origin || local(a) && local(b)
}

// local reports whether a release came from a file or a folder.
func local(rel *release) bool {
	return rel.Origin.Repository == "" && !strings.HasPrefix(rel.Origin.Reference, "oci://")
}

func (rec *recorder) change() *Change {
	texts := func(list []string) []string {
		for i, text := range list {
			list[i] = rec.in.secrets.text(text)
		}
		return list
	}
	c := &Change{
		Name: rec.key.Name, Namespace: rec.namespace, Operation: rec.op, Package: rec.ledger.Summary().Release.Package,
		Reason: rec.reason, Resumes: rec.resumes(), Objects: append([]*ObjectChange{}, rec.objects...),
		Work: texts(rec.work), Warnings: texts(slices.Clone(rec.warnings)), Unvalidated: rec.unvalidated,
		Unforeseen: rec.in.secrets.text(rec.unforeseenFrom),
	}
	if rec.action != nil {
		c.Action = rec.action.Name
	}
	if rel := cmp.Or(rec.target, rec.active(), rec.latest); rel != nil {
		c.Origin = rel.Origin.String()
	}
	from, to := rec.current, rec.target
	if rec.op == state.OpAbandon {
		from, to = rec.unfinished, rec.current
	}
	c.From, c.To = from.version(), to.version()
	return c
}

func (rel *release) version() string {
	if rel == nil {
		return ""
	}
	return rel.input.Metadata.FullVersion()
}

// fresh reports whether what the plan read can stand in for reading it again.
func (rec *recorder) fresh() bool { return time.Since(rec.seenAt) < 2*time.Second }
