// Package transport carries HTTP requests to registries: with each host's certificates, with timeouts and
// retries, and with the reason for a failure kept. It is part of kpkg's implementation, and is not for
// import by other modules.
package transport

import (
	"net/http"
	"time"

	"oras.land/oras-go/v2/registry/remote/retry"
)

const (
	connectTimeout = 6 * time.Second // outlasts one lost DNS query
	silenceTimeout = 20 * time.Second
	// A registry answers an upload only after it has hashed the blob and moved it into its storage.
	commitTimeout   = 10 * time.Minute
	idleTimeout     = time.Minute
	idleConnections = 4
)

// Transport is an [http.RoundTripper] for any number of registries.
type Transport struct {
	hosts          *hosts
	once, retrying http.RoundTripper
}

// New returns a transport that trusts the CAs in some files, besides the system's and those in Docker's certs.d.
func New(caFiles []string) *Transport {
	h := &hosts{caFiles: caFiles, certDirs: dockerCertDirs(), answerTimeout: silenceTimeout, commitTimeout: commitTimeout}
	once := watchedTransport{h, silenceTimeout}
	return &Transport{h, once, &retry.Transport{Base: once, Policy: func() retry.Policy { return retryPolicy{} }}}
}

// OffersTLS reports whether a host speaks TLS.
func (t *Transport) OffersTLS(host string) bool { return t.hosts.offersTLS(host) }

// RoundTrip sends a request. The body of a failure is always in the form of the distribution API, even for a HEAD.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.retrying.RoundTrip(request)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		t.keepReason(request, response)
	}
	return response, err
}
