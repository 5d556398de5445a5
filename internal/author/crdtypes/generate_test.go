package crdtypes_test

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"kpkg.dev/kpkg/internal/author/crdtypes"
	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

func read(file string, data []byte) (crds []*crdtypes.CRD, err error) {
	documents, err := yamldoc.ReadObjects(file, data)
	for i := 0; err == nil && i < len(documents); i++ {
		crds, err = crdtypes.Append(crds, file, documents[i].JSON)
	}
	return crds, err
}

func readFiles(t *testing.T, files ...string) (crds []*crdtypes.CRD) {
	t.Helper()
	for _, file := range files {
		found, err := read(file, expect.Must(os.ReadFile(file)))
		if err != nil {
			t.Fatal(err)
		}
		crds = append(crds, found...)
	}
	return crds
}

// crd is YAML for a kind whose versions are given in flow style.
func crd(kind, group string, versions ...string) string {
	return fmt.Sprintf("---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: %s, names: {kind: %s, plural: %ss}, versions: [%s]}}\n",
		group, kind, strings.ToLower(kind), strings.Join(versions, ","))
}

func served(name, spec string) string {
	return "{name: " + name + ", served: true, schema: {openAPIV3Schema: {type: object, properties: {spec: " + spec + "}}}}"
}

const empty = "{type: object}"

func generate(yaml string, options crdtypes.Options) (source []byte, names []string, err error) {
	crds, err := read("crd.yaml", []byte(yaml))
	if err != nil {
		return nil, nil, err
	}
	options.Package = "p"
	return crdtypes.Generate(crds, options)
}

// outline is what generated code may use of sdk/k8s. Checking against it takes no compiler.
const outline = `package k8s
type (Ref struct{ APIVersion, Kind, Namespace, Name string }; ObjectMeta struct{ Namespace, Name string }
	Quantity string; IntOrString string; Time string; RawJSON []byte; OtherFields map[string]RawJSON)`

type importer struct{ k8s *types.Package }

func (i importer) Import(string) (*types.Package, error) { return i.k8s, nil }

func typeCheck(t *testing.T, source []byte) *types.Package {
	t.Helper()
	var checked *types.Package
	for _, text := range []string{outline, string(source)} {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "gen.go", text, 0)
		if err == nil {
			checked, err = (&types.Config{Importer: importer{checked}}).Check("p", files, []*ast.File{file}, nil)
		}
		if err != nil {
			t.Fatalf("%v in\n%s", err, text)
		}
	}
	return checked
}

func TestChoiceOfKindsAndVersions(t *testing.T) {
	input := crd("Cat", "a.example.com", served("v1beta1", empty), served("v1", empty), served("v2alpha1", empty), "{name: v2}") +
		crd("Dog", "a.example.com", strings.Replace(served("v2", empty), "{", "{deprecated: true, ", 1), served("v1", empty)) +
		crd("Dog", "b.example.com", served("v3", empty)) + "---\n{apiVersion: v1, kind: ConfigMap}\n"
	for kinds, want := range map[string][]string{
		"":                             {"Cat a.example.com/v1", "DogAExampleCom a.example.com/v1", "DogBExampleCom b.example.com/v3"},
		"cat cats cats.a.example.com":  {"Cat a.example.com/v1"},
		"Cat/v2alpha1":                 {"Cat a.example.com/v2alpha1"},
		"Cat/v1beta1 Cat":              {"CatV1 a.example.com/v1", "CatV1Beta1 a.example.com/v1beta1"},
		"Dog.a.example.com/v2 Cat/v1 ": {"Cat a.example.com/v1", "Dog a.example.com/v2"},
	} {
		source, names, err := generate(input+input, crdtypes.Options{Kinds: strings.Fields(kinds)})
		if err != nil || len(names) != len(want) {
			t.Fatalf("%q: got %v, %v", kinds, names, err)
		}
		typeCheck(t, source)
		for _, pair := range want {
			name, apiVersion, _ := strings.Cut(pair, " ")
			if !strings.Contains(string(source), "*"+name+") Ref() k8s.Ref {\n\treturn k8s.Ref{APIVersion: \""+apiVersion+`"`) {
				t.Errorf("%q: no %s in\n%s", kinds, pair, source)
			}
		}
	}
}

