package sdktest

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/sdk"
)

const manifestHead = "name: app\nversion: 1.0.0\n"

var readableManifests = []string{
	manifestHead,
	"\ufeff# A comment\r\n---\r\nname: app\r\nversion: '1.0.0'\r\nscope: cluster # why\r\n",
	"{name: app, version: 1.0.0, scope: cluster, requires: {db: '*'}}",
	`{"name":"app","version":"1.0.0","permissions":{"exec":true,"read":["Node"]}}`,
	manifestHead + "permissions:\n  write:\n  - Role.rbac.authorization.k8s.io\n  # between\n  - \"Node\"\n  exec: false\n  secrets: [a,\n    b, ]\n",
	manifestHead + "permissions:\nrequires:\n  db: \">=15\"\n  cert-manager.io: '*'\nrecommends: {ingress: ^1.2}\noptional:\n    cache: ~1.2\nsuggests: {metrics: '*'}\n",
	manifestHead + "description: |\n  scope: cluster\n\n  # permissions:\n    \"exec\nhomepage: https://example.com/a#b\n",
	manifestHead + "summary: It's long,\n  and [goes] on\nscope: cluster\n",
	manifestHead + "summary: \"a \\\" b\nscope: cluster\"\n",
}

var unreadableManifests = []string{
	manifestHead + "permissions:\n  read: &kinds [Node]\n  write: *kinds\n",
	manifestHead + "scope: !!str cluster\n",
	manifestHead + "scope: \"clu\\x73ter\"\n",
	manifestHead + "scope: >-\n  cluster\n",
	manifestHead + "permissions: {exec: True}\n",
	manifestHead + "<<: {scope: cluster}\n",
	manifestHead + "? scope\n: cluster\n",
}

func TestReadsManifests(t *testing.T) {
	base, err := filepath.Glob("../../packages/*/kpkg.yaml")
	if err != nil || len(base) == 0 {
		t.Fatalf("no base package was found: %v", err)
	}
	versions, _ := filepath.Glob("../../packages/*/*/kpkg.yaml") // the pattern is valid
	texts := slices.Clone(readableManifests)
	for _, file := range append(base, versions...) {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(data))
	}
	for _, text := range texts {
		if err := compareWithKpkg(t, text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

// compareWithKpkg fails the test if kpkg and sdktest both read a manifest, and differ. The error is of one that can't.
func compareWithKpkg(t *testing.T, text string) error {
	got, err := parseManifest(text)
	if err != nil {
		return err
	}
	m, err := pkgformat.ParseManifest(manifestFile, []byte(text))
	if err != nil {
		return err
	}
	want := Manifest{ClusterScoped: m.Scope == pkgformat.ScopeCluster, Permissions: Permissions(m.Permissions)}
	for _, relation := range []map[string]string{m.Requires, m.Recommends, m.Optional, m.Suggests} {
		want.Dependencies = slices.AppendSeq(want.Dependencies, maps.Keys(relation))
	}
	slices.Sort(want.Dependencies)
	if fmt.Sprint(*got) != fmt.Sprint(want) {
		t.Errorf("sdktest reads %q as %+v, and kpkg as %+v", text, *got, want)
	}
	return nil
}

func FuzzManifest(f *testing.F) {
	for _, text := range slices.Concat(readableManifests, unreadableManifests) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { _ = compareWithKpkg(t, text) })
}

type logRecorder struct {
	testing.TB
	log string
}

func (r *logRecorder) Log(args ...any) { r.log += fmt.Sprint(args...) }

func TestUnreadableManifestIsReportedAndRefusesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, text := range unreadableManifests {
		if err := os.WriteFile(manifestFile, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		recorder := &logRecorder{TB: t}
		in := New(recorder, sdk.Package[struct{}]{Install: func(c *sdk.Context, _ struct{}) error {
			return c.List(sdk.Query{APIVersion: "v1", Kind: "Node"}, new([]struct{}))
		}})
		if err := in.Install(nil); err != nil || !strings.Contains(recorder.log, "NOT checked: line ") {
			t.Errorf("%q gives %v, and the log %q", text, err, recorder.log)
		}
		in.Manifest = &Manifest{}
		if err := in.Install(nil); err == nil || !strings.Contains(err.Error(), "no permission to read Node") {
			t.Errorf("with the Manifest set, %q gives %v", text, err)
		}
	}
}
