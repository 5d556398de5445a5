package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/kube/login"
	"kpkg.dev/kpkg/internal/pause"
	"kpkg.dev/kpkg/state"
)

const (
	// defaultRetryBudget lets a request last as long as the lock under which it is made.
	defaultRetryBudget = state.OutageLimit
	// webhookRetryBudget allows for the webhook's own pods to start.
	webhookRetryBudget = 2 * time.Minute
	// firstContactTimeout bounds the wait for a server that accepts connections and says nothing.
	firstContactTimeout = 20 * time.Second
	// silenceTimeout ends an attempt of which nothing is heard. An admission webhook may take 30 s.
	// It is doubled for the next attempt, which then outlasts the API server's own limit of 60 s.
	silenceTimeout = 35 * time.Second
	probeTimeout   = 5 * time.Second

	// auditHeader is on every reply of the API server, and so tells them from a load balancer's.
	auditHeader = "Audit-Id"
)

var errSilence = errors.New("no answer")

type policyKey struct{}

// retryPolicy says how the transport treats the requests of a context.
type retryPolicy struct {
	// serverErrorBudget is for how long a 5xx from a running API server is retried. It doesn't apply to an outage.
	serverErrorBudget time.Duration
	// atMostOnce marks a request that must not be repeated if it may have arrived.
	atMostOnce bool
	// streamed hands the reply's body over as it comes. The caller deals with one that breaks off.
	streamed bool
	// proxied marks a request to a Service, which may take any time and answer with any status.
	proxied bool
}

func policyOf(ctx context.Context) retryPolicy {
	if policy, ok := ctx.Value(policyKey{}).(retryPolicy); ok {
		return policy
	}
	return retryPolicy{serverErrorBudget: defaultRetryBudget}
}

func withPolicy(ctx context.Context, change func(*retryPolicy)) context.Context {
	policy := policyOf(ctx)
	change(&policy)
	return context.WithValue(ctx, policyKey{}, policy)
}

// withServerErrorBudget is for requests that the API server passes on to something that may be down for good.
func withServerErrorBudget(ctx context.Context, budget time.Duration) context.Context {
	return withPolicy(ctx, func(p *retryPolicy) { p.serverErrorBudget = min(p.serverErrorBudget, budget) })
}

func withStreaming(ctx context.Context) context.Context {
	return withPolicy(ctx, func(p *retryPolicy) { p.streamed = true })
}

// awaitServer waits out an outage. It goes before a request that can't be repeated,
// because a broken connection doesn't tell whether that request has arrived.
func (c *Cluster) awaitServer(ctx context.Context) error {
	_, err := send(ctx, c.client.Get().AbsPath("/version"))
	if _, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return nil
	}
	return err
}

