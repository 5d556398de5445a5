package cli

import (
	"errors"
	"strings"
	"testing"

	"kpkg.dev/kpkg/installer/ssa"
)

func TestApplyExplainsTheFlagThatItLacks(t *testing.T) {
	for cause, explained := range map[error]bool{&ssa.ConflictError{}: true, errors.New("timed out"): false} {
		if err := withConflictAdvice(cause); !errors.Is(err, cause) || strings.Contains(err.Error(), "Save the plan again") != explained {
			t.Errorf("got %v", err)
		}
	}
}
