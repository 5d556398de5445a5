package registry

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/helmpath"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/retry"
)

const (
	connectTimeout = 6 * time.Second // outlasts one lost DNS query
	silenceTimeout = 20 * time.Second
	idleTimeout    = time.Minute
	longestWait    = time.Minute
	maxRetries     = 3
	maxThrottled   = 5
)

var errStalled = errors.New("it stopped sending data")

// session is the connections, tokens and credentials that a client's requests share.
type session struct {
	http  *auth.Client
	hosts *hosts
	// credentialErrors maps a host to why its credentials couldn't be read.
	credentialErrors sync.Map
}

type proxyFunc func(*http.Request) (*url.URL, error)

// retryPolicy is more patient with a registry that asks for patience.
type retryPolicy struct{}

func (retryPolicy) Retry(attempt int, response *http.Response, err error) (time.Duration, error) {
	policy := retry.GenericPolicy{Retryable: retryable, Backoff: retry.DefaultBackoff, MinWait: 100 * time.Millisecond, MaxWait: longestWait, MaxRetry: maxRetries}
	if err == nil && response.StatusCode == http.StatusTooManyRequests {
		if wait, ok := retryAfter(response); ok && (wait > longestWait || attempt >= maxThrottled) {
			return -1, nil
		} else if ok {
			return max(wait, policy.MinWait), nil
		}
		policy.MaxRetry = maxThrottled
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

func newSession(caFiles []string) *session {
	store := sync.OnceValues(func() (*credentials.DynamicStore, error) {
		return credentials.NewStoreFromDocker(credentials.StoreOptions{})
	})
	s := &session{hosts: &hosts{caFiles: caFiles, certDirs: dockerCertDirs(), proxy: http.ProxyFromEnvironment}}
	s.http = &auth.Client{
		Client: &http.Client{Transport: &retry.Transport{
			Base:   watchedTransport{s.hosts, silenceTimeout},
			Policy: func() retry.Policy { return retryPolicy{} },
		}},
		Header: http.Header{"User-Agent": {"kpkg"}},
		Cache:  auth.NewCache(),
		Credential: func(ctx context.Context, host string) (auth.Credential, error) {
			var credential auth.Credential
			docker, err := store()
			if err == nil {
				credential, err = credentials.Credential(docker)(ctx, host)
			}
			if credential == auth.EmptyCredential {
				if fromHelm := helmCredential(ctx, host); fromHelm != auth.EmptyCredential {
					return fromHelm, nil
				}
			}
			if err != nil {
				// A public package needs none, so this counts only if access is refused.
				s.credentialErrors.Store(host, err)
				return auth.EmptyCredential, nil
			}
			return credential, nil
		},
	}
	return s
}

// helmCredential returns what `helm registry login` has stored for a host. It is empty if that can't be read.
func helmCredential(ctx context.Context, host string) auth.Credential {
	store, err := credentials.NewStore(cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json")), credentials.StoreOptions{})
	if err != nil {
		return auth.EmptyCredential
	}
	credential, _ := credentials.Credential(store)(ctx, host)
	return credential
}

// retryable differs from oras-go's default: it retries a reset, and not a
// timeout, which would multiply the wait for a registry that isn't there.
func retryable(response *http.Response, err error) (bool, error) {
	if err != nil {
		return isInterrupted(err), nil
	}
	return retry.DefaultPredicate(response, nil)
}

// isInterrupted reports whether a connection that was open broke.
func isInterrupted(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return (op.Op == "read" || op.Op == "write") && !op.Timeout()
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// watchedTransport ends a response whose body goes silent, however long the whole of it takes.
type watchedTransport struct {
	base    http.RoundTripper
	silence time.Duration
}

func (t watchedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	response, err := t.base.RoundTrip(request.WithContext(ctx))
	if err != nil {
		cancel(nil)
		return nil, err
	}
	response.Body = watchedBody{response.Body, t.silence, cancel}
	return response, nil
}

type watchedBody struct {
	io.ReadCloser
	silence time.Duration
	cancel  context.CancelCauseFunc
}

func (b watchedBody) Read(p []byte) (int, error) {
	timer := time.AfterFunc(b.silence, func() { b.cancel(errStalled) })
	n, err := b.ReadCloser.Read(p)
	if !timer.Stop() {
		err = errStalled
	}
	return n, err
}

func (b watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
