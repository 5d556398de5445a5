package backup

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/state"
)

// Subject is an instance that goes into a backup.
type Subject struct {
	instance.Instance
	// Whole says that all its data is saved. Dependents names those whose data is saved by itself, so that they can be restored alone.
	Whole      bool
	Dependents []string
	// Shared says that it is only in the backup for dependents in another namespace.
	Shared bool
	// Skipped lists its providers in other namespaces that are left out. What it keeps there is not saved.
	Skipped []state.Key
}

// Selection is all that goes into a backup, with the instances that were asked for first.
type Selection []*Subject

// Skip says which providers in other namespaces a backup leaves out.
type Skip struct {
	// Unavailable covers those that may not be read, or can't hand out one dependent's data. Otherwise they are errors.
	Unavailable bool
	Providers   []state.Key
}

// Select adds to some instances their namespaced providers. One that can hand out a dependent's data gives only that.
func Select(ctx context.Context, keys []state.Key, skip Skip, read func(context.Context, state.Key) (instance.Instance, error)) (Selection, error) {
	var selection Selection
	include := func(key state.Key) (*Subject, error) {
		if i := slices.IndexFunc(selection, func(s *Subject) bool { return s.Key == key }); i >= 0 {
			return selection[i], nil
		}
		inst, err := read(ctx, key)
		if err != nil {
			return nil, err
		}
		if inst.Current == nil {
			return nil, fmt.Errorf("%s is not installed, so its data can't be saved", key.Name)
		}
		subject := &Subject{Instance: inst}
		selection = append(selection, subject)
		return subject, nil
	}
	var unvisited []*Subject
	takeWhole := func(subject *Subject) {
		if !subject.Whole {
			subject.Whole, unvisited = true, append(unvisited, subject)
		}
	}
	for _, key := range keys {
		subject, err := include(key)
		if err != nil {
			return nil, err
		}
		takeWhole(subject)
	}
	for ; len(unvisited) > 0; unvisited = unvisited[1:] {
		dependent := unvisited[0]
		for _, key := range dependent.Current.Relations.Providers() {
			if key.ClusterScoped() {
				continue
			}
			isRemote := key.Namespace != dependent.Namespace
			if isRemote && slices.Contains(skip.Providers, key) {
				dependent.Skipped = append(dependent.Skipped, key)
				continue
			}
			provider, err := include(key)
			switch isForbidden := isRemote && apierrors.IsForbidden(err); {
			case isForbidden && skip.Unavailable:
				dependent.Skipped = append(dependent.Skipped, key)
				continue
			case isForbidden:
				return nil, fmt.Errorf("%w\nTo save all but what it keeps there, add --skip-unavailable", instance.NoAccessError(dependent.Key, key))
			case err != nil:
				return nil, err
			}
			binding := provider.Record.BindingOf(dependent.Key, dependent.Namespace)
			switch {
			case !provider.Current.Serves(key.Namespace, dependent.Namespace):
				return nil, instance.NotServedError(key, dependent.Namespace)
			case binding != nil && provider.Current.Handles(protocol.EntryBackup):
				provider.Dependents = append(provider.Dependents, binding.Dependent)
			case !isRemote:
				takeWhole(provider)
			case binding == nil || len(binding.Output.Secrets)+len(binding.Output.Steps) == 0:
			case skip.Unavailable:
				dependent.Skipped = append(dependent.Skipped, key)
			default:
				return nil, fmt.Errorf("%s has data in %s, whose package can't hand out one dependent's data, so the backup would lack that\n"+
					"Back up %[2]s as a whole, from its own namespace, and add --skip-unavailable here", dependent.Key.Name, key)
			}
		}
	}
	for _, subject := range selection {
		subject.Shared = !subject.Whole && !slices.ContainsFunc(subject.Dependents, func(name string) bool { return subject.Record.Binding(name).Remote == nil })
	}
	return slices.DeleteFunc(selection, func(subject *Subject) bool { return subject.Shared && len(subject.Dependents) == 0 }), nil
}

// Keys returns the instances.
func (s Selection) Keys() []state.Key {
	keys := make([]state.Key, len(s))
	for i, subject := range s {
		keys[i] = subject.Key
	}
	return keys
}
