package registry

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

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// hosts is a transport that reaches each host with its own certificates.
type hosts struct {
	caFiles  []string
	certDirs []string
	proxy    proxyFunc

	transports sync.Map // host -> func() (*http.Transport, error)
	speaksTLS  sync.Map // host -> func() bool
}

func (h *hosts) RoundTrip(request *http.Request) (*http.Response, error) {
	host := request.URL.Host
	build, _ := h.transports.LoadOrStore(host, sync.OnceValues(func() (*http.Transport, error) { return h.newTransport(host) }))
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
		return shookHands.Load() || untrusted || isTLSAlert(err)
	}))
	return offers.(func() bool)()
}

func isTLSAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

func (h *hosts) newTransport(host string) (*http.Transport, error) {
	config, err := h.tlsConfig(host)
	if err != nil {
		return nil, wordedError{err}
	}
	return &http.Transport{
		Proxy:                  h.proxy,
		OnProxyConnectResponse: proxyRefusal,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    connectTimeout,
		ResponseHeaderTimeout:  silenceTimeout,
		IdleConnTimeout:        idleTimeout,
		MaxIdleConnsPerHost:    copyConcurrency,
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
