package sync

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/reconcile"
)

func TestSecretsInPatches(t *testing.T) {
	t.Setenv("WORD", "hunter2")
	t.Setenv("PORT", "8443")
	for text, want := range map[string]string{
		`{target: {kind: Secret}, patch: {stringData: {k: (secret)}}, secrets: {/stringData/k: {env: WORD}}}`:           `{"stringData":{"k":"hunter2"}}`,
		`{target: {kind: Secret}, patch: {data: {k: (secret)}}, secrets: {/data/k: {env: WORD}}}`:                       `{"data":{"k":"aHVudGVyMg=="}}`,
		`{target: {kind: Service}, patch: [{op: add, path: /spec/port, value: 0}], secrets: {/0/value: {env: PORT}}}`:   `[{"op":"add","path":"/spec/port","value":8443}]`,
		`{kind: ServiceAccount, metadata: {name: a}, secrets: [{name: b}]}`:                                             `"secrets":[{"name":"b"}]`,
		`{target: {kind: Service}, patch: [{op: add, path: /spec/port, value: 0}], secrets: {/0/value: {env: WORD}}}`:   "replaces a number, and is not one",
		`{target: {kind: Secret}, patch: {stringData: {k: (secret)}}, secrets: {/stringData/k: {env: KPKG_TEST_NONE}}}`: "KPKG_TEST_NONE is not set",
		`{target: {kind: Secret}, patch: {stringData: {k: (secret)}}, secrets: {/stringData/j: {env: WORD}}}`:           "the patch has no value at /stringData/j",
		`{target: {kind: Secret}, patch: {stringData: {k: (secret)}}}`:                                                  "nothing says where that is",
		`{target: {kind: Secret}, patch: "{data: {}}\n---\n{data: {}}", secrets: {/data/k: {env: WORD}}}`:               "are for one patch, and here are 2",
	} {
		var instance reconcile.DesiredInstance
		f, err := readTexts(t, "packages: [{name: a, patches: ["+text+"]}]")
		if err == nil {
			instance.Patches = f.entries[0].patches
			err = f.entries[0].giveSecrets(t.Context(), nil, "", &instance)
		}
		if err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s gives %v, want %s", text, err, want)
		}
		if err == nil && !strings.Contains(string(instance.Patches[0].Body), want) {
			t.Errorf("%s gives %s, want %s", text, instance.Patches[0].Body, want)
		}
	}
}
