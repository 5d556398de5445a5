package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"kpkg.dev/kpkg/installer/cluster"
)

const (
	defaultRetryBudget = 30 * time.Second
	// webhookRetryBudget allows for the webhook's own pods to start.
	webhookRetryBudget = 2 * time.Minute
	// firstContactTimeout bounds the wait for a server that accepts connections and says nothing.
	firstContactTimeout = 20 * time.Second
)

type (
	guardKey       struct{}
	retryBudgetKey struct{}
	noticeKey      struct{}
)

// WithGuard returns a context in which no request, or retry of one, starts unless guard returns nil.
func WithGuard(ctx context.Context, guard func() error) context.Context {
	return context.WithValue(ctx, guardKey{}, guard)
}

// WithNotice returns a context in which notice is told why a request is still being retried.
func WithNotice(ctx context.Context, notice func(text string)) context.Context {
	return context.WithValue(ctx, noticeKey{}, notice)
}

// withRetryBudget limits how long passing faults are retried.
func withRetryBudget(ctx context.Context, budget time.Duration) context.Context {
	if set, ok := ctx.Value(retryBudgetKey{}).(time.Duration); ok {
		budget = min(budget, set)
	}
	return context.WithValue(ctx, retryBudgetKey{}, budget)
}

func checkGuard(ctx context.Context) error {
	if guard, ok := ctx.Value(guardKey{}).(func() error); ok {
		return guard()
	}
	return nil
}

// Explain strips the request's URL from an error that says more without it.
func Explain(err error) error {
	wrapper, ok := errors.AsType[*url.Error](err)
	if _, unreachable := errors.AsType[*cluster.UnreachableError](err); !ok || !unreachable {
		return err
	}
	return errors.New(strings.Replace(err.Error(), wrapper.Error(), wrapper.Err.Error(), 1))
}

func plain(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

// retryingTransport retries throttling, server faults and broken connections.
// A denial is an answer, and is not retried.
type retryingTransport struct {
	next   http.RoundTripper
	server string
	// reached is set by the first answer. Until then a network error most
	// likely means a wrong address, and is reported at once.
	reached atomic.Bool
}

func (t *retryingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, started, noticed := request.Context(), time.Now(), false
	for delay := 50 * time.Millisecond; ; delay = min(delay*2, 2*time.Second) {
		if err := checkGuard(ctx); err != nil {
			return nil, err
		}
		response, err := t.send(request)
		if ctx.Err() != nil && err != nil {
			return nil, context.Cause(ctx)
		}
		fault, budget := t.judge(request, response, err)
		if set, ok := ctx.Value(retryBudgetKey{}).(time.Duration); ok {
			budget = min(budget, set)
		}
		if time.Since(started) >= budget {
			if err != nil {
				return nil, &cluster.UnreachableError{Server: t.server, Cause: err}
			}
			// client-go would heed it, and repeat all of this ten times.
			response.Header.Del("Retry-After")
			return response, nil
		}
		if response != nil {
			if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
				delay = max(delay, min(time.Duration(seconds)*time.Second, 5*time.Second))
			}
			_ = response.Body.Close()
		}
		if notice, ok := ctx.Value(noticeKey{}).(func(string)); ok && !noticed && time.Since(started) > 2*time.Second {
			notice("retrying: " + fault)
			noticed = true
		}
		if err := sleep(ctx, delay); err != nil {
			return nil, err
		}
	}
}

func (t *retryingTransport) send(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	if !t.reached.Load() {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer time.AfterFunc(firstContactTimeout, func() { cancel(fmt.Errorf("no answer in %s", firstContactTimeout)) }).Stop()
	}
	request = request.Clone(ctx)
	if request.GetBody != nil {
		var err error
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	t.reached.Store(true)
	if streams(request) {
		return response, nil
	}
	// Reading the body here makes a reply that breaks off a fault to retry, too.
	body, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	response.Body = bufferedBody{bytes.NewReader(body), body}
	return response, nil
}

type bufferedBody struct {
	io.Reader
	all []byte
}

func (bufferedBody) Close() error { return nil }

func streams(request *http.Request) bool {
	return request.URL.Query().Has("watch") || strings.HasSuffix(request.URL.Path, "/log") || strings.Contains(request.URL.Path, "/proxy/")
}

// judge describes a passing fault, and says for how long to retry it: zero if it is not one.
func (t *retryingTransport) judge(request *http.Request, response *http.Response, err error) (string, time.Duration) {
	// Our other writes are idempotent or conditional, but a JSON patch may have been applied already.
	repeatable := request.Header.Get("Content-Type") != string(types.JSONPatchType)
	if err != nil {
		if !t.reached.Load() || !repeatable {
			return "", 0
		}
		return err.Error(), defaultRetryBudget
	}
	body, _ := response.Body.(bufferedBody)
	switch code := response.StatusCode; {
	case code == http.StatusTooManyRequests, code == http.StatusServiceUnavailable:
	case code < http.StatusInternalServerError, code == http.StatusNotImplemented:
		return "", 0
	case bytes.Contains(body.all, []byte(cluster.WebhookFailure)):
		if request.URL.Query().Has("dryRun") {
			return "", 0
		}
		return "an admission webhook doesn't answer yet", webhookRetryBudget
	case bytes.Contains(body.all, []byte("failed to create typed")), !repeatable:
		// Server-side apply reports an unknown field as an internal error.
		return "", 0
	}
	return "the API server says " + response.Status, defaultRetryBudget
}
