package diff

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/installer/secret"
)

func TestMasksSecretsInKeysAndNumbers(t *testing.T) {
	var secrets secret.Redactor
	secrets.Add("Zk8qW3nT7vLp2XcR", "48151623", "48151624", "3")
	state := func(pin int64) *object.Object {
		return &object.Object{Object: map[string]any{"spec": map[string]any{"pin": pin, "replicas": int64(3), "zk8qw3nt7v": "x"}}}
	}
	got := Unified(state(48151623), state(48151624), &secrets)
	for _, want := range []string{"   '***': x\n", "-  pin: '***'\n", "+  pin: '*** (changed)'\n", "   replicas: 3\n"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in\n%s", want, got)
		}
	}
}
