package match

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// Settle is for a command's changes once all their providers are among them. It refuses what lacks a provider's consent,
// or takes that from under a dependent. It lets each provider reach the namespaces of the dependents that come to it.
func (r *Rules) Settle(changes []*txn.Change) error {
	s := r.newScene(changes)
	for _, c := range changes {
		if c.Target == nil || c.Op.Removes() {
			continue
		}
		c.Relations.Serves = c.Target.Input.Serves
		if err := cmp.Or(r.checkChoices(c), s.admit(c), s.checkNamesakes(c), s.checkConsent(c)); err != nil {
			return err
		}
	}
	return nil
}

func (s *scene) admit(c *txn.Change) error {
	for _, key := range c.Relations.AllProviders() {
		if key.Within(c.Namespace) {
			continue
		}
		if !s.consentOf(key).Admits(c.Namespace) {
			return instance.NotServedError(key, c.Namespace)
		}
		if provider := s.changes[key]; provider != nil {
			provider.LetCopy(c.BindingWith(key))
		}
	}
	return nil
}

// checkNamesakes refuses a move between two providers elsewhere that have one name. Both would have the same Secret, at the same time.
func (s *scene) checkNamesakes(c *txn.Change) error {
	if c.Current == nil {
		return nil
	}
	for name, to := range c.Relations.Met() {
		from := c.Current.Relations.Met()[name]
		if from == to || from.Name != to.Name || from.Within(c.Namespace) || to.Within(c.Namespace) || s.changes[from] == nil {
			continue
		}
		left := s.changes[from]
		if binding := left.Record.BindingOf(c.Key, c.Namespace); binding != nil && left.HasCopies(*binding) {
			return fmt.Errorf("%s can't move from %s to %s in one step, as both would give it a Secret of the same name\n"+
				"Remove it, which keeps its data; then install it, or restore its backup, with the same --use", c.Key.Name, from, to)
		}
	}
	return nil
}

// consentOf returns what a provider has once the changes are made.
func (s *scene) consentOf(key state.Key) state.Consent {
	if c := s.changes[key]; c != nil && c.Serving() != nil {
		return c.Serving().Input.Serves
	}
	if summary := s.installed.Find(key); summary != nil {
		return summary.Relations.Serves
	}
	return nil
}

// checkConsent is for a change that may let namespaces in, or put them out.
func (s *scene) checkConsent(c *txn.Change) error {
	var before state.Consent
	if c.Current != nil {
		before = c.Current.Input.Serves
	}
	after := c.Target.Input.Serves
	if c.Key.ClusterScoped() && len(after) > 0 {
		return fmt.Errorf("%s is cluster-scoped, and so serves every namespace already: leave out --serve", c.Key.Name)
	}
	if users := s.usersPutOut(c); len(users) > 0 {
		return fmt.Errorf("%s can't stop serving a namespace that relies on it:\n  %s\nRemove that first, or move it to another provider with --use; or keep its namespace, with --serve",
			c.Key.Name, strings.Join(users, "\n  "))
	}
	if slices.Equal(before, after) {
		return nil
	}
	s.notice("%s serves %s from now on.", c.Key.Name, strings.TrimSuffix("its own namespace, "+strings.Join(after, ", "), ", "))
	for _, binding := range c.Record.Bindings {
		if remote := binding.Remote; remote != nil && !remote.Suggests && before.Admits(remote.Namespace) && !after.Admits(remote.Namespace) {
			s.notice("warning: %s keeps the data of %s, and any login for it. To delete those: kpkg remove --purge %s%s", c.Key.Name, binding, remote.Key.Name, remote.Key.NamespaceFlag())
		}
	}
	return nil
}

// usersPutOut has a line for each instance that needs a provider, and is in a namespace that its new revision doesn't serve.
func (s *scene) usersPutOut(c *txn.Change) (users []string) {
	isPutOut := func(key state.Key, namespace string) bool {
		return !c.Key.ClusterScoped() && !c.Target.Serves(c.Namespace, namespace) && !s.decides(key)
	}
	for _, other := range s.untouched {
		wasLetIn := c.Current != nil && c.Current.Serves(c.Namespace, other.Namespace)
		if wasLetIn && slices.Contains(other.Relations.Providers(), c.Key) && isPutOut(other.Key(), other.Namespace) {
			users = append(users, other.Key().String()+" "+instance.Using.Reason())
		}
	}
	for _, binding := range c.Record.Bindings {
		standing := c.Standings[binding.Dependent]
		if standing != instance.Gone && !binding.Remote.Suggests && isPutOut(binding.Remote.Key, binding.Remote.Namespace) {
			users = append(users, binding.String()+" "+standing.Reason())
		}
	}
	slices.Sort(users)
	return slices.Compact(users)
}
