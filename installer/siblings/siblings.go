// Package siblings holds the rules for the instances of one cluster-scoped package. Each has a job of its own,
// such as the public traffic or the internal one, so none stands in for another.
package siblings

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/installed"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// Rules judges one command's changes.
type Rules struct {
	Store     *instance.Store
	Installed installed.Set
	// Leaves reports whether an instance is gone after the changes.
	Leaves func(state.Key) bool
	// Notify is given what to show with the plan.
	Notify func(string)
}

// siblings are the instances of one package.
type siblings struct {
	pkg string
	// staying holds those that are there after the changes: the one named after the package, and then the others by name.
	staying []state.Key
	// leaving holds those that the changes remove.
	leaving []state.Key
}

func (s siblings) has(key state.Key) bool {
	return slices.Contains(s.staying, key) || slices.Contains(s.leaving, key)
}

func (s siblings) names() string {
	var names []string
	for _, key := range s.staying {
		names = append(names, key.Name)
	}
	return strings.Join(names, ", ")
}

// Settle refuses changes that break the rules, and corrects the order and the providers of the others.
func (r Rules) Settle(ctx context.Context, changes []*txn.Change) error {
	for _, group := range r.findSiblings(changes) {
		if err := r.checkAllAllowSeveral(ctx, group, changes); err != nil {
			return err
		}
		if err := r.checkNoneLosesItsProvider(group, changes); err != nil {
			return err
		}
		orderAfterSiblings(group, changes)
		for _, c := range changes {
			if err := r.pickAmong(group, c); err != nil {
				return err
			}
		}
	}
	for _, c := range changes {
		loosenIngress(c, changes)
	}
	return nil
}

// loosenIngress keeps a dependent from getting a revision just because the cluster's ingress controllers have come or gone:
// only its route says which one it uses. One that the same command installs is recorded, as it may be there for this dependent alone.
func loosenIngress(c *txn.Change, changes []*txn.Change) {
	if c.Target == nil || c.Current == nil || c.Relations.Suggests[installed.IngressCapability] != "" {
		return
	}
	isSettled := func(relations state.Relations) bool {
		key, isMet := relations.Uses[installed.IngressCapability]
		provider := changeOf(changes, key)
		return !isMet || key.ClusterScoped() && (provider == nil || provider.Current != nil)
	}
	if isSettled(c.Relations) && isSettled(c.Current.Relations) {
		c.Loose = []string{installed.IngressCapability}
	}
}

func changeOf(changes []*txn.Change, key state.Key) *txn.Change {
	i := slices.IndexFunc(changes, func(c *txn.Change) bool { return c.Key == key })
	if i < 0 {
		return nil
	}
	return changes[i]
}

func (r Rules) findSiblings(changes []*txn.Change) []siblings {
	packages := map[state.Key]string{}
	for _, summary := range r.Installed.Summaries {
		if summary.Cluster && installed.IsPresent(summary) {
			packages[summary.Key()] = summary.Release.Package
		}
	}
	for _, c := range changes {
		if c.Key.ClusterScoped() && c.Target != nil {
			packages[c.Key] = c.Target.Package
		}
	}
	groups := map[string]siblings{}
	for _, key := range slices.SortedFunc(maps.Keys(packages), state.Key.Compare) {
		group := groups[packages[key]]
		group.pkg = packages[key]
		switch {
		case r.Leaves(key):
			group.leaving = append(group.leaving, key)
		case key.Name == group.pkg:
			group.staying = slices.Insert(group.staying, 0, key)
		default:
			group.staying = append(group.staying, key)
		}
		groups[group.pkg] = group
	}
	var found []siblings
	for _, pkg := range slices.Sorted(maps.Keys(groups)) {
		if group := groups[pkg]; len(group.staying) > 0 && len(group.staying)+len(group.leaving) > 1 {
			found = append(found, group)
		}
	}
	return found
}