// Explain strips the request's URL from an error that says more without it, and adds what to do about the server's terser refusals.
func Explain(err error) error {
	if apierrors.IsUnauthorized(err) {
		return fmt.Errorf("%w\nThe cluster rejects your credentials: log in again, or choose others with --context or --user", err)
	}
	if strings.Contains(err.Error(), "because it is being terminated") {
		return fmt.Errorf("%w\nThe namespace is being deleted, and takes nothing new. A removal can do without its Jobs: add --no-hooks", err)
	}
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

// retryingTransport retries outages, throttling, server errors, quotas' conflicts and expired credentials.
// A denial is an answer, and is not retried.
type retryingTransport struct {
	session *login.Session
	server  string
	// versionURL is what is asked for to see whether the server is up.
	versionURL *url.URL
	// reached is set by the first answer. Until then a network error most
	// likely means a wrong address, and is reported at once.
	reached atomic.Bool
}

// exchange is one request over all its attempts.
type exchange struct {
	transport *retryingTransport
	request   *http.Request
	policy    retryPolicy
	stopwatch pause.Stopwatch
	// silence is how long an attempt may hear nothing.
	silence time.Duration
	// firstServerError is when the server-error budget began to run.
	firstServerError time.Time
	// serverWasUp is the result of the last probe.
	serverWasUp bool
}

// attempt is the outcome of sending a request once. It has a response or an error.
type attempt struct {
	response *http.Response
	// body is the response's, unless that is streamed.
	body []byte
	err  error
	// connected is false if the request surely never left.
	connected bool
}

func (t *retryingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	x := &exchange{transport: t, request: request, policy: policyOf(ctx), stopwatch: pause.StartStopwatch(ctx), silence: silenceTimeout}
	noticed, renewed := false, false
	for backoff := 50 * time.Millisecond; ; backoff = min(backoff*2, 2*time.Second) {
		credential, err := t.session.Current(ctx)
		if err != nil {
			return nil, err
		}
		if err := cluster.CheckGuard(ctx); err != nil {
			return nil, err
		}
		a := x.send(credential.Transport)
		if a.err != nil && ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if errors.Is(a.err, state.ErrLockLost) {
			return nil, a.err
		}
		// A 401 through the Service proxy is the app's.
		if a.err == nil && !x.policy.proxied {
			if a.response.StatusCode != http.StatusUnauthorized {
				credential.Accepted()
			} else if !renewed {
				renewed, err = t.session.Rejected(ctx, credential)
				if renewed || err != nil {
					_ = a.response.Body.Close()
					continue // Current has the new credential, or the error
				}
			}
		}
		fault, retry := x.judge(a)
		if quota := conflictingQuota(request, a); quota != "" && !retry {
			// Callers would take a 409 for another writer of their own object.
			return nil, fmt.Errorf("other writers have kept the quota %s busy for %s; try again", quota, defaultRetryBudget)
		}
		if !retry && a.err != nil {
			return nil, &cluster.UnreachableError{Server: t.server, Cause: a.err}
		}
		if !retry {
			// client-go would heed it, and repeat all of this ten times.
			a.response.Header.Del("Retry-After")
			return a.response, nil
		}
		if a.response != nil {
			seconds, _ := strconv.Atoi(a.response.Header.Get("Retry-After")) // zero if there is none
			backoff = max(backoff, min(time.Duration(seconds)*time.Second, 5*time.Second))
			_ = a.response.Body.Close()
		}
		if errors.Is(a.err, errSilence) {
			x.silence = 2 * silenceTimeout
		}
		if !noticed && x.stopwatch.Elapsed() > 2*time.Second {
			cluster.Notice(ctx, "retrying: "+fault)
			noticed = true
		}
		// The jitter keeps writers that have collided from doing so again.
		if err := sleep(ctx, backoff+rand.N(backoff/4)); err != nil {
			return nil, err
		}
	}
}

func (x *exchange) send(next http.RoundTripper) attempt {
	ctx, cancel := context.WithCancelCause(x.request.Context())
	silence := x.silence
	if !x.transport.reached.Load() {
		silence = firstContactTimeout
	}
	watchdog := time.AfterFunc(silence, func() { cancel(fmt.Errorf("%w in %s", errSilence, silence)) })
	defer watchdog.Stop()
	if x.policy.proxied {
		watchdog.Stop()
	}

	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		// Connecting can take longer than the guard's answer holds.
		if err := cluster.CheckGuard(ctx); err != nil {
			cancel(err)
			closeIfHTTP1(info)
			return
		}
		connected.Store(true)
	}}
	failed := func(err error) attempt {
		cancel(err) // an earlier cause stays, and says more
		return attempt{err: context.Cause(ctx), connected: connected.Load()}
	}
	request := x.request.Clone(httptrace.WithClientTrace(ctx, trace))
	if request.GetBody != nil {
		body, err := request.GetBody()
		if err != nil {
			return failed(err)
		}
		request.Body = body
	}
	response, err := next.RoundTrip(request)
	if err != nil {
		return failed(err)
	}
	x.transport.reached.Store(true)
	if x.policy.streamed {
		response.Body = streamedBody{response.Body, cancel}
		return attempt{response: response, connected: true}
	}
	// Reading the body here makes a reply that breaks off a fault to retry, too.
	body, err := io.ReadAll(watchedReader{response.Body, watchdog, silence})
	err = errors.Join(err, response.Body.Close())
	if err != nil {
		return failed(err)
	}
	cancel(nil)
	response.Body = io.NopCloser(bytes.NewReader(body))
	return attempt{response: response, body: body, connected: true}
}

