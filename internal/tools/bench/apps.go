package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/internal/tools/bench/objects"
)

const appVersion = "1.0.0"

// An app is one set of objects, as a package, a chart and a file. The fields are those of [objects.Of].
type app struct {
	name string
	maps int
}

type object struct {
	unstructured.Unstructured
	json []byte
}

// collection takes "" for a cluster-scoped object.
func (o object) collection(namespace string) string {
	root := "/apis/"
	if o.GetAPIVersion() == "v1" {
		root = "/api/"
	}
	root += o.GetAPIVersion()
	if namespace != "" {
		root += "/namespaces/" + namespace
	}
	return root + "/" + strings.ToLower(o.GetKind()) + "s"
}

func (o object) path(namespace string) string { return o.collection(namespace) + "/" + o.GetName() }

// objects expands the app's SDK helpers, as a program's Apply does.
func (a app) objects() ([]object, error) {
	var all []object
	seen := map[any]bool{}
	for queue := objects.Of(a.name, a.maps); len(queue) > 0; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		seen[queue[0]] = true
		var err error
		switch item := queue[0].(type) {
		case interface{ Objects() ([]any, error) }:
			var parts []any
			parts, err = item.Objects()
			queue = append(queue, parts...)
		case typed:
			var o object
			o, err = encode(item)
			all = append(all, o)
		default:
			err = fmt.Errorf("%T is neither a helper nor an object", item)
		}
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

type typed interface {
	TypeMeta() (apiVersion, kind string)
}

func encode(item typed) (o object, err error) {
	o.json, err = json.Marshal(item)
	if err != nil {
		return o, err
	}
	if err := json.Unmarshal(o.json, &o.Object); err != nil {
		return o, err
	}
	o.Object["apiVersion"], o.Object["kind"] = item.TypeMeta()
	o.json, err = json.Marshal(o.Object)
	if err != nil {
		return o, err
	}
	return o, o.UnmarshalJSON(o.json) // for numbers of the types that live objects have
}

func (b *bench) packages() string { return "oci://" + b.cluster.Registry + "/" + b.id + "/packages" }
func (b *bench) charts() string   { return "oci://" + b.cluster.Registry + "/" + b.id + "/charts" }

// manifest is the file that kubectl applies, and the chart's only template.
func (b *bench) manifest(a app) string {
	return filepath.Join(b.dir, a.name, "templates", "objects.yaml")
}

// publish puts the apps where each tool gets them, and returns their objects.
func (b *bench) publish(ctx context.Context, apps ...app) ([]object, error) {
	for _, a := range apps {
		if err := b.publishChart(ctx, a); err != nil {
			return nil, err
		}
	}
	if b.uses(kpkg) {
		if err := b.publishPackages(ctx, apps); err != nil {
			return nil, err
		}
	}
	return objectsOf(apps)
}

func objectsOf(apps []app) (all []object, err error) {
	for _, a := range apps {
		objects, err := a.objects()
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// publishChart writes the app's manifest and, if Helm takes part, pushes a chart of it.
func (b *bench) publishChart(ctx context.Context, a app) error {
	if _, err := os.Stat(b.manifest(a)); err == nil {
		return nil
	}
	objects, err := a.objects()
	if err != nil {
		return err
	}
	var text bytes.Buffer
	for _, o := range objects {
		document, err := yaml.JSONToYAML(o.json)
		if err != nil {
			return err
		}
		fmt.Fprintf(&text, "---\n%s", document)
	}
	dir := filepath.Join(b.dir, a.name)
	err = errors.Join(
		os.MkdirAll(filepath.Dir(b.manifest(a)), 0o755),
		os.WriteFile(b.manifest(a), text.Bytes(), 0o644),
		os.WriteFile(filepath.Join(dir, "Chart.yaml"), fmt.Appendf(nil, "apiVersion: v2\nname: %s\nversion: %s\n", a.name, appVersion), 0o644))
	if err != nil || !b.uses(helm) {
		return err
	}
	_, err = b.pushChart(ctx, dir, appVersion)
	return err
}

// pushChart packs and pushes a chart, whose folder must have its name. It returns the archive's path.
func (b *bench) pushChart(ctx context.Context, dir, version string) (string, error) {
	if _, err := b.helm(ctx, "package", dir, "--version", version, "--app-version", version, "--destination", b.dir); err != nil {
		return "", err
	}
	archive := filepath.Join(b.dir, filepath.Base(dir)+"-"+version+".tgz")
	_, err := b.helm(ctx, "push", archive, b.charts(), "--plain-http")
	return archive, err
}

// helm runs Helm untimed, and with no cluster.
func (b *bench) helm(ctx context.Context, args ...string) (string, error) {
	return output(ctx, []string{"HOME=" + b.dir, "KUBECONFIG=" + os.DevNull}, b.programs[helm], args...)
}
