package cli

import (
	"errors"
	"fmt"
)

var (
	errInterrupted = errors.New("interrupted")
	// ErrDifferences ends a command that has worked, and has shown the differences that it found.
	ErrDifferences = errors.New("differences found")
)

// UsageError is a mistake in the command line.
type UsageError struct{ Cause error }

func (e UsageError) Error() string { return e.Cause.Error() }

// Usagef returns a [UsageError], formatted as by fmt.Errorf.
func Usagef(text string, args ...any) error {
	return UsageError{Cause: fmt.Errorf(text, args...)}
}
