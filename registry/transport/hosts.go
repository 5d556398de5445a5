package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// hosts is a transport that reaches each host with its own certificates.
type hosts struct {
	caFiles  []string
	certDirs []string
	// answerTimeout and commitTimeout bound the wait for a response: the latter to a PUT.
	answerTimeout, commitTimeout time.Duration

	transports sync.Map // route -> func() (*http.Transport, error)
	speaksTLS  sync.Map // host -> func() bool
}

// route selects a connection pool. Uploads have their own, as net/http sets the timeout for a whole pool.
type route struct {
	host   string
	upload bool
}

// CertificateFileError is a CA or a client certificate on this machine that can't be used. Its message is complete.
type CertificateFileError struct{ error }

func (h *hosts) RoundTrip(request *http.Request) (*http.Response, error) {
	to := route{request.URL.Host, request.Method == http.MethodPut}
	build, _ := h.transports.LoadOrStore(to, sync.OnceValues(func() (*http.Transport, error) { return h.newTransport(to) }))
	transport, err := build.(func() (*http.Transport, error))()
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // as a RoundTripper must
		}
		return nil, err
	}
	return transport.RoundTrip(request)
}

// offersTLS asks a host once. oras-go must know the scheme beforehand: it takes an answer
// from another scheme for one from another server, and withholds the credentials.
func (h *hosts) offersTLS(host string) bool {
	offers, _ := h.speaksTLS.LoadOrStore(host, sync.OnceValue(func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
		defer cancel()
		var shookHands atomic.Bool
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { shookHands.Store(true) }})
		probe, err := http.NewRequestWithContext(ctx, http.MethodHead, "https://"+host+"/v2/", nil)
		if err != nil {
			return false
		}
		response, err := h.RoundTrip(probe)
		if err == nil {
			_ = response.Body.Close() // empty
		}
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		return shookHands.Load() || untrusted || IsTLSAlert(err)
	}))
	return offers.(func() bool)()
}

// IsTLSAlert reports whether the server ended the TLS handshake.
func IsTLSAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

func (h *hosts) newTransport(to route) (*http.Transport, error) {
	config, err := h.tlsConfig(to.host)
	if err != nil {
		return nil, CertificateFileError{err}
	}
	timeout := h.answerTimeout
	if to.upload {
		timeout = h.commitTimeout
	}
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		OnProxyConnectResponse: proxyRefusal,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    connectTimeout,
		ResponseHeaderTimeout:  timeout,
		IdleConnTimeout:        idleTimeout,
		MaxIdleConnsPerHost:    idleConnections,
		ForceAttemptHTTP2:      true,
	}, nil
}

// proxyRefusal names the proxy, where net/http gives only the text of its status.
func proxyRefusal(_ context.Context, proxy *url.URL, _ *http.Request, response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	return fmt.Errorf("the proxy %s, from HTTPS_PROXY, answered %d %s", proxy.Host, response.StatusCode, http.StatusText(response.StatusCode))
}

// tlsConfig reads a host's folders as Docker does: *.crt are CAs, and NAME.cert with NAME.key identifies the client.
func (h *hosts) tlsConfig(host string) (*tls.Config, error) {
	config, caFiles := &tls.Config{}, slices.Clone(h.caFiles)
	if runtime.GOOS == "windows" {
		host = strings.ReplaceAll(host, ":", "")
	}
	for _, root := range h.certDirs {
		dir := filepath.Join(root, host)
		entries, _ := os.ReadDir(dir) // most hosts have none, and the daemon's may be root's alone
		for _, entry := range entries {
			switch file := filepath.Join(dir, entry.Name()); filepath.Ext(file) {
			case ".crt":
				caFiles = append(caFiles, file)
			case ".cert":
				pair, err := tls.LoadX509KeyPair(file, strings.TrimSuffix(file, ".cert")+".key")
				if errors.Is(err, fs.ErrPermission) {
					continue
				}
				if err != nil {
					return nil, fmt.Errorf("can't use the client certificate %s: %w; it needs its .key beside it, and a CA's name must end in .crt", file, err)
				}
				config.Certificates = append(config.Certificates, pair)
			}
		}
	}
	for _, file := range caFiles {
		data, err := os.ReadFile(file)
		if err == nil {
			data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
		}
		if err != nil {
			return nil, fmt.Errorf("can't read a registry's CA: %w", err)
		}
		if config.RootCAs == nil {
			config.RootCAs, err = x509.SystemCertPool()
			if err != nil {
				config.RootCAs = x509.NewCertPool()
			}
		}
		if !config.RootCAs.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("%s holds no certificate in PEM form: give the registry's CA as a file with a BEGIN CERTIFICATE line", file)
		}
	}
	return config, nil
}

// dockerCertDirs are those of Docker Desktop, of rootless Docker, and of the daemon.
func dockerCertDirs() []string {
	var dirs []string
	if dir := os.Getenv("DOCKER_CONFIG"); dir != "" {
		dirs = append(dirs, filepath.Join(dir, "certs.d"))
	} else if home, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, filepath.Join(home, ".docker", "certs.d"))
	}
	if config, err := os.UserConfigDir(); err == nil {
		dirs = append(dirs, filepath.Join(config, "docker", "certs.d"))
	}
	if runtime.GOOS != "windows" {
		return append(dirs, "/etc/docker/certs.d")
	}
	if data := os.Getenv("ProgramData"); data != "" {
		dirs = append(dirs, filepath.Join(data, "docker", "certs.d"))
	}
	return dirs
}
