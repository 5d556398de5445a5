package installed

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/internal/message"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// Locate finds the instance that a name means: the namespace's, or else the
// cluster's. Of the two, one that is installed comes before one that was removed.
func Locate(ctx context.Context, store *instance.Store, place Place, name string) (state.Summary, error) {
	summaries, err := store.Records.List(ctx, place.Namespace)
	if err != nil {
		return state.Summary{}, err
	}
	return locateAmong(ctx, store, place, summaries, name)
}

func locateAmong(ctx context.Context, store *instance.Store, place Place, summaries []state.Summary, name string) (state.Summary, error) {
	var best *state.Summary
	better := func(a, b *state.Summary) bool {
		if b == nil {
			return true
		}
		if aGone, bGone := a.Status == state.StatusRemoved, b.Status == state.StatusRemoved; aGone != bGone {
			return bGone
		}
		return b.Cluster
	}
	for i := range summaries {
		if summary := &summaries[i]; summary.Name == name && better(summary, best) {
			best = summary
		}
	}
	if best != nil {
		return *best, nil
	}
	var names []string
	for _, summary := range summaries {
		if summary.Status != state.StatusRemoved {
			names = append(names, summary.Name)
		}
	}
	if pkgformat.ValidateInstanceName(name) == nil {
		for _, namespace := range []string{place.Namespace, state.SystemNamespace} {
			if err := store.CheckNotLost(ctx, state.Key{Namespace: namespace, Name: name}); err != nil {
				return state.Summary{}, err
			}
		}
	}
	if near := message.Suggest(name, names); near != "" {
		return state.Summary{}, fmt.Errorf("%s is not installed in namespace %s; did you mean %s?", name, place.Namespace, near)
	}
	return state.Summary{}, elsewhereError(ctx, store, state.Key{Namespace: place.Namespace, Name: name})
}

// elsewhereError is [NotInstalledError] with the namespaces that have the name, if the user may see any.
func elsewhereError(ctx context.Context, store *instance.Store, key state.Key) error {
	const most = 5
	summaries, _ := store.Records.List(ctx, "") // not every user may look everywhere
	var namespaces []string
	for _, summary := range summaries {
		if summary.Name == key.Name && summary.Status != state.StatusRemoved {
			namespaces = append(namespaces, summary.Key().Namespace)
		}
	}
	slices.Sort(namespaces)
	switch {
	case len(namespaces) == 0:
		return NotInstalledError(key)
	case len(namespaces) == 1:
		return fmt.Errorf("%s is not installed in namespace %s\nThere is one in namespace %s: for that, use `-n %[3]s`", key.Name, key.Namespace, namespaces[0])
	case len(namespaces) > most:
		namespaces = append(namespaces[:most], fmt.Sprintf("and %d more", len(namespaces)-most))
	}
	return fmt.Errorf("%s is not installed in namespace %s\nThese namespaces have one, to choose with -n: %s", key.Name, key.Namespace, strings.Join(namespaces, ", "))
}

// NotInstalledError is the error for an instance that isn't there.
func NotInstalledError(key state.Key) error {
	return fmt.Errorf("%s is not installed in namespace %s\n`kpkg list -A` shows what is installed where, and -n chooses a namespace", key.Name, key.Namespace)
}

// MayManage reports whether the user can read an instance's record. Everyone sees a cluster-scoped one's summary.
func MayManage(ctx context.Context, store *instance.Store, key state.Key) bool {
	if !key.ClusterScoped() {
		return true
	}
	_, err := store.Records.Load(ctx, key)
	return !apierrors.IsForbidden(err)
}

// Present returns the instances that the names mean. With none it returns those that the user may manage, in the namespace or everywhere.
func Present(ctx context.Context, store *instance.Store, place Place, everywhere bool, names []string) ([]state.Summary, error) {
	namespace := place.Namespace
	if everywhere {
		namespace = ""
	}
	summaries, err := store.Records.List(ctx, namespace)
	if err != nil {
		return nil, err
	}
	summaries = slices.DeleteFunc(summaries, func(s state.Summary) bool { return s.Status == state.StatusRemoved })
	if len(names) == 0 {
		return slices.DeleteFunc(summaries, func(s state.Summary) bool { return !everywhere && !MayManage(ctx, store, s.Key()) }), nil
	}
	var named []state.Summary
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		matches := slices.DeleteFunc(slices.Clone(summaries), func(s state.Summary) bool { return s.Name != name })
		if !everywhere || len(matches) == 0 {
			summary, err := Locate(ctx, store, place, name)
			if err == nil && summary.Status == state.StatusRemoved {
				err = NotInstalledError(summary.Key())
			}
			if err != nil {
				return nil, err
			}
			matches = []state.Summary{summary}
		}
		named = append(named, matches...)
	}
	return named, nil
}

// LoadNamed loads the instance that a name means, even if it was removed.
func LoadNamed(ctx context.Context, store *instance.Store, place Place, name string) (instance.Instance, error) {
	summary, err := Locate(ctx, store, place, name)
	if err != nil {
		return instance.Instance{}, err
	}
	return store.Load(ctx, summary.Key())
}

// LoadEachNamed is [LoadNamed] for several names, with one list for them all.
func LoadEachNamed(ctx context.Context, store *instance.Store, place Place, names []string) ([]instance.Instance, error) {
	if len(names) == 0 {
		return nil, nil
	}
	summaries, err := store.Records.List(ctx, place.Namespace)
	if err != nil {
		return nil, err
	}
	keys := make([]state.Key, len(names))
	for i, name := range names {
		summary, err := locateAmong(ctx, store, place, summaries, name)
		if err != nil {
			return nil, err
		}
		keys[i] = summary.Key()
	}
	return store.LoadEach(ctx, keys)
}

// LoadPresent loads the instance that a name means, which must be installed, wholly or in part.
func LoadPresent(ctx context.Context, store *instance.Store, place Place, name string) (instance.Instance, error) {
	inst, err := LoadNamed(ctx, store, place, name)
	if err == nil && !inst.Present() {
		err = NotInstalledError(inst.Key)
	}
	return inst, err
}
