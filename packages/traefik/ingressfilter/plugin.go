// Package ingressfilter is a provider plugin for Traefik. It adds two rules that Traefik's Ingress provider has no setting for:
//
//   - With a class filter the provider serves no class-less Ingress, and without one it serves them all, and every other
//     Traefik's class too. The plugin lets it keep the filter and serve those that no other controller does.
//   - The provider serves an Ingress over plain HTTP even if it has a tls section. The plugin redirects those requests.
//
// The provider reads the Kubernetes API through the plugin, on loopback and with its own credentials. So the plugin
// sees each Ingress before Traefik routes it, and changes only Traefik's copy.
//
// Traefik interprets this source with Yaegi, which has the standard library of Go 1.22, but not its generic
// packages, min, max or range over an integer. Only the end-to-end scripts run it that way.
package ingressfilter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"
)

// Config is set by the flags under --providers.plugin.ingressfilter.
type Config struct {
	// Listen is the loopback address that the Ingress provider has as its endpoint.
	Listen string
	// Class is the IngressClass that the provider is confined to.
	Class string
	// FieldManager is the name under which the provider writes the address of an Ingress.
	FieldManager string
	// Classless is false if no class-less Ingress may be served.
	Classless bool
	// Inherited holds the UIDs of class-less Ingresses that stay served whether or not Class is the default.
	Inherited []string
}

// CreateConfig returns the defaults. Traefik calls it.
func CreateConfig() *Config { return &Config{} }

// Provider is the running plugin.
type Provider struct {
	config   *Config
	api      *apiServer
	listener net.Listener
}

// New returns a plugin for the cluster that the pod runs in. Traefik calls it.
func New(_ context.Context, config *Config, _ string) (*Provider, error) {
	api, err := inClusterAPIServer()
	if err != nil {
		return nil, err
	}
	return &Provider{config: config, api: api}, nil
}

// Init listens before any provider starts, so that the Ingress provider's first request waits instead of failing.
func (p *Provider) Init() error {
	listener, err := net.Listen("tcp", p.config.Listen)
	p.listener = listener
	return err
}

// Provide starts the proxy, and from then on sends Traefik the redirects whenever they change.
func (p *Provider) Provide(configurations chan<- json.Marshaler) error {
	publish := func(configuration json.RawMessage) {
		var marshaler json.Marshaler = configuration
		configurations <- marshaler
	}
	proxy := newProxy(p.config, p.api, newRedirects(publish, redirectLinger))
	server := &http.Server{Handler: http.HandlerFunc(proxy.serve), ReadHeaderTimeout: time.Minute}
	go func() {
		err := server.Serve(p.listener)
		if !errors.Is(err, net.ErrClosed) {
			logError(err)
		}
	}()
	return nil
}

// Stop takes no more connections.
func (p *Provider) Stop() error { return p.listener.Close() }

// logError writes to stderr, which Traefik logs as the plugin's errors.
func logError(err error) { fmt.Fprintln(os.Stderr, err) }
