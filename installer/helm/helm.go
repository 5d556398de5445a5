// Package helm reads the marks and records that Helm leaves in a cluster.
package helm

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

const (
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
	// backupPrefix goes before the name of a backup, and backupOwner replaces the owner label by which Helm finds its records.
	backupPrefix = "kpkg."
	backupOwner  = "kpkg"
)

// Release names a Helm release.
type Release struct{ Namespace, Name string }

// ReleaseOf returns the release that an object says it is from. It is zero if there is none.
func ReleaseOf(obj *object.Object) Release {
	return Release{object.Annotation(obj, namespaceAnnotation), object.Annotation(obj, nameAnnotation)}
}

// Valid reports whether the names are safe to put in a request.
func (r Release) Valid() bool {
	return len(validation.IsDNS1123Label(r.Namespace))+len(validation.IsDNS1123Subdomain(r.Name)) == 0
}

// Records returns the Secrets in which Helm keeps a release, oldest first.
func Records(ctx context.Context, reader cluster.Reader, release Release) ([]*object.Object, error) {
	records, err := reader.List(ctx, cluster.Query{Resource: object.Secrets, Namespace: release.Namespace, Labels: "owner=helm,name=" + release.Name})
	slices.SortFunc(records, func(a, b *object.Object) int { return cmp.Compare(revision(a), revision(b)) })
	return records, err
}

func revision(record *object.Object) int {
	number, _ := strconv.Atoi(record.GetLabels()["version"]) // one with none sorts first
	return number
}

// Objects reads the manifest out of a record, which is base64 of gzipped JSON.
func Objects(record *object.Object) ([]*object.Object, error) {
	packed := object.Field[map[string][]byte](record, "data")["release"]
	plain, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(packed)))
	if err != nil {
		return nil, err
	}
	var release struct {
		Manifest json.RawMessage `json:"manifest"`
	}
	if err := json.NewDecoder(io.LimitReader(plain, yamldoc.MaxBytes)).Decode(&release); err != nil {
		return nil, err
	}
	return object.DecodeAll([]json.RawMessage{release.Manifest})
}

// Backup returns a copy of a record that Helm doesn't see.
func Backup(record *object.Object) *object.Object {
	backup := &object.Object{Object: map[string]any{"apiVersion": "v1", "kind": object.KindSecret, "type": record.Object["type"], "data": record.Object["data"]}}
	backup.SetNamespace(record.GetNamespace())
	backup.SetName(backupPrefix + record.GetName())
	backup.SetLabels(collect.With(record.GetLabels(), "owner", backupOwner))
	return backup
}
