package installer

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

// Locate finds the instance that a name means: the namespace's, or else the
// cluster's. Of the two, one that is installed comes before one that was removed.
func (in *Installer) Locate(ctx context.Context, place Place, name string) (state.Summary, error) {
	summaries, err := in.store.List(ctx, place.Namespace)
	if err != nil {
		return state.Summary{}, err
	}
	var best *state.Summary
	var names []string
	better := func(a, b *state.Summary) bool {
		if aGone, bGone := a.Status == state.StatusRemoved, b.Status == state.StatusRemoved; aGone != bGone {
			return bGone
		}
		return b.Cluster
	}
	for _, summary := range summaries {
		if summary.Name == name && (best == nil || better(&summary, best)) {
			best = &summary
		}
		if summary.Status != state.StatusRemoved {
			names = append(names, summary.Name)
		}
	}
	if best != nil {
		return *best, nil
	}
	if pkgformat.ValidateName(name) == nil {
		for _, namespace := range []string{place.Namespace, state.SystemNamespace} {
			if err := in.checkNotLost(ctx, state.Key{Namespace: namespace, Name: name}); err != nil {
				return state.Summary{}, err
			}
		}
	}
	err = notInstalledError(state.Key{Namespace: place.Namespace, Name: name})
	if near := pkgformat.Suggest(name, names); near != "" {
		err = fmt.Errorf("%s is not installed in namespace %s; did you mean %s?", name, place.Namespace, near)
	}
	return state.Summary{}, err
}

func notInstalledError(key state.Key) error {
	return fmt.Errorf("%s is not installed in namespace %s\nSee what is with `kpkg list -A`, and name another namespace with -n", key.Name, key.Namespace)
}

// loadNamed loads the instance that a name means, even if it was removed.
func (in *Installer) loadNamed(ctx context.Context, place Place, name string) (*member, error) {
	summary, err := in.Locate(ctx, place, name)
	if err != nil {
		return nil, err
	}
	return in.load(ctx, summary.Key())
}

// loadPresent loads the instance that a name means, which must be installed, wholly or in part.
func (in *Installer) loadPresent(ctx context.Context, place Place, name string) (*member, error) {
	m, err := in.loadNamed(ctx, place, name)
	if err == nil && !m.present() {
		err = notInstalledError(m.key)
	}
	return m, err
}

// mayManage reports whether the user can read an instance's record. Everyone sees a cluster-scoped one's summary.
func (in *Installer) mayManage(ctx context.Context, key state.Key) bool {
	if !key.ClusterScoped() {
		return true
	}
	_, err := in.store.Load(ctx, key)
	return !apierrors.IsForbidden(err)
}
