package sync

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/reconcile"
	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/internal/source"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
)

// readFetched reads prod/packages.yaml, with one entry, as the agent would. Beside the checkout lies the file `token`.
func readFetched(t *testing.T, entry string, files map[string]string) (instance reconcile.DesiredInstance, err error) {
	dir := t.TempDir()
	files["../token"], files["prod/packages.yaml"] = "{apiVersion: v1, kind: Secret, metadata: {name: x}, word: leaked}", strings.ReplaceAll(entry, "OUTSIDE", dir)
	checkout := &source.Checkout{Root: filepath.Join(dir, "tree")}
	for name, text := range files {
		path := filepath.Join(checkout.Root, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("can't write", path)
		}
	}
	f, err := Read(Inputs{Checkout: checkout, Confined: true}, []string{"prod/packages.yaml"})
	if err != nil {
		return instance, err
	}
	instance.Values, instance.Patches = f.entries[0].values, f.entries[0].patches
	return instance, f.entries[0].giveSecrets(t.Context(), nil, "", &instance)
}

func TestAFetchedFileNamesOnlyItsOwnTree(t *testing.T) {
	for _, path := range []string{"../../token", "OUTSIDE/token", "../prod/../../token"} {
		for _, line := range []string{
			"package: PATH", "valuesFiles: [PATH]", "files: {site: PATH}", "secrets: {a: {file: PATH}}", "secrets: {a: {file: PATH, key: word, keep: true}}",
			"patches: [PATH]", "patches: [{path: PATH}]", "patches: [nested.yaml]", "objects: [PATH]",
			"patches: [{target: {kind: Secret}, patch: {stringData: {a: (secret)}}, secrets: {/stringData/a: {file: PATH}}}]",
			"values: {}\nrepositories: [{name: r, address: oci://r.example.com/r, key: PATH}]",
		} {
			nested := map[string]string{"prod/nested.yaml": "- path: ../../token"}
			_, err := readFetched(t, "packages:\n- name: app\n  "+strings.ReplaceAll(line, "PATH", path), nested)
			if err == nil || !strings.Contains(err.Error(), "outside the source") {
				t.Errorf("%s with %s gives %v", line, path, err)
			}
		}
	}
}

func TestTheAgentGivesNoVariable(t *testing.T) {
	t.Setenv("AGENTS_OWN", "leaked")
	_, err := readFetched(t, "packages: [{name: app, secrets: {a: {env: AGENTS_OWN}}}]", map[string]string{})
	expect.Error(t, err, "none of its variables")
	instance, err := readFetched(t, "packages: [{name: app, secrets: {a: {env: AGENTS_OWN, keep: true}}}]", map[string]string{})
	if err != nil || len(instance.Hidden) > 0 || instance.Keep["a"] == nil {
		t.Errorf("an export's reference gives %+v, %v", instance, err)
	}
}

func TestAnEncryptedFileThatIsCutShortIsNoSecret(t *testing.T) {
	_, err := readFetched(t, "packages: [{name: app, secrets: {a: {file: token}}}]", map[string]string{"prod/token": `{"data": "ENC[AES256_GCM,data:AA`})
	expect.Error(t, err, "nothing to decrypt it with")
}

func TestABlankOverlayOrValuesFileIsASlip(t *testing.T) {
	const file = "packages: [{name: app, valuesFiles: [values.yaml]}]"
	for text, refused := range map[string]bool{"": true, "\ufeff\r\n": true, "{}": false, "# nothing yet\n": false} {
		_, valuesErr := readFetched(t, file, map[string]string{"prod/values.yaml": text})
		_, overlayErr := readTexts(t, "packages: []", text)
		if (valuesErr != nil) != refused || (overlayErr != nil) != refused {
			t.Errorf("%q gives %v as values, and %v as an overlay", text, valuesErr, overlayErr)
		}
	}
}

func chartValues(t *testing.T, instance reconcile.DesiredInstance) string {
	t.Helper()
	schema := expect.Must(pkgvalues.ParseSchema([]byte(`{"x-kpkg-chart": true}`)))
	return string(expect.Must(schema.Edit(nil, append(instance.Values, instance.Secrets...))))
}

func TestACommaInAPathNamesNoFurtherFile(t *testing.T) {
	_, err := readFetched(t, "packages: [{name: app, files: {a: 'x,b=OUTSIDE/token'}}]", map[string]string{"prod/x": "first"})
	expect.Error(t, err, "there is no file or folder prod/x,b=")
	instance, err := readFetched(t, "packages: [{name: app, files: {a: 'x,b=y'}}]", map[string]string{"prod/x": "first", "prod/x,b=y": "whole"})
	if got := chartValues(t, instance); err != nil || got != `{"a":"whole"}` {
		t.Errorf("the values are %s, %v", got, err)
	}
}

func TestValuesFilesComeBeforeValues(t *testing.T) {
	instance, err := readFetched(t,
		"packages: [{name: app, values: {c: inline}, valuesFiles: [../all.yaml, own.yaml], secrets: {d: {file: keys.yaml, key: tls.key}, e: {file: keys.yaml, key: 'db.users[0]'}}}]",
		map[string]string{"all.yaml": "{a: all, b: all, c: all}", "prod/own.yaml": "{b: own, c: own}", "prod/keys.yaml": "{tls.key: top, db: {users: [0012]}}"})
	if got := chartValues(t, instance); err != nil || got != `{"a":"all","b":"own","c":"inline","d":"top","e":"0012"}` {
		t.Errorf("the values are %s, %v", got, err)
	}
}
