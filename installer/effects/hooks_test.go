package effects

import (
	"strings"
	"testing"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/object"
)

func TestAHookFailureNamesItsJobOnce(t *testing.T) {
	const name = "the pre-upgrade hook Job/migrate"
	for cause, want := range map[string]string{
		"Job/migrate: failed: backoff limit":      "backoff limit",
		"Job/migrate: pod a: InvalidImageName":    "pod a: InvalidImageName",
		"timed out while waiting for Job/migrate": "timed out while waiting for Job/migrate",
	} {
		err := hookFailure(name, object.Jobs.ID("shop", "migrate"), &protocol.Error{Message: cause})
		if !strings.HasSuffix(err.Error(), name+" failed: "+want) {
			t.Errorf("%q becomes %q", cause, err)
		}
	}
}
