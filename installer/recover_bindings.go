package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"kpkg.dev/kpkg/hooks/protocol/bindingname"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// servesIn returns the namespaces that a command's settings let in to an instance of a package.
func servesIn(settings instance.Settings, key state.Key, pkg string) state.Consent {
	return slices.Concat(settings[""].Serve, settings[key.Name].Serve, settings[pkg].Serve)
}

// recoverBindings rebuilds a provider's bindings from its generated secrets and its dependents' records.
func (in *Installer) recoverBindings(ctx context.Context, c *txn.Change, serves state.Consent) error {
	if _, err := c.Secrets.Exists(ctx); err != nil {
		return err
	}
	if active := c.Active(); active != nil { // a recovery that was cut short
		serves = slices.Concat(serves, active.Input.Serves)
	}
	// A binding's generated secrets outlast its dependent, and lead a purge to its data.
	bindings := map[string]state.Binding{}
	_, names := c.Secrets.Known()
	for _, name := range names {
		if dependent, ok := secret.DependentOf(name); ok {
			bindings[dependent] = state.Binding{Dependent: dependent, Released: true, Unclaimed: bindingname.HasRemote(dependent)}
		}
	}
	records, sawAll, err := in.possibleDependents(ctx, c.Namespace, serves)
	if err != nil {
		return err
	}
	claims := in.claimsOn(ctx, c, records, bindings)
	claimed := slices.Sorted(maps.Keys(claims))
	for _, name := range claimed {
		bindings[name], err = soleClaim(c.Key, claims[name], serves)
		if err != nil {
			return err
		}
	}
	if !sawAll {
		if err := checkSecretsAreClaimed(c, claimed); err != nil {
			return err
		}
	}
	c.Record.Bindings = nil
	for _, dependent := range slices.Sorted(maps.Keys(bindings)) {
		c.Record.Bindings = append(c.Record.Bindings, bindings[dependent])
	}
	return in.store.SettleRemotes(ctx, &c.Instance)
}

// possibleDependents returns every record. For a user who can't list those, it returns the provider's
// neighbours, and what it may read of the cluster-scoped instances and the namespaces that are served by name.
func (in *Installer) possibleDependents(ctx context.Context, own string, serves state.Consent) (records []*state.Record, sawAll bool, err error) {
	records, _, err = in.store.Records.LoadAll(ctx, "")
	if !apierrors.IsForbidden(err) {
		return records, true, err
	}
	for _, namespace := range sets.List(sets.New(own, state.SystemNamespace).Insert(serves...)) {
		if state.ValidateNamespace(namespace) != nil {
			continue // a pattern
		}
		found, _, err := in.store.Records.LoadAll(ctx, namespace)
		if err != nil && (namespace == own || !apierrors.IsForbidden(err)) {
			return nil, false, err
		}
		records = append(records, found...)
	}
	return records, false, nil
}

// claimsOn returns, by name, the bindings that records say they have with a provider.
func (in *Installer) claimsOn(ctx context.Context, c *txn.Change, records []*state.Record, withSecrets map[string]state.Binding) map[string][]state.Binding {
	claims := map[string][]state.Binding{}
	for _, record := range records {
		latest, provider := record.Latest(), c.Key.From(record.Namespace)
		if latest == nil || !slices.Contains(latest.Relations.AllProviders(), c.Key) {
			continue
		}
		binding := state.NewBinding(c.Key, record.Key, record.Namespace)
		// Another namespace's record is believed only where something of the provider's own bears it out.
		_, hasSecrets := withSecrets[binding.Dependent]
		hasObjects := slices.ContainsFunc(c.Recovery.Objects, func(o state.KeptObject) bool { return strings.Contains(o.Name, binding.Dependent) })
		if binding.Remote != nil && !hasSecrets && !hasObjects {
			continue
		}
		// If its output is unreadable, the binding is made again when it is next asked for.
		if output, _ := in.store.Records.Output(ctx, record, latest); slices.Contains(output.Bound, provider) {
			binding.Released, binding.Request = !record.Installed, output.Requests[provider]
			claims[binding.Dependent] = append(claims[binding.Dependent], binding)
		}
	}
	return claims
}

// soleClaim chooses among the claims to one name. One from a namespace that isn't served counts only if it is
// alone. It is then given nothing, but has the plan refuse a forgotten --serve, and lets a purge find its data.
func soleClaim(provider state.Key, claims []state.Binding, serves state.Consent) (state.Binding, error) {
	served := slices.DeleteFunc(slices.Clone(claims), func(b state.Binding) bool { return b.Remote != nil && !serves.Admits(b.Remote.Namespace) })
	if len(served) > 0 {
		claims = served
	}
	if len(claims) > 1 {
		return state.Binding{}, fmt.Errorf("%s and %s both say that the binding %s of %s is theirs, and only one can have its data\n"+
			"Run `kpkg forget` on the one that is wrong, or leave its namespace out of --serve", claims[0], claims[1], claims[0].Dependent, provider.Name)
	}
	return claims[0], nil
}

// checkSecretsAreClaimed refuses to go on without a dependent that may only be out of the user's sight.
func checkSecretsAreClaimed(c *txn.Change, claimed []string) error {
	var unclaimed []object.ID
	for _, o := range c.Recovery.Objects {
		isClaimed := slices.ContainsFunc(claimed, func(name string) bool { return bindingname.HasRemote(name) && strings.Contains(o.Name, name) })
		if object.KindOf(o.ObjectID) == object.KindSecret && bindingname.HasRemote(o.Name) && !isClaimed {
			unclaimed = append(unclaimed, o.ObjectID)
		}
	}
	if len(unclaimed) == 0 {
		return nil
	}
	return fmt.Errorf("%s has dependents in other namespaces whose records you can't list, going by %s\n"+
		"Give --serve the name of each such namespace, also if a pattern covers it; you need the edit role there. Or leave the recovery to someone who may list Secrets in all namespaces",
		c.Key.Name, object.DescribeIDs(unclaimed))
}
