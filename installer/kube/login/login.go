// Package login gets credentials from a kubeconfig's exec plugin or auth provider. It is not for import.
//
// Left to itself, client-go logs in from within a request or a TLS handshake, where the login can't be
// cancelled, counts against the request's timeouts, and is repeated by each request if it fails.
// So requests are sent with fixed credentials, and only a [Session] lets client-go renew them.
package login

import (
	"bytes"
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the auth providers that kubectl has
	"k8s.io/client-go/rest"

	"kpkg.dev/kpkg/installer/cluster"
	"kpkg.dev/kpkg/internal/pause"
)

// reuseTime is how long the result of a login is used before client-go, which alone knows when it expires, is asked again.
// A credential that expires in between is renewed when the server rejects it.
const reuseTime = 10 * time.Second

// Credential is a way to reach the server that needs no login.
type Credential struct {
	Config    *rest.Config
	Transport http.RoundTripper
	accepted  atomic.Bool
}

// Accepted notes that the server has taken the credential.
func (c *Credential) Accepted() { c.accepted.Store(true) }

// Session holds a connection's current credential. It is safe for concurrent use, and runs one login at a time.
type Session struct {
	config *rest.Config
	// provider is nil if the kubeconfig itself holds the credential.
	provider *provider

	mu      sync.Mutex
	current *Credential
	err     error
	// asked is when the last login ended, and forced when the last one that a rejection caused did.
	asked, forced time.Time
	// running is closed when the login under way ends. It is nil if there is none.
	running chan struct{}
}

// NewSession prepares a session. It doesn't log in.
func NewSession(config *rest.Config) (*Session, error) {
	provider, err := newProvider(config)
	if err != nil {
		return nil, err
	}
	s := &Session{config: config, provider: provider}
	if provider == nil {
		s.current, err = newCredential(config)
	}
	return s, err
}

func newCredential(config *rest.Config) (*Credential, error) {
	transport, err := rest.TransportFor(config)
	return &Credential{Config: config, Transport: transport}, err
}

// Current returns the credential to use now, after a login if that is due. A failed login is a [cluster.LoginError].
func (s *Session) Current(ctx context.Context) (*Credential, error) {
	if s.provider == nil {
		return s.current, nil
	}
	s.mu.Lock()
	if s.running == nil && time.Since(s.asked) > reuseTime {
		s.start(ctx, nil)
	}
	s.mu.Unlock()
	return s.await(ctx)
}

// Rejected is told of a credential that the server has answered with 401. It reports whether there now is another.
func (s *Session) Rejected(ctx context.Context, rejected *Credential) (renewed bool, err error) {
	if s.provider == nil {
		return false, nil
	}
	s.mu.Lock()
	// If logging in again has just been of no use, each request must not ask the user once more.
	worthTrying := time.Since(s.forced) > reuseTime || (s.err == nil && rejected.accepted.Load())
	if s.running == nil && s.current == rejected && worthTrying {
		rejected.accepted.Store(false)
		s.start(ctx, rejected)
	}
	s.mu.Unlock()
	current, err := s.await(ctx)
	return err == nil && current != rejected, err
}

// start begins a login, which outlives the request that needed it. It is called with s.mu held.
func (s *Session) start(ctx context.Context, rejected *Credential) {
	running, previous := make(chan struct{}), s.current
	s.running = running
	endPause := pause.Begin(ctx)
	go func() {
		defer close(running)
		credential, err := s.logIn(previous, rejected != nil)
		endPause()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.running, s.asked, s.err = nil, time.Now(), nil
		if rejected != nil {
			s.forced = s.asked
		}
		if err != nil {
			s.err = &cluster.LoginError{Server: s.config.Host, Cause: err}
			return
		}
		s.current = credential
	}()
}

func (s *Session) await(ctx context.Context) (*Credential, error) {
	s.mu.Lock()
	running := s.running
	s.mu.Unlock()
	if running != nil {
		select {
		case <-running:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current, s.err
}

// logIn returns previous, with its open connections, if the provider has nothing new.
func (s *Session) logIn(previous *Credential, rejected bool) (*Credential, error) {
	unchanged := func(config *rest.Config) bool {
		return previous != nil && config.BearerToken == previous.Config.BearerToken && bytes.Equal(config.CertData, previous.Config.CertData)
	}
	config, err := s.provider.fixedConfig()
	if err == nil && rejected && unchanged(config) {
		config, err = s.provider.renewedConfig()
	}
	if err != nil || unchanged(config) {
		return previous, err
	}
	if previous != nil {
		utilnet.CloseIdleConnectionsFor(previous.Transport)
	}
	return newCredential(config)
}
