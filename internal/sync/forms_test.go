package sync

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	kubeyaml "sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/installer/patch"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/pkgformat/yamldoc"
)

// fileKinds has each kind of file that people write, as this package is the one that sees them all.
// Each sample has a "1.10" twice, and its first line is a whole key and value.
var fileKinds = map[string]struct {
	clean, want string
	read        func(t *testing.T, text []byte) (string, error)
}{
	"values": {"tag: \"1.10\"\nlabels:\n  a: \"1.10\"\n", `{"labels":{"a":"1.10"},"tag":"1.10"}`,
		func(_ *testing.T, text []byte) (string, error) {
			edit, err := pkgvalues.FromFile("0.yaml", text)
			if err != nil {
				return "", err
			}
			return edited(edit)
		}},
	"kpkg.yaml": {"name: app\nversion: \"1.10\"\nprovides:\n  db: \"1.10\"\n", "app 1.10 map[db:1.10]",
		func(_ *testing.T, text []byte) (string, error) {
			m, err := pkgformat.ParseManifest("0.yaml", text)
			return fmt.Sprintf("%s %s %v", m.Name, m.Version, m.Provides), err
		}},
	"packages.yaml": {"name: shop\npackages:\n- name: app\n  version: \"1.10\"\n  values:\n    tag: \"1.10\"\n", `app@1.10 {"tag":"1.10"}`,
		func(t *testing.T, text []byte) (string, error) {
			f, err := readTexts(t, string(text))
			if err != nil {
				return "", err
			}
			values, err := edited(f.entries[0].values...)
			return f.entries[0].request() + " " + values, err
		}},
	"patch": {objectYAML, objectJSON,
		func(_ *testing.T, text []byte) (got string, _ error) {
			patches, err := patch.Read("0.yaml", text)
			for _, p := range patches {
				got += string(p.Body)
			}
			return got, err
		}},
	"manifest": {objectYAML, objectJSON,
		func(_ *testing.T, text []byte) (got string, _ error) {
			objects, err := yamldoc.ReadObjects("0.yaml", text)
			for _, o := range objects {
				got += string(o.JSON)
			}
			return got, err
		}},
}

const (
	objectYAML = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: app\n  labels:\n    a: \"1.10\"\ndata:\n  b: \"1.10\"\n"
	objectJSON = `{"apiVersion":"v1","data":{"b":"1.10"},"kind":"ConfigMap","metadata":{"labels":{"a":"1.10"},"name":"app"}}`
)

func edited(edits ...pkgvalues.Edit) (string, error) {
	schema, err := pkgvalues.ParseSchema([]byte(`{"properties": {"tag": {"type": "string"}, "labels": {"type": "object", "additionalProperties": {"type": "string"}}}}`))
	if err != nil {
		return "", err
	}
	values, err := schema.Edit(nil, edits)
	return string(values), err
}

func TestEveryFileInEveryForm(t *testing.T) {
	for name, kind := range fileKinds {
		clean := kind.clean
		asJSON, err := kubeyaml.YAMLToJSON([]byte(clean))
		if err != nil {
			t.Fatal(err)
		}
		forms := map[string]string{
			"clean":           clean,
			"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
			"byte-order mark": "\ufeff" + clean,
			"comments":        "# ours\n" + strings.ReplaceAll(clean, "\n", " # why\n"),
			"anchors":         strings.Replace(strings.ReplaceAll(clean, `"1.10"`, "*v"), "*v", "&v 1.10", 1),
			"leading ---":     "---\n" + clean,
			"empty documents": "---\n---\n# none\n---\n" + clean + "---\n",
			"JSON":            string(asJSON),
			"unquoted 1.10":   strings.ReplaceAll(clean, `"`, ""),
		}
		if clean == objectYAML {
			forms["List"] = "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(clean, "\n", "\n  ")
		}
		for form, text := range forms {
			if got, err := kind.read(t, []byte(text)); err != nil || got != kind.want {
				t.Errorf("%s, %s: got %s, %v; want %s", name, form, got, err, kind.want)
			}
		}
		first, _, _ := strings.Cut(clean, "\n")
		want := regexp.MustCompile(fmt.Sprintf(`0\.yaml:%d: the key .* is already set on line 1`, strings.Count(clean, "\n")+1))
		if _, err := kind.read(t, []byte(clean+first)); !want.MatchString(fmt.Sprint(err)) {
			t.Errorf("%s, duplicate key: got %v, want %s", name, err, want)
		}
	}
}

// namesPaths matches the keys that would send a fuzzer through this machine's files.
var namesPaths = regexp.MustCompile(`file|patches|key|\\|\x00`)

func FuzzFile(f *testing.F) {
	f.Add(fileKinds["packages.yaml"].clean, "packages: [{name: app, absent: true}, {package: 'oci://h/b@^1', secrets: {a: {env: A}}}]")
	for text := range badFiles {
		f.Add(text, "")
	}
	f.Fuzz(func(t *testing.T, base, overlay string) {
		if namesPaths.MatchString(base + overlay) {
			return
		}
		file, err := readTexts(t, base, overlay)
		if err != nil {
			if !strings.Contains(err.Error(), ".yaml") {
				t.Errorf("the error names no file: %v", err)
			}
			return
		}
		for _, e := range file.entries {
			if pkgformat.ValidateName(e.name) != nil || checkNamespace(e.at, e.namespace) != nil || e.spec.Location == "" {
				t.Errorf("accepted %+v", e)
			}
		}
	})
}
