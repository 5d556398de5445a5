// Package expect has the small assertions that the tests of several packages share.
package expect

import (
	"strings"
	"testing"
)

// Error fails the test, and lets it go on, unless err's text holds want.
func Error(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

// Must returns value, and panics if err is not nil.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
