package inspect

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/instance"
	"kpkg.dev/kpkg/installer/secret"
	"kpkg.dev/kpkg/state"
)

func TestPatchesGiveOutNoSecret(t *testing.T) {
	const token = "tok-4f9a1c77e2b0"
	for body, refused := range map[string]bool{
		`{"metadata":{"annotations":{"a":"` + token + `"}}}`:                      false,
		`{"metadata":{"annotations":{"` + token + `":"a"}}}`:                      true,
		`[{"op":"add","path":"/metadata/annotations/` + token + `","value":"a"}]`: true,
		`{"metadata":{"annotations":{"password":"a"}}}`:                           false,
	} {
		stored := Stored{rel: &instance.Release{}, secrets: &secret.Redactor{}}
		stored.secrets.Add(token, "password")
		stored.rel.Input.Patches = []state.Patch{{File: "p.yaml", Target: state.PatchTarget{Kind: "Deployment"}, Body: []byte(body)}}
		patches, err := stored.Patches()
		if (err != nil) != refused {
			t.Fatalf("%s: got the error %v, want one: %t", body, err, refused)
		}
		if !refused && strings.Contains(string(patches[0].Body), token) {
			t.Errorf("%s came out as %s", body, patches[0].Body)
		}
	}
}
