// Package prune finds the objects that an instance no longer wants, and tells the data among them from the rest.
package prune

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/hooks/protocol/bindingname"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/effects"
	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/ssa"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/state"
)

// Candidates are the objects that an instance no longer wants, sorted by what may become of them.
type Candidates struct {
	// Disposable objects may be deleted by any change, and Data only by a purge.
	Disposable, Data []object.Live
	// Kept is the record's entry for each of Data.
	Kept []state.KeptObject
	// Reasons says why an object is data, where its kind doesn't.
	Reasons map[object.ID]string
}

// Policy adjusts the sorting to the kind of change. The zero value is for an install or an upgrade.
type Policy struct {
	// ListAllOwned also lists what kept objects own, as a purge's plan must name all that goes.
	ListAllOwned bool
	// DropUnboundClaims makes a claim disposable if this change made it and it was never bound.
	DropUnboundClaims bool
	// SkipForbidden passes over an object that the user may not read, which is otherwise an error.
	SkipForbidden bool
	// Removes says that the instance goes, so that nothing is kept for a pod's sake.
	Removes bool
	// RolloutsAhead says that workloads have yet to replace their pods, and will have when their turn to be pruned comes.
	RolloutsAhead bool
	// InUse holds what the plan kept for a pod, and so didn't show as deleted.
	InUse sets.Set[object.ID]
	// Spared holds what another instance may come to want, each with the reason.
	Spared map[object.ID]string
}

// Finder finds the candidates of one instance. It writes nothing.
type Finder struct {
	Instance *instance.Instance
	Journal  *instance.Journal
	// View has the pass's own writes, and Cluster doesn't in a plan.
	View    effects.Reader
	Cluster cluster.Reader
	Policy  Policy
	// Wanted is what the instance consists of from now on, and Installed what it has consisted of.
	Wanted    *object.Inventory
	Installed sets.Set[object.ID]
}

// Find returns the candidates among some objects.
func (f Finder) Find(ctx context.Context, ids []object.ID) (Candidates, error) {
	unwanted, err := f.Unwanted(ctx, ids)
	if err != nil {
		return Candidates{}, err
	}
	sorted, err := f.sort(ctx, unwanted)
	if err != nil || f.Policy.Removes {
		return sorted, err
	}
	f.keepSpared(&sorted)
	return sorted, f.keepInUse(ctx, &sorted)
}

// Unwanted returns those of the objects that exist, are the instance's and are not wanted,
// and the claims that any StatefulSets among them have made.
func (f Finder) Unwanted(ctx context.Context, ids []object.ID) ([]object.Live, error) {
	targets, err := cluster.Locate(ctx, f.Cluster, f.Instance.Scope, slices.DeleteFunc(collect.Union(nil, ids), f.Wanted.Has))
	if err != nil {
		return nil, err
	}
	found, err := f.View.Lookup(ctx, targets)
	if err != nil {
		return nil, err
	}
	var unwanted []object.Live
	listed, touched := sets.New[object.ID](), f.Journal.Touched()
	for _, target := range targets {
		id, obj := target.ID(), found[target.ID()].Object
		if found[id].Forbidden && !f.Policy.SkipForbidden {
			return nil, fmt.Errorf("you may not read %s, so kpkg can't remove it\nAsk for the rights to get and delete %s", id, target.Resource.Plural)
		}
		if obj == nil || !f.isOwn(obj, touched) {
			continue
		}
		claims, err := f.TemplateClaims(ctx, obj)
		if err != nil {
			return nil, err
		}
		for _, live := range append(claims, object.Live{Target: target, Object: obj}) {
			if !listed.Has(live.ID()) && !f.isWantedClaim(live.Object) {
				listed.Insert(live.ID())
				unwanted = append(unwanted, live)
			}
		}
	}
	return f.withoutOthersClaims(ctx, unwanted)
}

