package yamldoc

import (
	"fmt"
	"strings"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
)

func TestCheckSecretData(t *testing.T) {
	for patch, want := range map[string]string{
		"stringData:\n  a: &S3CRET":                            "f:2: the secret stringData.a",
		"stringData:\n  a: x #S3CRET":                          "f:2: the secret stringData.a",
		"stringData: {a: !S3CRET x}":                           "f:1: the secret stringData.a",
		"stringData: {a:S3CRET}":                               "f:1: an entry of stringData has no value",
		"data:\n  a: #S3CRET":                                  "f:2: the secret data.a",
		"- op: add\n  path: /stringData/a\n  value: &S3CRET":   "f:3: the secret stringData.a",
		"- op: add\n  path: /stringData\n  value: {a: &x y}":   "f:3: the secret stringData.a",
		"data:\n  a: YQ== # base64 has no comment in it":       "",
		"stringData: # a comment\n  a: null\n  b:\n  c: '&x'":  "",
		"metadata:\n  name: a # a comment":                     "",
		"- op: add\n  path: /type\n  value: Opaque # a remark": "",
	} {
		err := expect.Must(ReadManifests("f", []byte(patch)))[0].CheckSecretData()
		said := fmt.Sprint(err)
		if (err == nil) != (want == "") || !strings.HasPrefix(said, want) || strings.Contains(said, "S3CRET") {
			t.Errorf("%q: got %v, want %q", patch, err, want)
		}
	}
}
