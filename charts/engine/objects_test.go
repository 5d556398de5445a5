package engine

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"kpkg.dev/kpkg/internal/expect"
)

func FuzzDocumentsAreHelms(f *testing.F) {
	for _, text := range []string{"", "a", " \n--- a\n---\n---b\n ---\nc\n\n---", "------\n----a", "a\r\n---\t\r\nb: |\n  c\n\n--- # d\n", "a --- b\n--", "\u00a0---a"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var want []string
		helms := releaseutil.SplitManifests(text)
		for i := range len(helms) {
			want = append(want, helms[fmt.Sprint("manifest-", i)])
		}
		if got := splitDocuments(text); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestObjectsAndHooksAreSortedAsHelms(t *testing.T) {
	document := func(kind, name, annotations string) string {
		return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata: {name: %s, annotations: {%s}}\ntext: |\n  line", kind, name, annotations)
	}
	const next = "\n---\n"
	files := map[string]string{
		"b.yaml": document("Service", "a", "") + next + "# nothing" + next + document("Secret", "b", "other: x") + next + document("Job", "c", "helm.sh/hook: ' Pre-Install,test'"),
		"a.yaml": document("Zebra", "d", "") + next + document("Secret", "e", "helm.sh/hook: post-delete") + next + document("Äpfel", "f", "") + next + document("Secret", "g", ""),
		"c.yaml": document("Job", "h", "helm.sh/hook: unknown") + next + document("Job", "i", "helm.sh/hook: true") + next + document("Job", "j", "helm.sh/hook: null"),
	}
	var wantObjects, wantHooks []json.RawMessage
	helmsHooks, helmsObjects, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		t.Fatal(err)
	}
	for _, manifest := range helmsObjects {
		wantObjects = expect.Must(appendDocument(wantObjects, manifest.Name, manifest.Content+"\n"))
	}
	for _, hook := range helmsHooks {
		wantHooks = expect.Must(appendDocument(wantHooks, hook.Path, hook.Manifest))
	}
	objects, hooks, err := objectsOf(files)
	const format = "objects %s\nhooks %s"
	if got, want := fmt.Sprintf(format, objects, hooks), fmt.Sprintf(format, wantObjects, wantHooks); err != nil || got != want || len(objects) != 5 || len(hooks) != 2 {
		t.Errorf("got %v and\n%s\nwant\n%s", err, got, want)
	}

	for text, want := range map[string]string{document("Job", "k", "helm.sh/hook: [test]"): "YAML parse error on bad.yaml", "a: [": "bad.yaml doesn't give valid YAML"} {
		_, _, err = objectsOf(map[string]string{"bad.yaml": text})
		expect.Error(t, err, want)
	}
}
