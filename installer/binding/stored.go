package binding

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/state"
)

// Stored answers an instance's binds from its providers' records.
type Stored struct {
	Store    *instance.Store
	Instance *instance.Instance
}

// Offer implements [Providers].
func (s Stored) Offer(ctx context.Context, ask Ask) (Offer, error) {
	key, dependent := ask.Provider, s.Instance
	missing := Missing("%s is not installed", key.From(dependent.Namespace))
	if key.ClusterScoped() {
		summary, err := s.Store.Records.ClusterSummary(ctx, key.Name)
		if err != nil {
			return Offer{}, err
		}
		if summary == nil || summary.Revision == 0 {
			return Offer{}, missing
		}
		return Offer{Exports: summary.Relations.Exports}, nil
	}
	provider, err := s.Store.Read(ctx, key)
	if apierrors.IsForbidden(err) && !key.Within(dependent.Namespace) {
		return Offer{}, instance.NoAccessError(dependent.Key, key)
	}
	if err != nil {
		return Offer{}, err
	}
	if provider.Current == nil {
		return Offer{}, missing
	}
	if !provider.Current.Serves(key.Namespace, dependent.Namespace) {
		return Offer{}, Missing("%s doesn't serve namespace %s", key, dependent.Namespace)
	}
	offer, made := Offer{Exports: provider.Current.Output.Exports}, provider.Record.BindingOf(dependent.Key, dependent.Namespace)
	isBound := made != nil && !made.Released
	if ask.Suggested && !isBound && provider.Current.Handles(protocol.EntryBind) {
		return Offer{}, Missing("%s has no binding for %s", key.Name, dependent.Key.Name)
	}
	if made == nil {
		return offer, nil
	}
	// This tells the redactor the binding's secrets, which the dependent's pods may print.
	_, err = provider.Secrets.Exists(ctx)
	return offer.With(provider.Record, *made), err
}

// Dependents implements [Providers].
func (s Stored) Dependents(ctx context.Context) ([]state.Key, error) {
	data, err := s.Store.DependentsData(ctx, s.Instance.Record)
	return slices.SortedFunc(maps.Keys(data), state.Key.Compare), err
}
