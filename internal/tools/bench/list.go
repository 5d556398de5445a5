package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/internal/testfleet"
)

const (
	listNamespaces = 10
	kpkgHeads      = "kpkg.dev/record=head"
)

// list is the work of listing instances in all namespaces. kpkg's are a [testfleet], whose health it
// must find. Helm's are copies of the record of one real install. kubectl and the floor list kpkg's records.
type list struct{ instances int }

func (w list) stage(ctx context.Context, b *bench) (staged, error) {
	if !b.uses(kpkg) {
		return staged{}, errors.New("-tools must have kpkg, whose records kubectl and the floor list too")
	}
	namespaces, err := b.newNamespaces(ctx, listNamespaces)
	if err != nil {
		return staged{}, err
	}
	fleet, err := testfleet.New(b.api.config, namespaces)
	if err == nil {
		err = fleet.Grow(ctx, w.instances)
	}
	if err == nil && b.uses(helm) {
		err = w.copyReleases(ctx, b, namespaces)
	}
	return staged{
		tools: tools,
		prepare: func(ctx context.Context, t *trial) (task, error) {
			var listing string
			return task{
				timed: func(int) (err error) {
					listing, err = w.run(ctx, t)
					return err
				},
				finish: func() error { return w.check(listing, b.id, t.tool) },
			}, nil
		},
		clear: func(ctx context.Context) error {
			var collections []string
			for _, namespace := range namespaces {
				collections = append(collections, testfleet.Collections(namespace)...)
			}
			return b.api.deleteAll(ctx, collections)
		},
	}, err
}

func (w list) copyReleases(ctx context.Context, b *bench, namespaces []string) error {
	original, err := b.recordOf(ctx, helm)
	if err != nil {
		return err
	}
	records := make([]*corev1.Secret, w.instances)
	for i := range records {
		record := original.DeepCopy()
		record.ObjectMeta = metav1.ObjectMeta{Namespace: namespaces[i%len(namespaces)], Labels: record.Labels, Annotations: record.Annotations}
		if err := renameRelease(record, fmt.Sprint(testfleet.Prefix, i)); err != nil {
			return err
		}
		records[i] = record
	}
	return each(records, func(record *corev1.Secret) error { return b.api.create(ctx, secrets(record.Namespace), record) })
}

// run returns a line for each instance, with its name and namespace.
func (list) run(ctx context.Context, t *trial) (string, error) {
	switch t.tool {
	case kpkg:
		return t.command(ctx, "list", "-A")
	case helm:
		return t.command(ctx, "list", "-A", "--max", "0")
	case kubectl:
		return t.command(ctx, "get", "secrets", "-A", "-l", kpkgHeads)
	}
	var raw json.RawMessage
	err := t.bare(func(a *api) error {
		header := http.Header{"Accept": {"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}}
		return a.do(ctx, http.MethodGet, "/api/v1/secrets?labelSelector="+url.QueryEscape(kpkgHeads), header, nil,
			func(d *json.Decoder) error { return d.Decode(&raw) })
	})
	var heads metav1.PartialObjectMetadataList
	if err == nil {
		err = json.Unmarshal(raw, &heads)
	}
	var listing strings.Builder
	for _, head := range heads.Items {
		fmt.Fprintln(&listing, head.Name, head.Namespace)
	}
	return listing.String(), err
}

func (w list) check(listing, id string, lister tool) error {
	listed := 0
	for line := range strings.Lines(listing) {
		judged := lister != kpkg || strings.HasSuffix(line, " healthy\n")
		if judged && strings.Contains(line, testfleet.Prefix) && strings.Contains(line, id) {
			listed++
		}
	}
	if listed != w.instances {
		return fmt.Errorf("it listed %d of the %d instances", listed, w.instances)
	}
	return nil
}

// recordOf installs the web server with a tool, and returns the Secret in which that recorded it.
func (b *bench) recordOf(ctx context.Context, tool tool) (*corev1.Secret, error) {
	objects, err := b.publish(ctx, web[0])
	if err != nil {
		return nil, err
	}
	namespace, err := b.newNamespace(ctx)
	if err != nil {
		return nil, err
	}
	t := b.newTrial(tool, b.direct(), namespace)
	if err := errors.Join(os.MkdirAll(t.home, 0o700), install{apps: web}.run(ctx, t, namespace, objects), t.settle(patience)); err != nil {
		return nil, err
	}
	var records corev1.SecretList
	if err := b.api.get(ctx, secrets(namespace), &records); err != nil {
		return nil, err
	}
	if len(records.Items) != 1 {
		return nil, fmt.Errorf("%s made %d Secrets, and the benchmark can only copy a record of one", tool, len(records.Items))
	}
	return &records.Items[0], b.clear(ctx, namespace, objects)
}

// renameRelease rewrites Helm's record, which is base64 of gzipped JSON.
func renameRelease(record *corev1.Secret, name string) error {
	record.Name, record.Labels["name"] = "sh.helm.release.v1."+name+".v1", name
	packed, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(record.Data["release"])))
	if err != nil {
		return err
	}
	var release map[string]any
	if err := json.NewDecoder(packed).Decode(&release); err != nil {
		return err
	}
	release["name"], release["namespace"] = name, record.Namespace
	var out bytes.Buffer
	packer := gzip.NewWriter(&out)
	err = errors.Join(json.NewEncoder(packer).Encode(release), packer.Close())
	record.Data["release"] = base64.StdEncoding.AppendEncode(nil, out.Bytes())
	return err
}
