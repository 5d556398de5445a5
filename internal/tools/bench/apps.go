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
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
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

func (o object) collection(namespace string) string {
	root := "/apis/"
	if o.GetAPIVersion() == "v1" {
		root = "/api/"
	}
	return root + o.GetAPIVersion() + "/namespaces/" + namespace + "/" + strings.ToLower(o.GetKind()) + "s"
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

// publish puts the app where each tool gets it, and returns its objects.
func (b *bench) publish(ctx context.Context, a app) ([]object, error) {
	objects, err := a.objects()
	if err != nil || b.published[a] {
		return objects, err
	}
	b.published[a] = true
	var text bytes.Buffer
	for _, o := range objects {
		document, err := yaml.JSONToYAML(o.json)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(&text, "---\n%s", document)
	}
	err = errors.Join(os.MkdirAll(filepath.Dir(b.manifest(a)), 0o755), os.WriteFile(b.manifest(a), text.Bytes(), 0o644))
	if err == nil && b.uses(helm) {
		err = b.publishChart(ctx, a)
	}
	if err == nil && b.uses(kpkg) {
		err = b.publishPackage(ctx, a)
	}
	return objects, err
}

func (b *bench) publishChart(ctx context.Context, a app) error {
	dir := filepath.Join(b.dir, a.name)
	chart := fmt.Appendf(nil, "apiVersion: v2\nname: %s\nversion: %s\n", a.name, appVersion)
	if err := os.WriteFile(filepath.Join(dir, "Chart.yaml"), chart, 0o644); err != nil {
		return err
	}
	env := []string{"HOME=" + b.dir, "KUBECONFIG=" + os.DevNull}
	if _, err := output(ctx, env, b.programs[helm], "package", dir, "--destination", b.dir); err != nil {
		return err
	}
	_, err := output(ctx, env, b.programs[helm], "push", dir+"-"+appVersion+".tgz", b.charts(), "--plain-http")
	return err
}

func (b *bench) publishPackage(ctx context.Context, a app) error {
	home, file := filepath.Join(b.dir, "publisher"), filepath.Join(b.dir, a.name+".kpkg")
	env := []string{"KPKG_HOME=" + home, "KUBECONFIG=" + os.DevNull}
	if b.program == nil {
		built := filepath.Join(b.dir, "program.kpkg")
		_, err := output(ctx, env, b.programs[kpkg], "build", "internal/tools/bench/program", "-o", built)
		if err == nil {
			b.program, err = registry.NewClient(registry.Options{CacheDir: b.dir}).OpenFile(ctx, built)
		}
		if err != nil {
			return err
		}
	}
	module, err := b.program.Program(ctx)
	if err != nil {
		return err
	}
	// Real packages don't share a program, so each gets a digest of its own, from an empty custom section.
	module = append(append(bytes.Clone(module), 0, byte(len(a.name)+1), byte(len(a.name))), a.name...)
	metadata := b.program.Metadata
	metadata.Name, metadata.Version = a.name, appVersion
	artifact, err := registry.NewArtifact(metadata, []pkgformat.Program{{Platform: pkgformat.PlatformWASM, Data: module}})
	if err == nil {
		err = artifact.WriteFile(file)
	}
	if err == nil {
		_, err = output(ctx, env, b.programs[kpkg], "publish", file, b.packages())
	}
	return err
}
