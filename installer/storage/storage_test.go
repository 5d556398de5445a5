package storage

import (
	"context"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
)

const (
	size         = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"
	class        = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: gp2}}"
	defaultClass = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: gp3, annotations: {` + defaultAnnotation + `: "true"}}}`
)

func claim(name, spec string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: shop, name: " + name + "}, spec: {" + size + ", " + spec + "}}"
}

func volume(capacity, spec string) string {
	return "{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: " + capacity + "}, " + spec + "}}"
}

func set(spec string) string {
	return "{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: shop, name: db}, spec: {volumeClaimTemplates: [{metadata: {name: data}, spec: {" + size + "}}], " + spec + "}}"
}

func parse(t *testing.T, texts ...string) []*object.Object {
	var objects []*object.Object
	for _, text := range texts {
		obj := &object.Object{}
		data, err := yaml.YAMLToJSON([]byte(text))
		if err != nil || obj.UnmarshalJSON(data) != nil {
			t.Fatalf("can't read %s: %v", text, err)
		}
		objects = append(objects, obj)
	}
	return objects
}

// admission gives a claim the default class, if there is one.
type admission struct {
	cluster.Patcher
	hasDefault bool
}

func (a admission) Apply(_ context.Context, _ object.Resource, obj *object.Object, _ cluster.WriteOptions) (*object.Object, error) {
	if a.hasDefault {
		obj.Object["spec"].(map[string]any)["storageClassName"] = "gp3"
	}
	return obj, nil
}

func TestCheck(t *testing.T) {
	const never, doubtful = "can never be bound", "will stay pending unless"
	settings, err := pkgvalues.ParseSchema([]byte(`{"properties": {"disk": {"properties": {"storageClass": {"type": "string"}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	plain := claim("data", "")
	for name, c := range map[string]struct {
		object     string
		cluster    []string
		namespaced bool
		want       string
	}{
		"a default class":              {object: plain, cluster: []string{defaultClass}},
		"no default":                   {object: plain, cluster: []string{class}, want: "--set disk.storageClass=CLASS; the cluster has gp2"},
		"no class at all":              {object: plain, want: "install a storage provisioner"},
		"a named class":                {object: claim("data", "storageClassName: gp2"), cluster: []string{class}},
		"a missing class":              {object: claim("data", "storageClassName: gp9"), cluster: []string{defaultClass}, want: "gp9 doesn't exist"},
		"a class that only volumes do": {object: claim("data", "storageClassName: manual"), cluster: []string{volume("1Gi", "storageClassName: manual")}},
		"no class wanted":              {object: claim("data", `storageClassName: ""`), cluster: []string{defaultClass}, want: never},
		"a free volume":                {object: plain, cluster: []string{volume("2Gi", "")}},
		"a small volume":               {object: plain, cluster: []string{volume("1Mi", "")}, want: never},
		"a block volume":               {object: plain, cluster: []string{volume("1Gi", "volumeMode: Block")}, want: never},
		"a volume of a class":          {object: plain, cluster: []string{volume("1Gi", "storageClassName: gp2")}, want: never},
		"another's volume":             {object: plain, cluster: []string{volume("1Gi", "claimRef: {namespace: shop, name: other}")}, want: never},
		"a released volume":            {object: plain, cluster: []string{volume("1Gi", "claimRef: {namespace: shop, name: data, uid: old}")}, want: never},
		"a reserved volume":            {object: plain, cluster: []string{volume("1Gi", "storageClassName: gp2, claimRef: {namespace: shop, name: data}")}},
		"a selector that misses":       {object: claim("data", "selector: {matchLabels: {a: b}}"), cluster: []string{volume("1Gi", "")}, want: never},
		"a named volume":               {object: claim("data", "volumeName: disk"), cluster: []string{volume("1Gi", "")}},
		"a missing named volume":       {object: claim("data", "volumeName: other"), cluster: []string{defaultClass, volume("1Gi", "")}, want: "its volume other"},
		"a claim that exists":          {object: plain, cluster: []string{plain}},
		"a template":                   {object: set(""), want: "the claim data of StatefulSet/db " + never},
		"no replicas":                  {object: set("replicas: 0")},
		"its claims exist":             {object: set("ordinals: {start: 3}"), cluster: []string{claim("data-db-3", "")}},
		"one more replica":             {object: set("replicas: 2"), cluster: []string{claim("data-db-0", "")}, want: never},
		"too few volumes":              {object: set("replicas: 2"), cluster: []string{volume("1Gi", "")}, want: never},
		"an unseen default":            {object: set(""), cluster: []string{defaultClass}, namespaced: true},
		"an unseen lack of one":        {object: set(""), namespaced: true, want: doubtful},
		"an unseen named class":        {object: claim("data", "storageClassName: gp9"), namespaced: true},
	} {
		t.Run(name, func(t *testing.T) {
			list := func(_ context.Context, query cluster.Query) ([]*object.Object, error) {
				if c.namespaced && !query.Resource.Namespaced {
					return nil, apierrors.NewForbidden(schema.GroupResource{}, "", nil)
				}
				return slices.DeleteFunc(parse(t, c.cluster...), func(obj *object.Object) bool { return obj.GetKind() != query.Resource.Kind }), nil
			}
			checker := Checker{Planned: list, Live: list, Server: admission{hasDefault: slices.Contains(c.cluster, defaultClass)}}
			findings, err := checker.Check(t.Context(), parse(t, c.object), settings)
			if err != nil || (len(findings) == 0) != (c.want == "") {
				t.Fatalf("got %v, %v", findings, err)
			}
			for _, finding := range findings {
				if !strings.Contains(finding.Text, c.want) || finding.Certain == c.namespaced {
					t.Errorf("got %v, want %q", finding, c.want)
				}
			}
		})
	}
}
