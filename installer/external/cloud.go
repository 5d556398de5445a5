package external

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/resolver"
	"kpkg.dev/kpkg/pkgformat"
)

// WithCloudAddons adds to what is known each of the wanted, cluster-scoped packages whose app the cluster's provider runs.
// That finds the add-ons which have no API to show for themselves, such as external-dns.
func (f Finder) WithCloudAddons(ctx context.Context, known []resolver.External, wanted []string) ([]resolver.External, error) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(wanted))) {
		if slices.ContainsFunc(known, func(e resolver.External) bool { return e.Name == name }) {
			continue
		}
		builds, err := f.Catalog.Builds(ctx, name)
		if err != nil {
			return nil, err
		}
		if len(builds) == 0 || builds[0].Scope != pkgformat.ScopeCluster {
			continue
		}
		found, err := f.listUnowned(ctx, cluster.Query{Resource: object.Deployments, Labels: "app.kubernetes.io/name=" + name})
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		i := slices.IndexFunc(found, func(deployment *object.Object) bool { return protocol.ManagedByCloud(deployment.GetLabels()) })
		if i >= 0 {
			why := fmt.Sprintf("the Deployment %s in namespace %s, which the cluster's provider manages", found[i].GetName(), found[i].GetNamespace())
			known = append(known, resolver.External{Name: name, Why: why})
		}
	}
	return known, nil
}