func fieldsOf(p *types.Package, name string) string {
	declared := p.Scope().Lookup(name)
	if declared == nil {
		return "none"
	}
	var names []string
	for field := range declared.Type().Underlying().(*types.Struct).Fields() {
		names = append(names, field.Name())
	}
	return strings.Join(names[:len(names)-1], " ")
}

func TestKeepAndOmit(t *testing.T) {
	input := string(expect.Must(os.ReadFile("testdata/widget.yaml"))) +
		crd("Cat", "a.example.com", served("v1", "{type: object, properties: {note: {type: string}, a.b/c: {type: string}}}"))
	for _, c := range []struct {
		keep, omit string
		want       map[string]string
	}{
		{"spec.sources.weight", "", map[string]string{
			"Widget": "Metadata Spec", "WidgetSpec": "Count Group Name Sources", "WidgetSources": "URL Weight", "WidgetFallback": "none", "CatSpec": "",
		}},
		{"Widget:.spec.sources[].url", "", map[string]string{"WidgetSources": "URL", "CatSpec": "ABC Note"}},
		{"status", "", map[string]string{"Widget": "Metadata Status", "WidgetStatus": "Ready"}},
		{"spec.sources spec.note", "spec.sources.weight spec.count", map[string]string{"WidgetSpec": "Group Name Note Sources", "WidgetSources": "URL", "CatSpec": "Note"}},
		{"", "cat:spec.a.b/c status", map[string]string{"Widget": "Metadata Ref_2 Spec", "CatSpec": "Note"}},
	} {
		source, _, err := generate(input, crdtypes.Options{Keep: strings.Fields(c.keep), Omit: strings.Fields(c.omit)})
		if err != nil {
			t.Fatal(err)
		}
		p := typeCheck(t, source)
		for name, want := range c.want {
			if got := fieldsOf(p, name); got != want {
				t.Errorf("--keep %q --omit %q: %s has %q, want %q", c.keep, c.omit, name, got, want)
			}
		}
	}
}

