package e2e

import (
	"os"
	"testing"
)

// The base repository is in the binary, and each version of a package adds about 1 MB.
func TestTheBinaryStaysUnder90MB(t *testing.T) {
	info, err := os.Stat(newSuite(t).kpkg)
	if err != nil {
		t.Fatal(err)
	}
	if info.Size() >= 90_000_000 {
		t.Errorf("the binary has %d bytes", info.Size())
	}
}
