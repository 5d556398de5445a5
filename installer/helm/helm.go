// Package helm reads the marks and records that Helm leaves in a cluster.
package helm

import (
	"bufio"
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
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/collect"
	"kpkg.dev/kpkg/pkgformat"
)

const (
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
	// backupPrefix goes before the name of a backup, and backupOwner replaces the owner label by which Helm finds its records.
	backupPrefix = "kpkg."
	backupOwner  = "kpkg"
)

// Release names a Helm release.
type Release struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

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
	return listRecords(ctx, reader, release.Namespace, "owner=helm,name="+release.Name)
}

func listRecords(ctx context.Context, reader cluster.Reader, namespace, selector string) ([]*object.Object, error) {
	records, err := reader.List(ctx, cluster.Query{Resource: object.Secrets, Namespace: namespace, Labels: selector})
	slices.SortFunc(records, func(a, b *object.Object) int { return cmp.Compare(numberOf(a), numberOf(b)) })
	return records, err
}

func numberOf(record *object.Object) int {
	number, _ := strconv.Atoi(record.GetLabels()["version"]) // one with none sorts first
	return number
}

// Revision is what one of Helm's records says.
type Revision struct {
	Release
	Number int    `json:"revision"`
	Status string `json:"status"`
	// Chart doesn't say where the chart came from, as Helm doesn't record that.
	Chart    pkgformat.ChartInfo `json:"chart"`
	Values   json.RawMessage     `json:"-"`
	Manifest string              `json:"-"`
}

// Deployed reports whether the revision is the one that Helm last installed with success.
func (r *Revision) Deployed() bool { return r.Status == "deployed" }

// Decode reads a record, which is base64 of gzipped JSON.
func Decode(record *object.Object) (*Revision, error) {
	packed := object.Field[map[string][]byte](record, "data")["release"]
	plain, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(packed)))
	var stored struct {
		Chart    struct{ Metadata pkgformat.ChartInfo }
		Config   json.RawMessage
		Manifest string
	}
	if err == nil {
		err = json.NewDecoder(io.LimitReader(plain, pkgformat.MaxUnpackedChartBytes)).Decode(&stored)
	}
	if err != nil {
		return nil, fmt.Errorf("can't read Helm's record %s: %w", record.GetName(), err)
	}
	if len(stored.Config) == 0 || string(stored.Config) == "null" {
		stored.Config = json.RawMessage("{}")
	}
	labels := record.GetLabels()
	return &Revision{
		Release: Release{record.GetNamespace(), labels["name"]}, Number: numberOf(record), Status: labels["status"],
		Chart: stored.Chart.Metadata, Values: stored.Config, Manifest: stored.Manifest,
	}, nil
}

// Objects returns the objects of the revision's manifest, which has no hooks.
func (r *Revision) Objects() ([]json.RawMessage, error) {
	var encoded []json.RawMessage
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(r.Manifest + "\n")))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return encoded, nil
		}
		if err == nil {
			// As in Helm, a repeated key is no error.
			document, err = yaml.YAMLToJSON(document)
		}
		if err != nil {
			return nil, err
		}
		if string(document) != "null" {
			encoded = append(encoded, document)
		}
	}
}

// Current returns the records that say what a release consists of: the last that was deployed, and those of failed or
// unfinished attempts since. If none was ever deployed it returns the newest, and if the release is uninstalled, none.
func Current(records []*object.Object) []*object.Object {
	if len(records) == 0 || records[len(records)-1].GetLabels()["status"] == "uninstalled" {
		return nil
	}
	for i, record := range slices.Backward(records) {
		if record.GetLabels()["status"] == "deployed" {
			return records[i:]
		}
	}
	return records[len(records)-1:]
}

// ObjectsOf returns the objects that a release may have, by its records.
func ObjectsOf(records []*object.Object) (objects []*object.Object, err error) {
	for _, record := range Current(records) {
		revision, err := Decode(record)
		if err != nil {
			return nil, err
		}
		encoded, manifestErr := revision.Objects()
		more, err := object.DecodeAll(encoded)
		if err := cmp.Or(manifestErr, err); err != nil {
			return nil, err
		}
		objects = append(objects, more...)
	}
	return objects, nil
}

// Find returns a release's newest revision, or nil if there is no such release. Even one that failed may be what runs.
// With backups it looks at kpkg's copies too, for a take-over that was cut short as it removed Helm's records.
func Find(ctx context.Context, reader cluster.Reader, release Release, backups bool) (*Revision, error) {
	owners := "helm"
	if backups {
		owners += "," + backupOwner
	}
	records, err := listRecords(ctx, reader, release.Namespace, "owner in ("+owners+"),name="+release.Name)
	if current := Current(records); err == nil && len(current) > 0 {
		return Decode(current[len(current)-1])
	}
	return nil, err
}

// List returns the releases in a namespace, or in all if it is empty, each by its newest revision.
// One whose record can't be read has no chart.
func List(ctx context.Context, reader cluster.Reader, namespace string) ([]*Revision, error) {
	records, err := listRecords(ctx, reader, namespace, "owner=helm,status!=superseded")
	byRelease := map[Release][]*object.Object{}
	for _, record := range records {
		release := Release{record.GetNamespace(), record.GetLabels()["name"]}
		byRelease[release] = append(byRelease[release], record)
	}
	var revisions []*Revision
	for release, records := range byRelease {
		current := Current(records)
		if len(current) == 0 {
			continue
		}
		newest := current[len(current)-1]
		revision, unreadable := Decode(newest)
		if unreadable != nil {
			revision = &Revision{Release: release, Number: numberOf(newest), Status: newest.GetLabels()["status"]}
		}
		revisions = append(revisions, revision)
	}
	slices.SortFunc(revisions, func(a, b *Revision) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return revisions, err
}

// Backup returns a copy of a record that Helm doesn't see.
func Backup(record *object.Object) *object.Object {
	backup := &object.Object{Object: map[string]any{"apiVersion": "v1", "kind": object.KindSecret, "type": record.Object["type"], "data": record.Object["data"]}}
	backup.SetNamespace(record.GetNamespace())
	backup.SetName(backupPrefix + record.GetName())
	backup.SetLabels(collect.With(record.GetLabels(), "owner", backupOwner))
	return backup
}