// checkAllAllowSeveral looks at every instance's release, since one that was written to run alone may take the others' work.
func (r Rules) checkAllAllowSeveral(ctx context.Context, group siblings, changes []*txn.Change) error {
	getsRelease := func(key state.Key) bool {
		c := changeOf(changes, key)
		return c != nil && c.Target != nil
	}
	if len(group.staying) < 2 || !slices.ContainsFunc(group.staying, getsRelease) {
		return nil
	}
	for _, key := range group.staying {
		if getsRelease(key) {
			manifest := changeOf(changes, key).Target.Manifest()
			if !manifest.SeveralInstances {
				return fmt.Errorf("%s %s must be the only instance of its package, and the cluster would have these: %s\nChoose another version for %s, or remove the others first",
					group.pkg, manifest.FullVersion(), group.names(), key.Name)
			}
			continue
		}
		inst, err := r.Store.Load(ctx, key)
		if err != nil {
			return err
		}
		if running := inst.Active(); running != nil && !running.Manifest().SeveralInstances {
			return fmt.Errorf("%s runs %s %s, which must be the only instance of its package\nFirst run `kpkg upgrade %[1]s`", key.Name, group.pkg, running.Manifest().FullVersion())
		}
	}
	return nil
}

// checkNoneLosesItsProvider refuses a removal that the resolver allows because a sibling meets the requirement too.
// Routes are left out: the plan refuses to delete the class or Gateway that one really uses.
func (r Rules) checkNoneLosesItsProvider(group siblings, changes []*txn.Change) error {
	for _, dependent := range r.Installed.Summaries {
		if !installed.IsPresent(dependent) || changeOf(changes, dependent.Key()) != nil {
			continue
		}
		for _, requirement := range slices.Sorted(maps.Keys(dependent.Relations.Requires)) {
			provider := dependent.Relations.Uses[requirement]
			if requirement != installed.IngressCapability && slices.Contains(group.leaving, provider) {
				return fmt.Errorf("can't remove %s: %s in namespace %s uses it as its %s, and no other instance of %s takes its place\nRemove that first: kpkg remove %[2]s%[6]s",
					provider.Name, dependent.Name, dependent.Namespace, requirement, group.pkg, dependent.Key().NamespaceFlag())
			}
		}
	}
	return nil
}

// orderAfterSiblings has siblings run one after another, the installed ones first, and all before the applications.
// Otherwise a route could take the class that happened to be made first for the cluster's only one.
func orderAfterSiblings(group siblings, changes []*txn.Change) {
	isNew := func(key state.Key) bool {
		c := changeOf(changes, key)
		return c != nil && c.Current == nil
	}
	isInstalled := func(key state.Key) bool { return !isNew(key) }
	order := slices.Concat(slices.DeleteFunc(slices.Clone(group.staying), isNew), slices.DeleteFunc(slices.Clone(group.staying), isInstalled))
	for _, c := range changes {
		position := slices.Index(order, c.Key)
		switch {
		case c.Target == nil:
		case position >= 0:
			c.After = append(c.After, order[:position]...)
		case !c.Key.ClusterScoped():
			c.After = append(c.After, order...)
		}
	}
}

// pickAmong corrects the resolver, to which all providers of a name are alike, where it has given a change one of the siblings.
func (r Rules) pickAmong(group siblings, c *txn.Change) error {
	if c.Target == nil {
		return nil
	}
	var before state.Relations
	if summary := r.Installed.Find(c.Key); summary != nil && installed.IsPresent(*summary) {
		before = summary.Relations
	}
	uses := maps.Clone(c.Relations.Uses)
	for _, requirement := range slices.Sorted(maps.Keys(uses)) {
		picked, earlier := uses[requirement], before.Uses[requirement]
		hasChoice, chosen := len(group.staying) > 1, c.Target.Input.Use[requirement] != ""
		switch {
		case !group.has(picked):
		case chosen && hasChoice && requirement == installed.IngressCapability:
			return fmt.Errorf("--use doesn't decide which instance of %s serves %s, as the default class would come first\nSet its ingressClass or gateway instead, and drop the choice with --use %s=", group.pkg, c.Key.Name, requirement)
		case chosen:
		case requirement == installed.IngressCapability:
			// The route's class decides. A provider's export would be a guess, for a cluster with no default class.
			if hasChoice || picked != earlier {
				delete(uses, requirement)
			}
		case picked == earlier:
		case group.has(earlier):
			return fmt.Errorf("%s uses %s as its %s, and would move to %s\nKeep %[2]s, at a version that fits; or move with --use %[3]s=%[5]s",
				c.Key.Name, earlier.Name, requirement, picked.Name, picked)
		case hasChoice && picked.Name != group.pkg:
			delete(uses, requirement)
			r.Notify(fmt.Sprintf("%s needs %s, and is bound to no instance of %s, as there are several and none has that name: %s. To choose, add --use %[2]s=%[5]s/NAME",
				c.Key.Name, requirement, group.pkg, group.names(), state.SystemNamespace))
		}
	}
	c.Relations.Uses = uses
	return nil
}
