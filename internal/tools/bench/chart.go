package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"kpkg.dev/kpkg/internal/upstream"
)

const (
	certManagerModule, certManagerVersion = "github.com/cert-manager/cert-manager", "v1.21.3"
	// The test cluster can't pull images, so there are no pods, and no hook to check on them.
	certManagerValues = "crds.enabled=true,startupapicheck.enabled=false,replicaCount=0,webhook.replicaCount=0,cainjector.replicaCount=0"
)

// certManager is the work of installing cert-manager's chart with no wait. A second row repeats it, unchanged.
type certManager struct{}

func (w certManager) stage(ctx context.Context, b *bench) (staged, error) {
	archive, err := w.publish(ctx, b)
	return staged{tools: []tool{kpkg, helm}, prepare: func(ctx context.Context, t *trial) (task, error) {
		namespace, err := b.newNamespace(ctx)
		if err != nil {
			return task{}, err
		}
		rendered, err := b.helm(ctx, "template", "cert-manager", archive, "--namespace", namespace, "--set", certManagerValues)
		if err != nil {
			return task{}, err
		}
		objects, err := parseObjects(rendered)
		if err != nil {
			return task{}, err
		}
		var paths []string
		for _, o := range objects {
			paths = append(paths, o.path(o.GetNamespace()))
		}
		return task{
			timed: func(row int) error {
				_, err := t.command(ctx, append(w.command(t, row > 0), "--namespace", namespace, "--set", certManagerValues)...)
				return err
			},
			finish: func() error {
				checked := w.check(ctx, b.api, objects)
				// No namespace's end takes the cluster-scoped objects along, so they must go even after Ctrl-C.
				ctx := context.WithoutCancel(ctx)
				return errors.Join(checked, b.api.deleteAll(ctx, append(paths, secrets(namespace))), b.api.untilGone(ctx, paths))
			},
		}, b.api.noneExists(ctx, paths)
	}}, err
}

// publish pushes the chart from cert-manager's Go module, and returns the path of its archive.
func (certManager) publish(ctx context.Context, b *bench) (string, error) {
	module, err := upstream.Download(ctx, certManagerModule+"@"+certManagerVersion)
	if err != nil {
		return "", err
	}
	return b.pushChart(ctx, filepath.Join(module.Dir, "deploy", "charts", "cert-manager"), certManagerVersion[1:])
}

func (certManager) command(t *trial, again bool) []string {
	chart, version := t.charts()+"/cert-manager", certManagerVersion[1:]
	switch {
	case t.tool == kpkg:
		return []string{"install", "-y", "--no-wait", chart + "@" + version}
	case again:
		return []string{"upgrade", "cert-manager", chart, "--version", version, "--plain-http"}
	}
	return []string{"install", "cert-manager", chart, "--version", version, "--plain-http"}
}

// check wants each object in the cluster, with every field of Helm's rendering.
func (certManager) check(ctx context.Context, a *api, objects []object) error {
	return each(objects, func(o object) error {
		var live unstructured.Unstructured
		if err := a.get(ctx, o.path(o.GetNamespace()), &live); err != nil {
			return err
		}
		return install{}.compare([]object{o}, []unstructured.Unstructured{live})
	})
}

func parseObjects(documents string) (objects []object, err error) {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(documents))
	for {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			return nil, err
		}
		if len(raw) == 0 {
			continue // only comments
		}
		o := object{json: raw}
		if err := o.UnmarshalJSON(raw); err != nil {
			return nil, err
		}
		objects = append(objects, o)
	}
}

// noneExists keeps a trial from taking over, and then deleting, objects that the benchmark didn't make.
func (a *api) noneExists(ctx context.Context, paths []string) error {
	return each(paths, func(path string) error {
		err := a.do(ctx, http.MethodGet, path, nil, nil, nil)
		if err == nil {
			return fmt.Errorf("%s is in the cluster already: remove that cert-manager, or leave this row out with -rows", path)
		}
		if errors.Is(err, errNotFound) {
			return nil
		}
		return err
	})
}
