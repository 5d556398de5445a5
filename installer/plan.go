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

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/parallel"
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
	sharing     sharing
	// members holds every instance that was looked at, and changing those that change.
	members, changing []*member
}

// Change is one instance's part in a plan.
type Change struct {
	Key       state.Key       `json:"-"`
	Name      string          `json:"name"`
	Namespace string          `json:"namespace"`
	Operation state.Operation `json:"operation"`
	Action    string          `json:"action,omitempty"`
	Package   string          `json:"package"`
	From      string          `json:"from,omitempty"`
	To        string          `json:"to,omitempty"`
	Origin    string          `json:"origin,omitempty"`
	// Signer is the fingerprint of the key that signed the package. Unsigned marks one from elsewhere that has none.
	Signer   string `json:"signer,omitempty"`
	Unsigned bool   `json:"unsigned,omitempty"`
	// NeededBy names the instances in the plan that depend on this one.
	NeededBy []string     `json:"neededBy,omitempty"`
	Reason   state.Reason `json:"reason,omitempty"`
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
	listed := p.Problems[:min(most, len(p.Problems))]
	for i, problem := range listed {
		// Advice that the next problem repeats is given once, after the last.
		if first, advice, _ := strings.Cut(problem, "\n"); i+1 < len(listed) && advice != "" && strings.HasSuffix(listed[i+1], "\n"+advice) {
			problem = first
		}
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

// planNothing is the plan for an instance that is as it should be. Executing it only clears up after a killed run.
func (in *Installer) planNothing(m *member, notice string) (*Plan, error) {
	p := &Plan{Changes: []*Change{}, Notices: []string{notice}}
	return p, in.addIdle(p, m)
}

// addIdle adds to a plan an instance whose objects it leaves alone, so that executing it can amend the record.
func (in *Installer) addIdle(p *Plan, m *member) error {
	// With no dependents, a change of bindings is no work.
	m.op, m.awaited = state.OpBind, false
	r, err := in.newRun(m, state.Pending{Transaction: p.transaction, Members: []state.Key{m.key}})
	if err != nil {
		return err
	}
	m.planned = newRecorder(r, newOverlay())
	p.members = append(p.members, m)
	return nil
}

func (in *Installer) record(ctx context.Context, members []*member) (*Plan, error) {
	p := &Plan{Changes: []*Change{}, members: members, transaction: transactionID(members)}
	shared := newOverlay()
	for _, m := range members {
		// What is sure to change will need these, and they can be asked for while its program starts.
		if m.target != nil && m.current == nil {
			in.Cluster.PrefetchPermissions(ctx, m.key.Namespace)
			go in.user()
		}
	}
	missing, err := in.missingNamespaces(ctx, members)
	if err = cmp.Or(err, in.checkWhole(ctx, members)); err != nil {
		return nil, err
	}
	maps.Copy(shared.newNamespaces, setOf(missing))
	link(members)
	// A lost record explains whatever else goes wrong, and looking for one need not hold up the programs.
	var lookingForLost errgroup.Group
	lookingForLost.Go(func() error { return in.checkNoneLost(ctx, members, missing) })
	err = inOrder(ctx, members, func(ctx context.Context, m *member) error { return in.rehearse(ctx, m, p.transaction, shared) })
	if err := cmp.Or(lookingForLost.Wait(), err); err != nil {
		return nil, err
	}
	if err := dependentsFirst(ctx, members, func(ctx context.Context, m *member) error { return m.planned.conclude(ctx) }); err != nil {
		return nil, err
	}
	if err := checkLinks(ctx, members); err != nil {
		return nil, err
	}
	for _, m := range members {
		if err := m.checkAmendment(); err != nil {
			return nil, err
		}
		if m.planned.changes() {
			p.changing, p.Changes = append(p.changing, m), append(p.Changes, m.planned.change())
		}
	}
	for i, provider := range p.changing {
		for _, m := range p.changing {
			if slices.Contains(m.providers, provider) {
				p.Changes[i].NeededBy = append(p.Changes[i].NeededBy, m.key.Name)
			}
		}
	}
	for _, name := range missing {
		// A cluster-scoped package may make its namespace itself.
		if _, own := shared.get(object.Namespaces.ID("", name)); !own && len(p.changing) > 0 {
			p.Namespaces = append(p.Namespaces, name)
		}
	}
	if err := cmp.Or(in.planSharing(ctx, p), in.checkUnrecordedUses(ctx, p)); err != nil {
		return nil, err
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
	err := parallel.Each(ctx, missing, func(i int, name string) error {
		namespace, err := in.Cluster.Get(ctx, object.Namespaces, "", name)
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

// changes reports whether executing would change the cluster or the record. A
// Job, command or request outside a step is no change in itself, nor is clearing away the Jobs of an upgrade.
func (rec *recorder) changes() bool {
	if rec.removed() {
		return false
	}
	converging := rec.op == state.OpBind || rec.op == state.OpUpgrade && rec.reason == rec.record.Reason &&
		rec.target.sameAs(rec.current) && sameSource(rec.target, rec.current) &&
		maps.Equal(rec.relations.Uses, rec.current.relations.Uses) && maps.Equal(rec.relations.Declared, rec.current.relations.Declared)
	return !converging || rec.record.Pending != nil || rec.hasWork || len(rec.problems) > 0 || slices.ContainsFunc(rec.objects, func(c *ObjectChange) bool {
		spentJob := c.Action == ActionDelete && isJob(c.ObjectID) && rec.op == state.OpUpgrade
		return c.Action != ActionUnchanged && c.Action != ActionRun && c.Action != ActionTemporary && !spentJob
	})
}

// sameSource takes all files for one source: the same package lies at another path on each machine.
func sameSource(a, b *release) bool {
	return a.Origin == b.Origin || local(a.Release) && local(b.Release)
}

// local reports whether a release came from a file or a folder.
func local(rel state.Release) bool {
	return rel.Origin.Repository == "" && !rel.Origin.InRegistry()
}

func (rec *recorder) change() *Change {
	texts := func(list []string) []string {
		for i, text := range list {
			list[i] = rec.in.secrets.text(text)
		}
		return list
	}
	c := &Change{
		Key: rec.key, Name: rec.key.Name, Namespace: rec.namespace, Operation: rec.op, Package: rec.ledger.Summary().Release.Package,
		Reason: rec.reason, Resumes: rec.resumes(), Objects: append([]*ObjectChange{}, rec.objects...),
		Work: texts(rec.work), Warnings: texts(slices.Clone(rec.warnings)), Unvalidated: rec.unvalidated,
		Unforeseen: rec.in.secrets.text(rec.unforeseenFrom),
	}
	if rec.action != nil {
		c.Action = rec.action.Name
	}
	if rel := cmp.Or(rec.target, rec.active(), rec.latest); rel != nil {
		c.Origin = rel.Origin.String()
		if rel.pkg != nil {
			c.Signer, c.Unsigned = rel.pkg.Signer, rel.pkg.Signer == ""
		}
	}
	from, to := rec.current, rec.target
	if rec.op == state.OpBind || rec.op == state.OpRun {
		to = from
	}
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
