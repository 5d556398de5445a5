package effects

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/installer/approval"
	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/state"
)

var (
	// ErrUnforeseen ends a program that a plan can't follow any further.
	ErrUnforeseen = errors.New("the rest can't be foreseen")
	// ErrNoPackage says that a release's package is neither in the cache nor at its origin.
	ErrNoPackage = errors.New("can't find the program")
)

// ProgramError is a failure that a program reported itself.
type ProgramError struct{ Message string }

func (e *ProgramError) Error() string { return e.Message }

// OptionalError ends a program that binds to an optional dependency which its transaction lacks. The plan is then made again, with it.
type OptionalError struct {
	Instance    state.Key
	Requirement string
}

func (e *OptionalError) Error() string {
	return fmt.Sprintf("the program asks for %s only after something that the plan couldn't foresee\nIt must bind to an optional dependency first", e.Requirement)
}

// WithHint adds a line to an error, unless it already mentions the topic or is no fault of the program.
func WithHint(ctx context.Context, err error, topic, hint string) error {
	_, needsApproval := errors.AsType[*approval.NeededError](err)
	if needsApproval || errors.Is(err, ErrUnforeseen) || cluster.Interrupted(ctx, err) || strings.Contains(err.Error(), topic) {
		return err
	}
	return fmt.Errorf("%w\n%s", err, hint)
}

// Forbidden is the usual answer to [Reader.Denied]: an error that the program can handle.
func Forbidden(cause error) error {
	return &protocol.Error{Code: protocol.CodeForbidden, Message: cause.Error()}
}
