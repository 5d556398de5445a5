package patch

import (
	"fmt"
	"strings"
	"testing"
)

func TestMisreadSecretDataIsRefused(t *testing.T) {
	for file, refused := range map[string]bool{
		"kind: Secret\nmetadata: {name: a}\nstringData:\n  token: &S3CRET":                              true,
		"- target: {kind: Sec.*}\n  patch: |\n    stringData:\n      token: x #S3CRET":                  true,
		"- target: {name: a}\n  patch:\n  - op: add\n    path: /stringData/token\n    value: #S3CRET":   true,
		"kind: ConfigMap\nmetadata: {name: a}\ndata:\n  token: # dropped":                               false,
		"kind: Secret\nmetadata: {name: a}\nstringData:\n  token: '&S3CRET' # a comment\n  other: null": false,
	} {
		_, err := Read("p.yaml", []byte(file))
		said := fmt.Sprint(err)
		if (err != nil) != refused || strings.Contains(said, "the secret stringData.token") != refused || strings.Contains(said, "S3CRET") {
			t.Errorf("%q: got %v", file, err)
		}
	}
}
