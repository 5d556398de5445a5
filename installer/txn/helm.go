package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
)

// retireHelmReleases takes away the records of the Helm releases whose last objects the change has adopted.
// `helm uninstall` goes by its record alone, and would delete them.
func (f *Forward) retireHelmReleases(ctx context.Context, adopted []*object.Object) error {
	var releases []helm.Release
	for _, obj := range adopted {
		if release := helm.ReleaseOf(obj); release.Valid() {
			releases = collect.Union(releases, []helm.Release{release})
		}
	}
	for _, release := range releases {
		if err := f.retireHelmRelease(ctx, release); err != nil {
			return fmt.Errorf("the Helm release %s: %w", release.Name, err)
		}
	}
	return nil
}

func (f *Forward) retireHelmRelease(ctx context.Context, release helm.Release) error {
	stays := func(why string) error {
		f.backend.Warn(fmt.Sprintf("Helm's record of %s stays, as %s: `helm uninstall %[1]s` would still delete the adopted objects", release.Name, why))
		return nil
	}
	if !f.change.Key.ClusterScoped() && release.Namespace != f.change.Namespace {
		return stays("it is in namespace " + release.Namespace)
	}
	records, err := helm.Records(ctx, f.env.Cluster, release)
	if err != nil || len(records) == 0 {
		return err
	}
	objects, err := helm.Objects(records[len(records)-1])
	if err != nil {
		return stays("kpkg can't read it")
	}
	left, err := f.unadopted(ctx, objects, release.Namespace)
	if err != nil {
		return err
	}
	if len(left) > 0 {
		return stays("the release also has " + object.DescribeIDs(left))
	}
	f.backend.Work("back up and remove Helm's record of " + release.Name)
	if err := f.journal.PassNoReturn(ctx, "it has begun to remove Helm's record of "+release.Name); err != nil {
		return err
	}
	return f.backend.RetireHelmRecords(ctx, records)
}

// unadopted returns those of the objects that exist, or may, and belong to no instance.
func (f *Forward) unadopted(ctx context.Context, objects []*object.Object, namespace string) ([]object.ID, error) {
	var targets []object.Target
	for _, obj := range objects {
		resource, err := f.env.Cluster.ResourceOf(ctx, object.IDOf(obj))
		if errors.Is(err, cluster.ErrNotServed) {
			continue
		}
		if err != nil {
			return nil, err
		}
		targets = append(targets, f.change.TargetOf(resource, cmp.Or(obj.GetNamespace(), namespace), obj.GetName()))
	}
	found, err := f.backend.Lookup(ctx, targets)
	var left []object.ID
	for _, target := range targets {
		result := found[target.ID()]
		unmarked := result.Object != nil && !object.Marked(result.Object)
		if unmarked || result.Forbidden {
			left = append(left, target.ID())
		}
	}
	return left, err
}
