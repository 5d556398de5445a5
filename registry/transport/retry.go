package transport

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"oras.land/oras-go/v2/registry/remote/retry"
)

const (
	// MaxRetries is how often a request is repeated after a fault that may pass.
	MaxRetries = 3
	// MaxThrottled is the same for status 429.
	MaxThrottled = 5

	longestWait = time.Minute
)

// retryPolicy is more patient with a registry that asks for patience.
type retryPolicy struct{}

func (retryPolicy) Retry(attempt int, response *http.Response, err error) (time.Duration, error) {
	policy := retry.GenericPolicy{Retryable: retryable, Backoff: retry.DefaultBackoff, MinWait: 100 * time.Millisecond, MaxWait: longestWait, MaxRetry: MaxRetries}
	if err == nil && response.StatusCode == http.StatusTooManyRequests {
		if wait, ok := retryAfter(response); ok && (wait > longestWait || attempt >= MaxThrottled) {
			return -1, nil
		} else if ok {
			return max(wait, policy.MinWait), nil
		}
		policy.MaxRetry = MaxThrottled
	}
	return policy.Retry(attempt, response, err)
}

func retryAfter(response *http.Response) (time.Duration, bool) {
	header := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	date, err := http.ParseTime(header)
	return time.Until(date), err == nil
}

// retryable differs from oras-go's default: it retries a reset, and not a
// timeout, which would multiply the wait for a registry that isn't there.
func retryable(response *http.Response, err error) (bool, error) {
	if err != nil {
		return IsInterrupted(err), nil
	}
	return retry.DefaultPredicate(response, nil)
}

// IsInterrupted reports whether a connection that was open broke.
func IsInterrupted(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return (op.Op == "read" || op.Op == "write") && !op.Timeout()
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
