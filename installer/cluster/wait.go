package cluster

import (
	"context"
	"strings"

	"kpkg.dev/kpkg/installer/object"
)

// Wait is a state of one object that is waited for: by default, that it is ready.
type Wait struct {
	object.Target
	Condition string
	Gone      bool
	// Fresh says that the object has just been changed, so that its pods have yet to prove themselves.
	Fresh bool
	// Unblock, if set, is called now and then while the object is there and not ready.
	Unblock func(context.Context, *object.Object) error
}

// NotReadyError says that an object failed, so that waiting is of no use.
type NotReadyError struct{ Problem }

func (e *NotReadyError) Error() string { return e.String() }

// Problem is a reason that an object is not ready.
type Problem struct {
	Object object.ID
	Reason string
	// Log is the end of a failed container's log.
	Log []string

	// Cause is the same for repeats of one cause.
	Cause     string
	Permanent bool
}

func (p Problem) String() string {
	return strings.Join(append([]string{p.Object.String() + ": " + p.Reason}, p.Log...), "\n  | ")
}