// isOwn reports whether a live object is the instance's to keep or delete.
// For one that is listed as kept, a mark is no proof, as a copy has it too: the UID must match.
func (f Finder) isOwn(obj *object.Object, touched sets.Set[object.ID]) bool {
	id, marked := object.IDOf(obj), f.Instance.Owns(obj)
	kept := f.Journal.Record().KeptObject(id)
	if kept == nil {
		return marked
	}
	inUse := f.Installed.Has(id) && !f.Instance.Record.Pending.Purging()
	backInUse := inUse || touched.Has(id)
	if marked && backInUse {
		return true
	}
	if kept.UID != obj.GetUID() || f.Wanted.Has(kept.Owner) {
		return false
	}
	// What a claim template or an operator made never had a mark. Any other object has lost it to someone who wants the object.
	madeByController := object.Is(obj, object.KindClaim) || kept.Owner != object.ID{}
	unclaimed := madeByController && !object.Marked(obj) && helm.ReleaseOf(obj).Name == ""
	return marked || unclaimed
}

// sort keeps an owner of data whole. If only the owner reference were taken off, its operator could put that back, or delete the data itself.
func (f Finder) sort(ctx context.Context, unwanted []object.Live) (Candidates, error) {
	sorted := Candidates{Reasons: map[object.ID]string{}}
	var undecided []object.Live
	for _, live := range unwanted {
		kept := f.Journal.Record().KeptObject(live.ID())
		switch {
		case f.Policy.DropUnboundClaims && f.isNewAndUnbound(live):
			sorted.Disposable = append(sorted.Disposable, live)
		case kept != nil && !kept.InUse && !f.isOfPurgedBinding(live.ID()):
			sorted.keep(live, kept.Owner)
		case object.IsData(live.ID(), live.Object):
			sorted.keep(live, object.ID{})
		case f.holdsOthersSecret(live):
			sorted.keep(live, object.ID{})
			sorted.Reasons[live.ID()] = "someone else has changed what it holds"
		default:
			undecided = append(undecided, live)
		}
	}
	owners := undecided
	if f.Policy.ListAllOwned {
		owners = unwanted
	}
	holdings, err := cluster.OwnedData(ctx, f.Cluster, owners)
	if err != nil {
		return sorted, err
	}
	for _, live := range undecided {
		if held := holdings[live.ID()]; held.HoldsData() {
			sorted.keep(live, object.ID{})
			sorted.Reasons[live.ID()] = held.String()
		} else {
			sorted.Disposable = append(sorted.Disposable, live)
		}
	}
	for _, owner := range owners {
		if err := f.keepOwned(ctx, &sorted, owner.ID(), holdings[owner.ID()]); err != nil {
			return sorted, err
		}
	}
	return sorted, nil
}

// isOfPurgedBinding reports whether an object is named after a binding for another namespace that this change purges.
// A recovery lists such objects as kept if it finds no dependent for them. Only these names are unique enough to go by.
func (f Finder) isOfPurgedBinding(id object.ID) bool {
	pending := f.Journal.Pending()
	return pending != nil && slices.ContainsFunc(pending.PurgedBindings, func(name string) bool {
		return bindingname.HasRemote(name) && strings.Contains(id.Name, name)
	})
}

// holdsOthersSecret reports whether a Secret of a chart or of manifests has data that no record does, such as a password that was changed by hand.
func (f Finder) holdsOthersSecret(live object.Live) bool {
	return f.Instance.Current.Declarative() && object.Is(live.Object, object.KindSecret) && f.Installed.Has(live.ID()) && ssa.HasEditedData(live.Object, f.Instance.Scope)
}

// keepOwned lists an owner's data as kept. What has a second owner, or another instance's mark, is not this instance's to purge.
func (f Finder) keepOwned(ctx context.Context, sorted *Candidates, owner object.ID, held cluster.Holding) error {
	for _, owned := range held.Data {
		obj, err := f.View.Get(ctx, owned.Target)
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		}
		if obj == nil || len(obj.GetOwnerReferences()) != 1 {
			continue
		}
		if !object.Marked(obj) || f.Instance.Owns(obj) {
			sorted.keep(object.Live{Target: owned.Target, Object: obj}, owner)
		}
	}
	return nil
}

func (c *Candidates) keep(live object.Live, owner object.ID) {
	if !slices.ContainsFunc(c.Kept, func(kept state.KeptObject) bool { return kept.ObjectID == live.ID() }) {
		c.Data = append(c.Data, live)
		c.Kept = append(c.Kept, state.KeptObject{ObjectID: live.ID(), UID: live.Object.GetUID(), Owner: owner})
	}
}
