// Package retry is the HTTP transport to the API server. It sends a request again for as long as that is safe and may help.
package retry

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
	"sync/atomic"
	"time"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/installer/kube/login"
	"kpkg.dev/kpkg/internal/pause"
	"kpkg.dev/kpkg/state"
)

const (
	// Budget lets a request last as long as the lock under which it is made.
	Budget = state.OutageLimit
	// webhookRetryBudget allows for the webhook's own pods to start.
	webhookRetryBudget = 2 * time.Minute
	// firstContactTimeout bounds the wait for a server that accepts connections and says nothing.
	firstContactTimeout = 20 * time.Second
	// silenceTimeout ends an attempt of which nothing is heard. An admission webhook may take 30 s.
	// It is doubled for the next attempt, which then outlasts the API server's own limit of 60 s.
	silenceTimeout = 35 * time.Second
	// ProbeTimeout is how long a server that is up may take to say so.
	ProbeTimeout = 5 * time.Second

	// AuditHeader is on every reply of the API server, and so tells them from a load balancer's.
	AuditHeader = "Audit-Id"
)

// ErrSilence ends an attempt of which nothing is heard.
var ErrSilence = errors.New("no answer")

// Transport retries outages, throttling, server errors, quotas' conflicts and expired credentials.
// A denial is an answer, and is not retried.
type Transport struct {
	session *login.Session
	server  string
	// versionURL is what is asked for to see whether the server is up.
	versionURL *url.URL
	// reached is set by the first answer. Until then a network error most
	// likely means a wrong address, and is reported at once.
	reached atomic.Bool
}

// NewTransport returns a transport that probes the server by asking for versionURL.
func NewTransport(session *login.Session, server string, versionURL *url.URL) *Transport {
	return &Transport{session: session, server: server, versionURL: versionURL}
}

// exchange is one request over all its attempts.
type exchange struct {
	transport *Transport
	request   *http.Request
	policy    policy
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

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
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
			return nil, fmt.Errorf("other writers have kept the quota %s busy for %s; try again", quota, Budget)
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
		if errors.Is(a.err, ErrSilence) {
			x.silence = 2 * silenceTimeout
		}
		if !noticed && x.stopwatch.Elapsed() > 2*time.Second {
			cluster.Notice(ctx, "retrying: "+fault)
			noticed = true
		}
		// The jitter keeps writers that have collided from doing so again.
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(backoff + rand.N(backoff/4)):
		}
	}
}

func (x *exchange) send(next http.RoundTripper) attempt {
	ctx, cancel := context.WithCancelCause(x.request.Context())
	silence := x.silence
	if !x.transport.reached.Load() {
		silence = firstContactTimeout
	}
	watchdog := time.AfterFunc(silence, func() { cancel(fmt.Errorf("%w in %s", ErrSilence, silence)) })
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
	inBudget := x.stopwatch.Elapsed() < Budget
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
	case x.policy.serverErrorBudget >= Budget, x.mayBeOutage(a.response):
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
	return response.Header.Get(AuditHeader) == "" && x.probesShowOutage()
}

func (x *exchange) probesShowOutage() bool {
	wasUp := x.serverWasUp
	x.serverWasUp = x.transport.Probe(x.request.Context())
	if x.policy.atMostOnce {
		return !x.serverWasUp
	}
	// One good probe is not enough: the outage may have ended just before it.
	return !x.serverWasUp || !wasUp
}

// Probe reports whether the API server answers.
func (t *Transport) Probe(ctx context.Context) bool {
	credential, err := t.session.Current(ctx)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	request := &http.Request{Method: http.MethodGet, URL: t.versionURL, Header: http.Header{}}
	response, err := credential.Transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode < http.StatusInternalServerError
}