func TestNames(t *testing.T) {
	source, _, err := generate(crd("Cat", "a.example.com", served("v1", `{type: object, properties: {
		dns01: {type: string}, gatewayHTTPRoute: {type: string}, issuingURLs: {type: string}, client_id: {type: string}, 3d: {type: string},
		type: {type: string}, 名前: {type: string}, toy: {type: object, properties: {ball: {type: string}}}}}`))+
		crd("CatToy", "a.example.com", served("v1", empty)), crdtypes.Options{})
	if err != nil {
		t.Fatal(err)
	}
	p := typeCheck(t, source)
	for name, want := range map[string]string{"CatSpec": "X3D ClientID DNS01 GatewayHTTPRoute IssuingURLs Toy Type X名前", "CatToy": "Metadata Spec", "CatToy_2": "Ball"} {
		if got := fieldsOf(p, name); got != want {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
}

func TestASpecWithDefaultsIsAlwaysSent(t *testing.T) {
	source, _, err := generate(crd("Cat", "a.example.com", served("v1", "{type: object, properties: {lives: {type: integer, default: 9}}}")), crdtypes.Options{})
	if err != nil || !strings.Contains(string(source), "`json:\"spec\"`") {
		t.Errorf("got %s, %v", source, err)
	}
}

func TestRefusals(t *testing.T) {
	cat := func(spec string) string { return crd("Cat", "a.example.com", served("v1", spec)) }
	lives := cat("{type: object, properties: {lives: {type: integer}}}")
	for _, c := range []struct{ input, kind, keep, want string }{
		{strings.Replace(lives, "k8s.io/v1", "k8s.io/v1beta1", 1), "", "", "crd.yaml: the CRD has the apiVersion"},
		{crd("Cat", "a.example.com"), "", "", "a CRD needs spec.group"},
		{crd("a/b", "a.example.com", served("v1", empty)), "", "", "is not a kind and a group"},
		{crd("Cat", "[]"), "", "", `"group" can't hold this array`},
		{strings.Replace(lives, "spec: {", "spec: {scope: cluster, ", 1), "", "", "must be Namespaced or Cluster"},
		{crd("Cat", "a.example.com", "{name: v1}"), "", "", "no version of Cat.a.example.com is served"},
		{crd("Cat", "a.example.com", "{name: v1, served: true}"), "", "", "has no schema.openAPIV3Schema"},
		{cat("{properties: {}}"), "", "", "Cat.spec has no type"},
		{cat("{type: int}"), "", "", `Cat.spec has the type "int"`},
		{cat("{type: array}"), "", "", "Cat.spec has no schema"},
		{cat("{type: object, required: [a], properties: {a: null}}"), "", "", "Cat.spec.a has no schema"},
		{cat("{type: object, required: [on]}"), "", "", "can't hold this bool"},
		{lives + cat(empty), "", "", "two different definitions"},
		{lives + crd("Cat", "b.example.com", served("v1", empty)), "Cat", "", "may be Cat.a.example.com or Cat.b.example.com"},
		{lives, "Cta", "", `no CRD defines "Cta"`},
		{lives, "Cat/v2", "", `not served at "v2", but at v1`},
		{lives, "", "spec.live", `--keep spec.live: Cat.spec has no field "live": did you mean lives?`},
		{lives, "", "lives", "There are: spec"},
		{lives, "", "Dog:spec", `"Dog" is not among the kinds`},
	} {
		_, _, err := generate(c.input, crdtypes.Options{Kinds: strings.Fields(c.kind), Keep: strings.Fields(c.keep)})
		expect.Error(t, err, c.want)
	}
	_, _, err := crdtypes.Generate(nil, crdtypes.Options{Package: "func"})
	expect.Error(t, err, "can't be the name of a Go package")
}

// FuzzAnyText puts a text wherever a CRD has one. The result must compile, and hold nothing but types.
func FuzzAnyText(f *testing.F) {
	for _, seed := range []string{
		"", "-", "_", "Ref", "TypeMeta", "Metadata", "OtherFields", "k8s", "spec", "1", "ß", "a`b", `a"b\`, "a,omitempty", "*/", "%!s %d",
		"\nfunc init() { panic(1) }\n//", "\n//go:generate false", "+build ignore", "go:embed x", "line x.go:1", "\x00\ufeff\u202e\r\x1b[2J",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		quoted := string(expect.Must(json.Marshal(text)))
		named := string(expect.Must(json.Marshal("k" + text)))
		leaf := `{"type":"string","description":Q,"default":Q,"pattern":Q,"enum":[Q,Q,"other",null]}`
		object := strings.NewReplacer("Q", quoted, "N", named).Replace(`{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","spec":{
			"group":"example.com","names":{"kind":"k8s"},"versions":[{"name":N,"served":true,"schema":{"openAPIV3Schema":{"description":Q,"properties":{
			Q:{"type":"object","required":[Q],"properties":{Q:` + leaf + `}}}}}}]}}`)
		crds, err := crdtypes.Append(nil, "crd.json", []byte(object))
		if err != nil {
			t.Fatal(err)
		}
		source, _, err := crdtypes.Generate(crds, crdtypes.Options{Package: "p"})
		if err != nil {
			t.Fatal(err)
		}
		p := typeCheck(t, source)
		file := expect.Must(parser.ParseFile(token.NewFileSet(), "gen.go", source, parser.ParseComments))
		for _, group := range file.Comments {
			if slices.ContainsFunc(group.List, func(c *ast.Comment) bool { return !strings.HasPrefix(c.Text+" ", "// ") }) {
				t.Errorf("a directive in\n%s", source)
			}
		}
		if strings.Count(string(source), "\nfunc ") != 2 || len(p.Imports()) != 1 {
			t.Errorf("more than types in\n%s", source)
		}
	})
}

func TestPackageOf(t *testing.T) {
	for beside, want := range map[string]string{"README.md": "certmanager", "kpkg.yaml": "main", "doc.go": "theirs"} {
		dir := filepath.Join(t.TempDir(), "cert-manager")
		if err := os.CopyFS(dir, fstest.MapFS{beside: {Data: []byte("package theirs\n")}}); err != nil {
			t.Fatal(err)
		}
		if got := crdtypes.PackageOf(filepath.Join(dir, "crds.go")); got != want {
			t.Errorf("beside %s: got %s, want %s", beside, got, want)
		}
	}
}
