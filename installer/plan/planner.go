package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/event"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/overlay"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/internal/parallel"
	"kpkg.dev/kpkg/state"
)

// Planner makes the plans of one command.
type Planner struct {
	Store    *instance.Store
	Server   cluster.DryRunner
	Access   cluster.Authorizer
	Programs effects.Loader
	Report   event.Reporter
	Options  Options
}

// Options are the user's choices that shape a plan.
type Options struct {
	Transaction txn.Options
	Policy      ssa.Policy
	// Preview has the server validate every object, however many there are.
	Preview bool
	// DiffOnly says that the plan is only to find differences, so that the permissions to make them don't matter.
	DiffOnly bool
	// AllowBrokenLinks makes warnings of the links that would stop a plan.
	AllowBrokenLinks bool
	// Regenerate lets a recovery make new values for generated secrets that are lost for good.
	Regenerate bool
	// ShareSummaries lets every authenticated user read the summaries of cluster-scoped instances, on GKE too.
	ShareSummaries bool
	// KeepGoing plans the other members after one has failed, and then returns [Failures].
	KeepGoing bool
}

// Empty returns a plan with nothing to do.
func Empty(notices ...string) *Plan {
	return &Plan{Changes: []*Change{}, Notices: notices, Graph: txn.NewGraph(nil), overlay: overlay.New()}
}

// Plan runs each change's work against a recorder, and checks the result.
func (pl Planner) Plan(ctx context.Context, changes []*txn.Change) (*Plan, error) {
	p := Empty()
	p.ID, p.Graph = txn.ID(changes), txn.NewGraph(changes)
	pl.prefetch(ctx, changes)
	missing, err := missingNamespaces(ctx, pl.Store.Cluster, changes)
	if err := cmp.Or(err, txn.CheckWhole(ctx, pl.Store, changes)); err != nil {
		return nil, err
	}
	for _, name := range missing {
		p.overlay.AddNamespace(name)
	}
	env := txn.Env{Store: pl.Store, Cluster: cluster.NewKinds(pl.Store.Cluster), Programs: pl.Programs, Options: pl.Options.Transaction}
	members, err := pl.newMembers(ctx, p, env, changes)
	if err != nil {
		return nil, err
	}

	// A lost record explains whatever else goes wrong, and looking for one need not hold up the programs.
	var lookingForLost errgroup.Group
	lookingForLost.Go(func() error { return pl.checkNoneLost(ctx, changes, missing) })
	err = pl.performAll(ctx, p, changes, members)
	if err := cmp.Or(lookingForLost.Wait(), err); err != nil {
		return nil, err
	}
	err = p.Graph.DependentsFirst(ctx, changes, func(ctx context.Context, c *txn.Change) error {
		var dependents []*Member
		for _, dependent := range p.Graph.Dependents(c) {
			dependents = append(dependents, members[dependent])
		}
		return members[c].conclude(ctx, dependents)
	})
	if err != nil {
		return nil, err
	}
	refuseSecondMakers(p)
	if err := cmp.Or(checkLinks(ctx, p), checkStorage(ctx, p)); err != nil {
		return nil, err
	}
	if err := p.summarise(missing); err != nil {
		return nil, err
	}
	if err := cmp.Or(pl.planSharing(ctx, p), pl.checkUnrecordedUses(ctx, p)); err != nil {
		return nil, err
	}
	return p, pl.findProblems(ctx, p)
}

// prefetch asks for what a first install is sure to need, while its program starts.
func (pl Planner) prefetch(ctx context.Context, changes []*txn.Change) {
	for _, c := range changes {
		if c.Target != nil && c.Current == nil {
			pl.Access.PrefetchPermissions(ctx, c.Key.Namespace)
			go pl.Store.User()
		}
	}
}

func (pl Planner) newMembers(ctx context.Context, p *Plan, env txn.Env, changes []*txn.Change) (map[*txn.Change]*Member, error) {
	members, passes := map[*txn.Change]*Member{}, map[*txn.Change]*txn.Forward{}
	for _, c := range changes {
		record, err := txn.Declare(c, txn.Intent{Transaction: p.ID, Members: []state.Key{c.Key}})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.Graph.Label(c), err)
		}
		journal := instance.NewMemoryJournal(record)
		m := &Member{Change: c, Label: p.Graph.Label(c), recorder: pl.newRecorder(ctx, c, journal, env.Cluster, p.overlay)}
		m.recorder.report = m.recorder.report.As(m.Label)
		if c.Op == state.OpAbandon {
			m.unwind = txn.NewUnwind(env, c, journal, m.recorder)
		} else {
			m.forward = txn.NewForward(env, c, journal, m.recorder, nil)
			passes[c] = m.forward
		}
		members[c], p.Members = m, append(p.Members, m)
	}
	txn.Link(p.Graph, passes, nil)
	return members, nil
}

// summarise fills in what the plan shows, once every member's pass has ended.
func (p *Plan) summarise(missingNamespaces []string) error {
	for _, m := range p.Members {
		if err := m.checkAmendment(); err != nil {
			return err
		}
		m.seal()
	}
	changing := p.Changing()
	for _, m := range changing {
		shown := m.describe()
		shown.Ambiguous = p.Graph.IsAmbiguous(m.Change)
		for _, other := range changing {
			switch {
			case !slices.Contains(p.Graph.Providers(other.Change), m.Change):
			case other.Change.Key.Namespace == m.Change.Key.Namespace:
				shown.NeededBy = append(shown.NeededBy, other.Change.Key.Name)
			default:
				shown.NeededBy = append(shown.NeededBy, other.Label)
			}
		}
		p.Changes = append(p.Changes, shown)
	}
	for _, name := range missingNamespaces {
		// A cluster-scoped package may make its namespace itself.
		planned, _ := p.overlay.Get(object.Namespaces.ID("", name))
		if own := planned != nil && object.Marked(planned); !own && len(changing) > 0 {
			p.Namespaces = append(p.Namespaces, name)
		}
	}
	return nil
}

// missingNamespaces returns the namespaces that the changes need, and that don't exist. One that the user may not read is taken to exist.
func missingNamespaces(ctx context.Context, reader cluster.Reader, changes []*txn.Change) ([]string, error) {
	needed := sets.New[string]()
	for _, c := range changes {
		if !c.Record.Stored() && !c.Op.Removes() {
			needed.Insert(c.Key.Namespace)
		}
		// A cluster-scoped instance's record doesn't prove that the namespace of its objects exists.
		mayLackHome := !c.Record.Stored() || c.Key.ClusterScoped()
		if c.Target != nil && mayLackHome {
			needed.Insert(c.Namespace)
		}
	}
	missing := sets.List(needed)
	err := parallel.Each(ctx, missing, func(i int, name string) error {
		namespace, err := reader.Get(ctx, object.Namespaces, "", name)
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

// checkNoneLost refuses to start afresh beside, or on top of, what an instance of the same name has left running.
func (pl Planner) checkNoneLost(ctx context.Context, changes []*txn.Change, missingNamespaces []string) error {
	var keys []state.Key
	for _, c := range changes {
		nowhereToRun := slices.Contains(missingNamespaces, c.Namespace) && !c.Key.ClusterScoped()
		if c.LacksRecord() && !nowhereToRun {
			keys = append(keys, c.Key)
		}
	}
	return pl.Store.CheckNotLost(ctx, keys...)
}
