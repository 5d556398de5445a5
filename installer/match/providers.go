package match

import (
	"context"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/txn"
	"kpkg.dev/kpkg/state"
)

// ProvidersOf lists the instances that a change uses, or has left data with, as far as they may take part in it.
func (r *Rules) ProvidersOf(ctx context.Context, c *txn.Change) ([]state.Key, error) {
	if c.Op == state.OpBind || c.Op == state.OpAbandon {
		return nil, nil
	}
	keys := c.ProviderKeys()
	// An instance that is not installed may still be bound: a shared provider commits before its dependents' first installs.
	if c.Op == state.OpPurge || c.AlreadyRemoved() {
		records, _, err := r.Store.Records.LoadAll(ctx, c.Namespace)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			if binding := record.BindingOf(c.Key, c.Namespace); binding != nil && (c.Op == state.OpPurge || !binding.Released) {
				keys = append(keys, record.Key)
			}
		}
		keys = append(keys, c.Record.RemoteProviders...)
	}
	slices.SortFunc(keys, state.Key.Compare)
	var providers []state.Key
	for _, key := range slices.Compact(keys) {
		takesPart, err := r.takesPart(ctx, c, key)
		if err != nil {
			return nil, err
		}
		if takesPart {
			providers = append(providers, key)
		}
	}
	return providers, nil
}

// takesPart goes by the provider's record. The dependent's, which could name any instance, gets that neither locked nor run.
func (r *Rules) takesPart(ctx context.Context, c *txn.Change, provider state.Key) (bool, error) {
	if provider.Within(c.Namespace) {
		return true, nil
	}
	if slices.Contains(r.hidden, provider) {
		if c.Op == state.OpPurge && !r.NoHooks {
			return false, fmt.Errorf("%w\nTo purge the rest, and leave its data there, add --no-hooks", instance.NoAccessError(c.Key, provider))
		}
		if slices.Contains(c.Relations.AllProviders(), provider) {
			return false, instance.NoAccessError(c.Key, provider)
		}
		r.notice("warning: you may not change %s, so the binding of %s and its Secret stay until that is next upgraded or reinstalled. Its data stays too.", provider, c.Key.Name)
		return false, nil
	}
	record, err := r.Store.Records.Load(ctx, provider)
	if state.Unreadable(err) {
		return true, nil // it is then dealt with as one in the same namespace is
	}
	return err == nil && (record.Summary().Relations.Serves.Admits(c.Namespace) || record.BindingOf(c.Key, c.Namespace) != nil), err
}

// CheckPurgeable refuses a purge that would leave data with a removed provider, without the keys and the steps that go with it.
func (r *Rules) CheckPurgeable(dependent, provider *txn.Change) error {
	binding := provider.Record.BindingOf(dependent.Key, dependent.Namespace)
	if dependent.Op != state.OpPurge || binding == nil || r.NoHooks {
		return nil
	}
	hasSteps := slices.ContainsFunc(provider.Record.Steps, func(step state.Step) bool { return step.Scope == state.BindingScope(binding.Dependent) })
	if !hasSteps && provider.Latest != nil {
		if _, suggests := suggestionFor(dependent.Record.Summary().Relations, provider.Latest.Manifest()); suggests {
			return nil // a binding that only made objects has left no data
		}
	}
	if binding.Remote != nil || binding.Unclaimed {
		return fmt.Errorf("%s keeps data of %s, and isn't installed to delete it\nInstall it again first; or, to leave that data there, add --no-hooks", provider.Key, dependent.Key.Name)
	}
	return fmt.Errorf("%s keeps data of %s, and isn't installed to delete it\nInstall %[1]s again first; or, to delete all that it keeps, run `kpkg remove --purge %[2]s %[1]s%[3]s`",
		provider.Key.Name, dependent.Key.Name, provider.Key.NamespaceFlag())
}
