package installer

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	names "k8s.io/apimachinery/pkg/util/validation"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/state"
)

const (
	helmNameAnnotation      = "meta.helm.sh/release-name"
	helmNamespaceAnnotation = "meta.helm.sh/release-namespace"
	// helmBackupPrefix goes before the name of a record, and helmBackupOwner in its owner label, by which Helm finds it.
	helmBackupPrefix = "kpkg."
	helmBackupOwner  = "kpkg"
)

// retireHelmReleases takes away the records of the Helm releases that the adopted objects
// were the last of. Helm's uninstall goes by its record alone, and would delete them.
func (r *run) retireHelmReleases(ctx context.Context, adopted []*object.Object) error {
	var releases []state.Key
	for _, obj := range adopted {
		release := state.Key{Namespace: annotation(obj, helmNamespaceAnnotation), Name: annotation(obj, helmNameAnnotation)}
		valid := len(names.IsDNS1123Label(release.Namespace))+len(names.IsDNS1123Subdomain(release.Name)) == 0
		if valid && !slices.Contains(releases, release) {
			releases = append(releases, release)
		}
	}
	for _, release := range releases {
		if err := r.retireHelmRelease(ctx, release); err != nil {
			return fmt.Errorf("the Helm release %s: %w", release.Name, err)
		}
	}
	return nil
}

func (r *run) retireHelmRelease(ctx context.Context, release state.Key) error {
	stays := func(why string) error {
		r.world.tell(newsWarning, fmt.Sprintf("Helm's record of %s stays, as %s: `helm uninstall %[1]s` would still delete the adopted objects", release.Name, why))
		return nil
	}
	if !r.key.ClusterScoped() && release.Namespace != r.namespace {
		return stays("it is in namespace " + release.Namespace)
	}
	records, err := r.in.Cluster.List(ctx, cluster.Query{Resource: object.Secrets, Namespace: release.Namespace, Labels: "owner=helm,name=" + release.Name})
	if err != nil || len(records) == 0 {
		return err
	}
	slices.SortFunc(records, func(a, b *object.Object) int { return cmp.Compare(helmRevision(a), helmRevision(b)) })
	objects, err := helmObjects(records[len(records)-1])
	if err != nil {
		return stays("kpkg can't read it")
	}
	left, err := r.unadopted(ctx, objects, release.Namespace)
	if err != nil {
		return err
	}
	if len(left) > 0 {
		return stays("the release also has " + describeIDs(left))
	}
	r.world.tell(newsWork, "back up and remove Helm's record of "+release.Name)
	if err := r.passNoReturn(ctx, "it has begun to remove Helm's record of "+release.Name); err != nil {
		return err
	}
	return r.world.retire(ctx, records)
}

func helmRevision(record *object.Object) int {
	number, _ := strconv.Atoi(record.GetLabels()["version"]) // one with none sorts first
	return number
}

// helmObjects reads the manifest out of a record, which is base64 of gzipped JSON.
func helmObjects(record *object.Object) ([]*object.Object, error) {
	packed := object.Field[map[string][]byte](record, "data")["release"]
	plain, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(packed)))
	if err != nil {
		return nil, err
	}
	var release struct {
		Manifest json.RawMessage `json:"manifest"`
	}
	if err := json.NewDecoder(io.LimitReader(plain, pkgformat.MaxDocumentBytes)).Decode(&release); err != nil {
		return nil, err
	}
	return decodeObjects([]json.RawMessage{release.Manifest})
}

// unadopted returns those of the objects that exist, or may, and are no instance's.
func (r *run) unadopted(ctx context.Context, objects []*object.Object, namespace string) ([]object.ID, error) {
	var targets []object.Target
	for _, obj := range objects {
		resource, err := r.in.Cluster.ResourceOf(ctx, object.IDOf(obj))
		if errors.Is(err, cluster.ErrNotServed) {
			continue
		}
		if err != nil {
			return nil, err
		}
		targets = append(targets, r.targetOf(resource, cmp.Or(obj.GetNamespace(), namespace), obj.GetName()))
	}
	found, err := r.world.lookup(ctx, targets)
	var left []object.ID
	for _, target := range targets {
		if f := found[target.ID()]; f.Forbidden || f.Object != nil && !marked(f.Object) {
			left = append(left, target.ID())
		}
	}
	return left, err
}

func (rec *recorder) retire(_ context.Context, records []*object.Object) error {
	rec.need(object.Secrets.Permissions(records[0].GetNamespace(), "create", "patch", "delete")...)
	return nil
}

// retire deletes the newest record last, so that a run which is cut short finds the same manifest again.
func (e *executor) retire(ctx context.Context, records []*object.Object) error {
	for _, record := range records {
		backup := &object.Object{Object: map[string]any{"apiVersion": "v1", "kind": object.KindSecret, "type": record.Object["type"], "data": record.Object["data"]}}
		backup.SetNamespace(record.GetNamespace())
		backup.SetName(helmBackupPrefix + record.GetName())
		backup.SetLabels(with(record.GetLabels(), "owner", helmBackupOwner))
		if _, err := e.in.Cluster.Apply(ctx, object.Secrets, backup, cluster.WriteOptions{Manager: "kpkg", Force: true}); err != nil {
			return e.writeError(backup, err)
		}
		if err := e.in.Cluster.Delete(ctx, object.Secrets, record); err != nil {
			return e.writeError(record, err)
		}
	}
	return nil
}
