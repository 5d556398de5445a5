package wrap

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

const (
	fromHelm = "# Source: chart/templates/all.yaml\n"
	pods     = `spec: {template: {spec: {containers: [{name: c, image: "img:1", envFrom: [{secretRef: {name: env}}]}]}}}`
)

// yamlFile writes an object from "KIND NAME", more of its metadata, and its other fields.
func yamlFile(kindAndName, metadata, rest string) string {
	kind, name, _ := strings.Cut(kindAndName, " ")
	version := map[string]string{
		"Deployment": "apps/v1", "StatefulSet": "apps/v1", "Job": "batch/v1", "Widget": "example.com/v1", "CustomResourceDefinition": "apiextensions.k8s.io/v1",
		"Role": "rbac.authorization.k8s.io/v1", "ClusterRoleBinding": "rbac.authorization.k8s.io/v1",
	}[kind]
	if version == "" {
		version = "v1"
	}
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}\n", version, kind, name, metadata, rest)
}

func hookOf(events string, weight int) string {
	return fmt.Sprintf(`annotations: {helm.sh/hook: %q, helm.sh/hook-weight: "%d"}`, events, weight)
}

// outline gives all that matters of a package, on one line.
func outline(t *testing.T, p *Package) string {
	parts := []string{string(p.Scope)}
	add := func(label string, values ...string) {
		if text := strings.Join(values, ","); text != "" {
			parts = append(parts, label+"="+text)
		}
	}
	add("home", p.Home)
	add("read", p.Permissions.Read...)
	add("write", p.Permissions.Write...)
	add("secrets", p.Permissions.Secrets...)
	add("requires", p.Requires...)
	add("images", p.Images...)
	for _, secret := range p.Secrets {
		add("withheld", fmt.Sprint(secret.Setting, secret.Keys, secret.Blank))
	}
	for _, stage := range p.Stages {
		var names []string
		for _, o := range reread(t, stage) {
			names = append(names, strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/"))
		}
		add(stage.File, names...)
	}
	return strings.Join(parts, " ")
}

func reread(t *testing.T, stage Stage) []*object.Object {
	documents, err := yamldoc.ReadObjects(stage.File, stage.YAML)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, stage.YAML)
	}
	objects := make([]*object.Object, len(documents))
	for i, document := range documents {
		if objects[i], err = object.Decode(document.JSON); err != nil {
			t.Fatal(err)
		}
	}
	return objects
}

