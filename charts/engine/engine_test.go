package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kpkg.dev/kpkg/charts/engine"
	"kpkg.dev/kpkg/charts/rendering"
	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/pkgformat"
)

func TestMain(m *testing.M) {
	engine.ServeIfWorker()
	m.Run()
}

// requestFor takes names and contents of files in turn.
func requestFor(files ...string) rendering.Request {
	request := rendering.Request{
		Files:        pkgformat.ChartFiles{"Chart.yaml": []byte("apiVersion: v2\nname: app\nversion: 1.0.0\n")},
		Release:      rendering.Release{Name: "shop", Namespace: "web", Revision: 1},
		Capabilities: rendering.Capabilities{Version: "v1.34.2-gke.7", APIs: []string{"v1", "v1/Secret"}},
	}
	for i := 0; i < len(files); i += 2 {
		request.Files[files[i]] = []byte(files[i+1])
	}
	return request
}

func findsNothing(rendering.Lookup) (json.RawMessage, error) { return nil, nil }

func render(t *testing.T, request rendering.Request) rendering.Result {
	t.Helper()
	result, err := engine.New(engine.DefaultLimits).Render(t.Context(), request, findsNothing)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestWhatTemplatesSee(t *testing.T) {
	request := requestFor(
		"crds/thing.yaml", "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: t}, spec: {group: x.io, names: {kind: T}, versions: [{name: v1, served: true}]}}",
		"templates/NOTES.txt", `{{- .Capabilities.KubeVersion.Version }} {{ .Capabilities.APIVersions.Has "x.io/v1/T" }} {{ .Capabilities.APIVersions.Has "apps/v1" }}`+
			` {{ .Values.set }} {{ .Values.filed }} {{ keys (dict "c" 1 "a" 1 "b" 1 "d" 1) }} [{{ getHostByName "localhost" }}] {{ .Release.IsInstall -}}`+"\n",
	)
	request.Values = json.RawMessage(`{"set": 1000000, "filed": 1e+06}`)
	result := render(t, request)
	if want := "v1.34.2-gke.7 true false 1000000 1e+06 [a b c d] [] true"; result.Notes != want || len(result.CRDs) != 1 {
		t.Errorf("got %d CRDs and the notes %q, want %q", len(result.CRDs), result.Notes, want)
	}
}

func TestObjectsAreReadAsHelmReadsThem(t *testing.T) {
	result := render(t, requestFor("templates/all.yaml", `
# only a comment
---
{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {k: first, k: last}}]}
---
{apiVersion: batch/v1, kind: Job, metadata: {generateName: j-, annotations: {helm.sh/hook: pre-install}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: never, annotations: {helm.sh/hook: crd-install}}}
`))
	if len(result.Objects) != 1 || !strings.Contains(string(result.Objects[0]), `{"k":"last"}`) {
		t.Errorf("got the objects %s", result.Objects)
	}
	if len(result.Hooks) != 1 || !strings.Contains(string(result.Hooks[0]), `"name":"j-0"`) {
		t.Errorf("got the hooks %s", result.Hooks)
	}
}

func TestEveryDrawIsRepeated(t *testing.T) {
	request := requestFor("templates/NOTES.txt", `
{{ randAlphaNum 9 }} {{ randAlphaNum 9 }} {{ randAlpha 9 }} {{ randNumeric 9 }} {{ randAscii 9 }} {{ randBytes 9 }} {{ randInt 1 99999999 }} {{ uuidv4 }}
{{ shuffle "abcdefghijklmnop" }} {{ bcrypt "a" }} {{ htpasswd "a" "b" }} {{ encryptAES "k" "v" }} {{ now }} {{ date "05.000000" .Release.Time }} {{ ago 5 }}
{{ $key := genPrivateKey "ecdsa" }}{{ $ca := genCAWithKey "ca" 9 $key }}{{ $ca.Cert }} {{ (genSignedCertWithKey "a" nil (list "a.io") 9 $ca $key).Cert }}`)
	first := render(t, request)
	request.Draws = first.Draws
	if again := render(t, request); again.Notes != first.Notes || len(first.Draws) != 16 {
		t.Errorf("%d draws gave\n%s\nand then\n%s", len(first.Draws), first.Notes, again.Notes)
	}
	if words := strings.Fields(first.Notes); words[0] == words[1] {
		t.Errorf("two calls have both drawn %s", words[0])
	}
}

func TestAnIncludedFileDrawsWhatItRenders(t *testing.T) {
	result := render(t, requestFor(
		"templates/secret.yaml", `{apiVersion: v1, kind: Secret, metadata: {name: {{ randAlpha 20 }} } }`,
		"templates/NOTES.txt", `{{ (include "app/templates/secret.yaml" . | fromYaml).metadata.name }}`,
	))
	if len(result.Notes) != 20 || !strings.Contains(string(result.Objects[0]), result.Notes) {
		t.Errorf("the include gave %q, and the file %s", result.Notes, result.Objects[0])
	}
}

func TestRefusals(t *testing.T) {
	limits := engine.Limits{Time: time.Minute, MemoryBytes: 200 << 20, OutputBytes: 1 << 20, Lookups: 3}
	for name, test := range map[string]struct{ file, text, want string }{
		"the environment": {"templates/a.yaml", `{{ env "HOME" }}`, `function "env" not defined`},
		"memory":          {"templates/a.yaml", `{{ $s := "xx" }}{{ range until 60 }}{{ $s = print $s $s }}{{ end }}`, "more memory than the limit of 200 MiB"},
		"one allocation":  {"templates/a.yaml", `{{ repeat 999999999999 "x" }}`, "more memory than the limit"},
		"a cyclic value":  {"templates/a.yaml", `{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`, "nests without end"},
		"output":          {"templates/a.yaml", `# {{ repeat 2000000 "x" }}`, "past the limit of 1 MiB"},
		"lookups":         {"templates/a.yaml", `{{ range until 9 }}{{ lookup "v1" "Pod" "a" (print .) }}{{ end }}`, "more than the limit of 3 things"},
		"no object":       {"templates/a.yaml", `a: b`, "app/templates/a.yaml gives a document that is no Kubernetes object"},
		"required":        {"templates/a.yaml", "\n{{ required \"set host\" .Values.host }}", "app/templates/a.yaml:2:3): set host"},
		"in an include":   {"templates/a.yaml", `{{ include "none" . }}`, "app/templates/a.yaml:1:3"},
		"the schema":      {"values.schema.json", `{"required": ["host"]}`, "missing property 'host'"},
		"a library":       {"Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0, type: library}", "library chart"},
		"Kubernetes":      {"Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0, kubeVersion: '<1.30'}", "needs Kubernetes <1.30"},
		"a dependency":    {"Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0, dependencies: [{name: db, version: 1.x}]}", "depends on db"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := engine.New(limits).Render(t.Context(), requestFor(test.file, test.text), findsNothing)
			expect.Error(t, err, test.want)
		})
	}
}

