package sync

import (
	"cmp"
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer"
	"kpkg.dev/kpkg/installer/installed"
)

// listInstalled returns the namespaces that a sync works in, and what is installed.
// An entry in a namespace that the user may not read gets a fault, unless all are in such.
func (f *File) listInstalled(ctx context.Context, in *installer.Installer, namespace string) (installed.Place, installer.Inventory, error) {
	home, entries := cmp.Or(f.namespace, namespace), map[string][]*entry{}
	for _, e := range f.entries {
		entries[cmp.Or(e.namespace, home)] = append(entries[cmp.Or(e.namespace, home)], e)
	}
	list := func() (installed.Place, installer.Inventory, error) {
		place := installed.Place{Namespace: home, Tentative: []string{namespace, home}}
		if names := slices.Sorted(maps.Keys(entries)); len(names) > 0 {
			place.Namespace, place.Others = names[0], names[1:]
		}
		found, err := in.ListInstalled(ctx, place)
		return place, found, err
	}
	place, found, err := list()
	if !apierrors.IsForbidden(err) {
		return place, found, err
	}
	for name, within := range entries {
		if _, refusal := in.Store().Records.List(ctx, name); apierrors.IsForbidden(refusal) {
			for _, e := range within {
				e.fault = e.at.Errorf("you may not list Secrets in namespace %s, where kpkg keeps its records\nAsk for the edit role there", name)
			}
			delete(entries, name)
		}
	}
	if len(entries) == 0 {
		return place, found, err
	}
	return list()
}
