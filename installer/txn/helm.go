package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/helm"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
)

// retireHelmReleases takes away the records of the Helm releases whose last objects the change has adopted.
// `helm uninstall` goes by its record alone, and would delete them.
func (f *Forward) retireHelmReleases(ctx context.Context, adopted []*object.Object) error {
	var releases []helm.Release
	if f.result.TakesOver.Valid() {
		releases = append(releases, f.result.TakesOver)
	}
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
		f.backend.Warn(fmt.Sprintf("Helm's record of %s stays, as %s: `helm uninstall %[1]s` would still delete the adopted objects. "+
			"To drop the record alone, run `kubectl delete secret -n %[3]s -l owner=helm,name=%[1]s`", release.Name, why, release.Namespace))
		return nil
	}
	if !f.change.Key.ClusterScoped() && release.Namespace != f.change.Namespace {
		return stays("it is in namespace " + release.Namespace)
	}
	records, err := helm.Records(ctx, f.env.Cluster, release)
	if err != nil || len(records) == 0 {
		return err
	}
	objects, err := helm.ObjectsOf(records)
	if err != nil {
		return stays("kpkg can't read it")
	}
	left, err := f.unadopted(ctx, objects, release.Namespace)
	if err != nil {
		return err
	}
	dropped, err := f.droppedByChart(ctx, release, left)
	if err != nil {
		return err
	}
	if len(left) > len(dropped) {
		stay := slices.DeleteFunc(object.IDsOf(left), func(id object.ID) bool { return slices.Contains(object.IDsOf(dropped), id) })
		if !slices.ContainsFunc(f.result.Objects.Items(), endsHelmRelease) {
			return stays("the release also has " + object.DescribeIDs(stay))
		}
		f.backend.Warn(fmt.Sprintf("the rest of the Helm release %s runs on, and neither Helm nor kpkg manages it: %s", release.Name, object.DescribeIDs(stay)))
	}
	f.backend.Work("back up and remove Helm's record of " + release.Name)
	if err := f.journal.PassNoReturn(ctx, "it has begun to remove Helm's record of "+release.Name); err != nil {
		return err
	}
	if len(dropped) > 0 {
		if err := f.backend.Delete(ctx, dropped, !f.env.Options.NoWait); err != nil {
			return err
		}
	}
	return f.backend.RetireHelmRecords(ctx, records)
}

func endsHelmRelease(item object.Item) bool {
	return object.Annotation(item.Manifest, protocol.EndsHelmReleaseAnnotation) == "true"
}

// droppedByChart returns those of a release's unadopted objects that `helm upgrade` to the adopting chart would have deleted, data aside.
func (f *Forward) droppedByChart(ctx context.Context, release helm.Release, left []object.Live) ([]object.Live, error) {
	if f.result.TakesOver != release {
		return nil, nil
	}
	dropped := slices.DeleteFunc(slices.Clone(left), func(live object.Live) bool {
		return live.Object == nil || helm.ReleaseOf(live.Object) != release || object.IsData(live.ID(), live.Object) ||
			len(object.ClaimTemplates(live.Object)) > 0 || f.change.Confine(live.Target) != nil
	})
	holdings, err := cluster.OwnedData(ctx, f.env.Cluster, dropped)
	return slices.DeleteFunc(dropped, func(live object.Live) bool { return holdings[live.ID()].HoldsData() }), err
}

// unadopted returns those of the objects that exist, or may, belong to no instance, and are not being deleted. One that may not be read has no Object.
func (f *Forward) unadopted(ctx context.Context, objects []*object.Object, namespace string) ([]object.Live, error) {
	var targets []object.Target
	for _, obj := range objects {
		resource, err := f.env.Cluster.ResourceOf(ctx, object.IDOf(obj))
		if errors.Is(err, cluster.ErrNotServed) {
			continue
		}
		if err != nil {
			return nil, err
		}
		target := f.change.TargetOf(resource, cmp.Or(obj.GetNamespace(), namespace), obj.GetName())
		// The namespace of the record is nobody's.
		if target.ID() != object.Namespaces.ID("", f.change.Key.Namespace) {
			targets = collect.Union(targets, []object.Target{target})
		}
	}
	found, err := f.backend.Lookup(ctx, targets)
	var left []object.Live
	for _, target := range targets {
		result := found[target.ID()]
		unmarked := result.Object != nil && !object.Marked(result.Object) && result.Object.GetDeletionTimestamp() == nil
		if unmarked || result.Forbidden {
			left = append(left, object.Live{Target: target, Object: result.Object})
		}
	}
	return left, err
}