// closeIfHTTP1 stops a cancelled request from being written. HTTP/2 looks at the context first, and HTTP/1 doesn't.
func closeIfHTTP1(info httptrace.GotConnInfo) {
	secure, isTLS := info.Conn.(*tls.Conn)
	if !isTLS || secure.ConnectionState().NegotiatedProtocol != "h2" {
		_ = info.Conn.Close()
	}
}

// streamedBody ends its request's context when it is closed.
type streamedBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b streamedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

// watchedReader restarts a watchdog at each read, so that a slow reply isn't taken for a silent one.
type watchedReader struct {
	io.Reader
	watchdog *time.Timer
	silence  time.Duration
}

func (r watchedReader) Read(p []byte) (int, error) {
	r.watchdog.Reset(r.silence)
	return r.Reader.Read(p)
}

// judge says whether to try again, and describes the fault if so.
func (x *exchange) judge(a attempt) (fault string, retry bool) {
	inBudget := x.stopwatch.Elapsed() < defaultRetryBudget
	if a.err != nil {
		repeatable := !x.policy.atMostOnce || !a.connected
		retry := inBudget && repeatable && x.transport.reached.Load()
		if retry && x.policy.proxied {
			retry = x.probesShowOutage()
		}
		return a.err.Error(), retry
	}
	fault = "the API server says " + a.response.Status
	code := a.response.StatusCode
	// After these two, the request has not been acted on.
	turnedAway := code == http.StatusTooManyRequests || code == http.StatusServiceUnavailable
	switch {
	case code == http.StatusTooManyRequests:
		return fault, inBudget && !x.policy.proxied
	case conflictingQuota(x.request, a) != "":
		return "other writers keep a quota busy", inBudget
	case code == http.StatusForbidden && bytes.Contains(a.body, []byte("status unknown for quota")):
		return "a new quota is not counted yet", x.stopwatch.Elapsed() < newQuotaRetryBudget
	case code < http.StatusInternalServerError, code == http.StatusNotImplemented:
		return "", false
	case !turnedAway && bytes.Contains(a.body, []byte(cluster.WebhookFailure)):
		dryRun := x.request.URL.Query().Has("dryRun")
		return "an admission webhook doesn't answer yet", !dryRun && x.stopwatch.Elapsed() < webhookRetryBudget
	case bytes.Contains(a.body, []byte("failed to create typed")):
		// Server-side apply reports an unknown field as an internal error.
		return "", false
	case x.policy.atMostOnce && !turnedAway:
		return "", false
	case x.policy.serverErrorBudget >= defaultRetryBudget, x.mayBeOutage(a.response):
		return fault, inBudget
	}
	if x.firstServerError.IsZero() {
		x.firstServerError = time.Now()
	}
	return fault, inBudget && time.Since(x.firstServerError) < x.policy.serverErrorBudget
}

// mayBeOutage tells a load balancer that has no API server from an API server whose backend has failed.
func (x *exchange) mayBeOutage(response *http.Response) bool {
	// A proxy may have stripped the header, so the server is probed.
	return response.Header.Get(auditHeader) == "" && x.probesShowOutage()
}

func (x *exchange) probesShowOutage() bool {
	wasUp := x.serverWasUp
	x.serverWasUp = x.transport.probe(x.request.Context())
	if x.policy.atMostOnce {
		return !x.serverWasUp
	}
	// One good probe is not enough: the outage may have ended just before it.
	return !x.serverWasUp || !wasUp
}

// probe reports whether the API server answers.
func (t *retryingTransport) probe(ctx context.Context) bool {
	credential, err := t.session.Current(ctx)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request := &http.Request{Method: http.MethodGet, URL: t.versionURL, Header: http.Header{}}
	response, err := credential.Transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode < http.StatusInternalServerError
}
