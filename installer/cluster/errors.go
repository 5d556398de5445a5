package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/hooks/protocol"
	"kpkg.dev/kpkg/state"
)

// UnreachableError says that the API server gave no answer.
type UnreachableError struct {
	Server string
	Cause  error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("can't reach the cluster at %s: %v\nCheck that it is running, and that --kubeconfig and --context name the one that you mean", e.Server, e.Cause)
}

// LoginError says that the kubeconfig's exec plugin or auth provider gave no credential.
type LoginError struct {
	Server string
	Cause  error
}

func (e *LoginError) Error() string {
	return fmt.Sprintf("can't log in to the cluster at %s: %v\nLog in as you do for kubectl, and see that `kubectl auth whoami` works", e.Server, e.Cause)
}

// IsWebhookDown reports whether a write failed because an admission webhook couldn't be reached.
func IsWebhookDown(err error) bool {
	return err != nil && strings.Contains(err.Error(), WebhookFailure)
}

// WebhookFailure is how the API server words an admission webhook that it can't reach.
const WebhookFailure = "failed calling webhook"

// ErrNotServed says that the cluster has no such kind.
var ErrNotServed = errors.New("the cluster doesn't serve")

// Interrupted reports whether an error leaves this process unable to write any more:
// it was cancelled, can't reach the cluster or log in to it, or has lost an instance to another process.
func Interrupted(ctx context.Context, err error) bool {
	_, unreachable := errors.AsType[*UnreachableError](err)
	_, loginFailed := errors.AsType[*LoginError](err)
	cutOff := unreachable || loginFailed || apierrors.IsUnauthorized(err)
	return ctx.Err() != nil || cutOff || errors.Is(err, state.ErrLockLost) || errors.Is(err, state.ErrChanged)
}

// ReportUnavailable makes the 503 with which a program's read has ended an error that the program can handle.
func ReportUnavailable(reply protocol.Reply, err error) (protocol.Reply, error) {
	if apierrors.IsServiceUnavailable(err) {
		return reply, &protocol.Error{Code: protocol.CodeFailed, Message: "the API is unavailable: " + err.Error()}
	}
	return reply, err
}