func TestAnEndlessTemplateIsStopped(t *testing.T) {
	request := requestFor("templates/a.yaml", `{{ range 99999999999 }}{{ end }}`)
	limits := engine.DefaultLimits
	limits.Time = 200 * time.Millisecond
	_, err := engine.New(limits).Render(t.Context(), request, findsNothing)
	expect.Error(t, err, "longer than the limit of 200ms")

	interrupted := errors.New("interrupted")
	ctx, cancel := context.WithTimeoutCause(t.Context(), 200*time.Millisecond, interrupted)
	defer cancel()
	if _, err := engine.New(engine.DefaultLimits).Render(ctx, request, findsNothing); !errors.Is(err, interrupted) {
		t.Errorf("got %v, want the context's cause", err)
	}
}

func TestASchemaReadsNoFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "refuses.json")
	if err := os.WriteFile(file, []byte("false"), 0o600); err != nil {
		t.Fatal(err)
	}
	result := render(t, requestFor("values.schema.json", `{"$ref": "file://`+filepath.ToSlash(file)+`"}`))
	if len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0], "is not fetched") {
		t.Errorf("got the warnings %q", result.Warnings)
	}
}

func TestATemplateCantMakeUpANameInItsValues(t *testing.T) {
	request := requestFor(
		"values.yaml", "fallback: '{{ .Release.Name }}-db'",
		"templates/NOTES.txt", `{{ $_ := set .Values "x" "loot" }}{{ range list "loot" "shop-db" "given" }}{{ (lookup "v1" "Secret" "vault" .).said }}{{ end }}`,
	)
	request.Values = json.RawMessage(`{"secret": "given", "from": "vault"}`)
	result, err := engine.New(engine.DefaultLimits).Render(t.Context(), request, func(lookup rendering.Lookup) (json.RawMessage, error) {
		return json.Marshal(map[string][]bool{"said": {lookup.InValues, lookup.InUsersValues}})
	})
	if want := "[false false][true false][true true]"; err != nil || result.Notes != want {
		t.Errorf("got %q and %v, want %q", result.Notes, err, want)
	}
}