func wrapped(t *testing.T, text string, options Options) *Package {
	t.Helper()
	p, err := Manifests([]File{{"in.yaml", []byte(text)}}, options)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPackages(t *testing.T) {
	free, inProd := yamlFile("ConfigMap a", "", ""), yamlFile("ConfigMap b", "namespace: prod", "")
	secret := yamlFile("Secret s", "", `data: {a: eA==, none: ""}, stringData: {b: text}`)
	for name, c := range map[string]struct {
		text    string
		options Options
		want    string
	}{
		"another's Secret":  {text: yamlFile("Deployment d", "", pods), want: "namespace secrets=env images=img:1 objects.yaml=d"},
		"its own Secret":    {text: yamlFile("Deployment d", "", pods) + yamlFile("Secret env", "", ""), want: "namespace images=img:1 objects.yaml=d,env"},
		"a role":            {text: yamlFile("Role r", "", ""), want: "namespace write=Role.rbac.authorization.k8s.io objects.yaml=r"},
		"a repeat":          {text: free + free, want: "namespace objects.yaml=a"},
		"one namespace":     {text: inProd, want: "namespace home=prod objects.yaml=prod/b"},
		"a stray namespace": {text: fromHelm + free + inProd, want: "cluster objects.yaml=a,prod/b"},
		"the release's namespace": {
			text: fromHelm + free + yamlFile("Deployment d", "namespace: prod", pods), want: "namespace secrets=env images=img:1 objects.yaml=a,d",
		},
		"the same, kept": {
			text: fromHelm + free + yamlFile("Service s", "namespace: prod", ""), options: Options{KeepNamespaces: true}, want: "cluster objects.yaml=a,prod/s",
		},
		"a chart's own namespace": {
			text: fromHelm + yamlFile("Service s", "namespace: prod", "") + yamlFile("Namespace prod", "", ""), want: "cluster write=Namespace objects.yaml=prod,prod/s",
		},
		"the release's Secret": {text: fromHelm + free + yamlFile("Secret s", "namespace: prod", "data: {c: eA==}"), want: "namespace secrets=s withheld=s[c] [] objects.yaml=a"},
		"relocated":            {text: yamlFile("Namespace prod", "", "") + inProd, options: Options{Relocate: "prod"}, want: "namespace objects.yaml=b"},
		"another's kind":       {text: yamlFile("Widget w", "", ""), want: "namespace write=Widget.example.com requires=example.com objects.yaml=w"},
		"a plain Secret":       {text: secret, want: "namespace objects.yaml=s"},
		"an omitted one":       {text: secret, options: Options{OmitSecrets: true}, want: "namespace secrets=s withheld=s[a b] [none]"},
		"Helm's Secret":        {text: "Pulled: x\nDigest: y\n" + fromHelm + secret, want: "namespace secrets=s withheld=s[a b] [none]"},
		"a kept one":           {text: fromHelm + secret, options: Options{KeepSecrets: true}, want: "namespace objects.yaml=s"},
		"Secrets that share a name": {
			text: fromHelm + secret + yamlFile("Secret s", "namespace: kube-system", "data: {c: eA==}"),
			want: "cluster read=Secret secrets=s withheld=s[a b] [none] withheld=kube-system/s[c] []",
		},
		"its own kind": {
			text: yamlFile("Widget w", "namespace: prod", "") + yamlFile("CustomResourceDefinition crd", "", "spec: {group: example.com, scope: Cluster, names: {kind: Widget}}"),
			want: "cluster write=CustomResourceDefinition.apiextensions.k8s.io,Widget.example.com objects.yaml=crd,w",
		},
		"hooks": {
			text: yamlFile("Job after", hookOf("pre-upgrade,post-install", 0), "") + free + yamlFile("Pod test", hookOf("test", 0), pods) +
				yamlFile("Job second", hookOf("pre-install", 2), "") + yamlFile("Job first", hookOf("pre-install, pre-upgrade", 1), "") +
				yamlFile("ServiceAccount account", hookOf("pre-install", -5), "") + yamlFile("Job", hookOf("pre-delete", 0), ""),
			options: Options{Program: true},
			want:    "namespace 1-pre-install.yaml=account,first 2-pre-install.yaml=second 3-objects.yaml=a 4-post-install.yaml=after",
		},
		"hooks with no program": {
			text: yamlFile("Job after", hookOf("post-install", 0), "") + free + yamlFile("Job", hookOf("pre-delete", 0), ""),
			want: "namespace objects.yaml=after,a",
		},
		"what the cluster made": {
			text: yamlFile("Pod p", "uid: u, ownerReferences: [{controller: true}]", "") + yamlFile("ConfigMap kube-root-ca.crt", "uid: u", "") +
				yamlFile("ServiceAccount default", "uid: u", "") + yamlFile("Secret sh.helm.release.v1.x.v1", "uid: u", "") + yamlFile("Secret kpkg.x", "uid: u", "") +
				yamlFile("Service s", "uid: u", "spec: {selector: {a: b}}") + yamlFile("Endpoints s", "uid: u", "") + yamlFile("Endpoints by-hand", "uid: u", ""),
			want: "namespace write=Endpoints objects.yaml=s,by-hand",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := outline(t, wrapped(t, c.text, c.options)); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestEdits(t *testing.T) {
	const follows = `"` + placeholder + `"`
	binding := func(first, second string) string {
		return yamlFile("ClusterRoleBinding b", "", "subjects: [{kind: ServiceAccount, name: own, namespace: "+first+"}, {kind: ServiceAccount, name: other, namespace: "+second+"}]")
	}
	for name, c := range map[string]struct {
		text, want string
		options    Options
	}{
		"a live Service": {
			text: yamlFile("Service s", "uid: u, resourceVersion: '1', annotations: {meta.helm.sh/release-name: x}", "spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1]}, status: {}"),
			want: yamlFile("Service s", "", "spec: {}"),
		},
		"a headless one":   {text: yamlFile("Service s", "uid: u", "spec: {clusterIP: None}"), want: yamlFile("Service s", "", "spec: {clusterIP: None}")},
		"a chosen address": {text: yamlFile("Service s", "", "spec: {clusterIP: 10.0.0.1}"), want: yamlFile("Service s", "", "spec: {clusterIP: 10.0.0.1}")},
		"a live claim": {
			text: yamlFile("PersistentVolumeClaim c", "uid: u, finalizers: [f], annotations: {pv.kubernetes.io/bind-completed: 'yes', a: b}", "spec: {volumeName: v}"),
			want: yamlFile("PersistentVolumeClaim c", "annotations: {a: b}", "spec: {}"),
		},
		"a live Job": {
			text: yamlFile("Job j", "uid: u", "spec: {selector: {}, template: {metadata: {labels: {batch.kubernetes.io/controller-uid: u, a: b}}}}"),
			want: yamlFile("Job j", "", "spec: {template: {metadata: {labels: {a: b}}}}"),
		},
		"a hook": {
			options: Options{Program: true}, text: yamlFile("Job j", hookOf("pre-install", 1), "spec: {ttlSecondsAfterFinished: 0}"), want: yamlFile("Job j", "", "spec: {}")},
		"a policy that deletes claims": {
			text: yamlFile("StatefulSet s", "", "spec: {persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}"), want: yamlFile("StatefulSet s", "", "spec: {}"),
		},
		"a binding of its own account": {text: binding("default", "default") + yamlFile("ServiceAccount own", "", ""), want: binding(follows, "default")},
		"a relocated host name": {
			text: yamlFile("ConfigMap c", "namespace: prod", "data: {url: 'db.prod.svc:1', tier: prod}"), options: Options{Relocate: "prod"},
			want: yamlFile("ConfigMap c", "", "data: {url: 'db."+placeholder+".svc:1', tier: prod}"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, want := reread(t, wrapped(t, c.text, c.options).Stages[0])[0], reread(t, Stage{YAML: []byte(c.want)})[0]
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got  %v\nwant %v", got, want)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		yamlFile("SECRET s", "", ""):               "in.yaml:2: \"SECRET\" is not a kind",
		yamlFile("job j", "", ""):                  "in.yaml:2: \"job\" is not a kind",
		"# nothing\n":                              "hold no objects",
		"replicas: 2\n":                            "in.yaml:1: expected a Kubernetes object",
		yamlFile("Job", "generateName: j-", ""):    "in.yaml:2: the Job has no metadata.name",
		yamlFile("Job [7]", "", ""):                "metadata.name must be text",
		yamlFile("Job j", "labels: {v: [1]}", ""):  "metadata.labels must map strings to strings",
		yamlFile("Secret s", "", "data: {a: '!'}"): "data.a is not base64",
		yamlFile("Pod p", hookOf("test", 0), ""):   "no object is left to wrap: left out Helm's tests: Pod/p",
		yamlFile("ConfigMap c", "", "") + yamlFile("ConfigMap c", "", "data: {}"): "in.yaml:4: ConfigMap/c is also at in.yaml:2",
		"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n":      "Name its folder",
	} {
		if _, err := Manifests([]File{{"in.yaml", []byte(text)}}, Options{Program: true}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestCopiedSecretIsNoted(t *testing.T) {
	text := fromHelm + yamlFile("Secret s", "", "stringData: {key: correct-horse}") + yamlFile("ConfigMap c", "", "data: {url: 'db://correct-horse@db'}")
	if notes := strings.Join(wrapped(t, text, Options{}).Notes, "\n"); !strings.Contains(notes, "key in Secret/s also stands in ConfigMap/c") {
		t.Errorf("the notes are:\n%s", notes)
	}
}

func TestCommentsAndOrderStay(t *testing.T) {
	const text = "# why\nkind: ConfigMap\napiVersion: v1\nmetadata:\n  name: c # this\ndata:\n  # last\n  z: |\n    two\n    lines\n  a: b\n"
	if got := string(wrapped(t, text, Options{}).Stages[0].YAML); got != text {
		t.Errorf("got:\n%s", got)
	}
}

func TestTextSurvives(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector: see make test")
	}
	pieces := []string{"a", "no", "Y", "~", "null", "1", "0", "0x", "e", "_", ".", ":", "-", "---", "#", "<<", "'", `"`, `\`, " ", "\t", "\n", "\n", "\r", "\x00", "\u0085", "\u2028", "\ufeff", "é", "😀", "2001-01-01", "99999999999999999999"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		text := ""
		for range random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		original := &object.Object{Object: map[string]any{"apiVersion": "v1", "kind": "K", "metadata": map[string]any{"name": "n"}, "list": []any{text, map[string]any{text: text}}, "z": text}}
		data, _ := json.Marshal(original)
		stage := wrapped(t, string(data), Options{}).Stages[0]
		if got := reread(t, stage)[0]; !reflect.DeepEqual(got, original) {
			t.Fatalf("%q came back as %q from:\n%s", text, got.Object["list"], stage.YAML)
		}
	}
}

func TestScalar(t *testing.T) {
	for _, name := range []string{"app", "null", "true", "no", "123", "1e3", "a.b"} {
		var got any
		if err := yaml.Unmarshal([]byte(Scalar(name)), &got); err != nil || got != name {
			t.Errorf("%s is read as %v: %v", name, got, err)
		}
	}
}
