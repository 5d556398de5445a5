package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry/transport"
)

// wordedError is a fault outside the artifact, whose message is complete.
type wordedError struct{ error }

func (e wordedError) Unwrap() error { return e.error }

// IsExplained reports whether an error's message is complete, and says what to do.
func IsExplained(err error) bool {
	_, ok := errors.AsType[wordedError](err)
	return ok
}

func worded(format string, args ...any) error { return wordedError{fmt.Errorf(format, args...)} }

func mismatch(sum digest.Digest) error {
	return fmt.Errorf("the content of %.19s doesn't match its digest", sum)
}

var errLacking = errors.New("the registry lacks its part")

func lacking(sum digest.Digest) error { return fmt.Errorf("%w %.19s", errLacking, sum) }

// describe words a failure to read an artifact.
func describe(subject string, err error) error {
	switch {
	case IsExplained(err), errors.Is(err, ErrNotCached):
		return err
	case errors.Is(err, pkgformat.ErrNotPackage):
		return worded("%s is %w: check the address, or make one with `kpkg build`", subject, err)
	case errors.Is(err, pkgformat.ErrNewerFormat):
		return worded("%s: %w", subject, err)
	}
	return worded("%s is broken: %w; get a new copy, or ask its publisher to build it again", subject, err)
}

func statusOf(err error) int {
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return response.StatusCode
	}
	return 0
}

// explain words a failed exchange with a registry.
func (r *repository) explain(ctx context.Context, err error) error {
	host := r.remote.Reference.Registry
	response, answered := errors.AsType[*errcode.ErrorResponse](err)
	badFile, hasBadFile := errors.AsType[transport.CertificateFileError](err)
	certificate, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	request, failedRequest := errors.AsType[*url.Error](err)
	complete, isWorded := errors.AsType[wordedError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case ctx.Err() != nil:
		return wordedError{context.Cause(ctx)}
	case isWorded:
		return complete
	case hasBadFile:
		return wordedError{badFile}
	case answered:
		return r.explainResponse(response)
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return r.explainResponse(&errcode.ErrorResponse{StatusCode: http.StatusUnauthorized})
	case errors.Is(err, http.ErrSchemeMismatch), notTLS:
		return worded("%w %s: it doesn't speak HTTPS; add --plain-http if you trust the network", ErrUnreachable, host)
	case badCertificate:
		return worded("%w %s: %v; name its CA with --registry-ca FILE, or save that as ~/.docker/certs.d/%[2]s/ca.crt", ErrUnreachable, host, certificate)
	case failedRequest && transport.IsTLSAlert(err):
		return worded("%w %s: %v; if it wants a client certificate, save that as client.cert and client.key in ~/.docker/certs.d/%[2]s", ErrUnreachable, host, request.Err)
	case failedRequest, transport.IsInterrupted(err), errors.Is(err, transport.ErrStalled):
		if failedRequest {
			err = request.Err
		}
		return worded("%w %s: %v; check the address and your network, then try again", ErrUnreachable, host, err)
	}
	return worded("unexpected answer for %s: %s; check that %s is an OCI registry", r.address, printable(err.Error()), host)
}

// brokeOff words a download that ended early.
func (r *repository) brokeOff(ctx context.Context, err error) error {
	return r.explain(ctx, &url.Error{Op: "Get", URL: r.address, Err: fmt.Errorf("a download broke off: %w", err)})
}

func isLoopback(hostport string) bool {
	host := (&url.URL{Host: hostport}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
