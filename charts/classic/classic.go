// Package classic reads Helm's classic repositories: an index.yaml and archives, served over HTTP.
package classic

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"oras.land/oras-go/v2/registry/remote/retry"

	"kpkg.dev/kpkg/internal/message"
)

const (
	answerTimeout   = 20 * time.Second
	downloadTimeout = 5 * time.Minute
)

// ErrNotFound says that the server has no such file.
var ErrNotFound = errors.New("404 Not Found")

// Access is what it takes to read a repository. The zero value is for a public one.
type Access struct {
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	// PassCredentials sends the password to other hosts too, if the index has its archives there.
	PassCredentials bool `json:"passCredentials,omitempty"`
	// CAFile, CertFile and KeyFile are absolute paths.
	CAFile   string `json:"caFile,omitempty"`
	CertFile string `json:"certFile,omitempty"`
	KeyFile  string `json:"keyFile,omitempty"`
	// SkipTLSVerify comes only from Helm's configuration.
	SkipTLSVerify bool `json:"-"`
}

// CleanAddress checks the URL of a repository, a chart or an archive, and returns it as it is compared.
func CleanAddress(address string) (string, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Host == "":
		return "", errors.New("that is not a URL: write https://HOST/PATH")
	case u.User != nil || u.RawQuery != "":
		return "", errors.New("a URL can't hold a password or a query, as records show it: give a login to `kpkg repo add`, with --username and --password-stdin")
	}
	u.Host, u.Fragment = strings.ToLower(u.Host), ""
	return strings.TrimSuffix(strings.TrimRight(u.String(), "/"), "/"+indexFile), nil
}

// Client reads one repository.
type Client struct {
	address *url.URL
	access  Access
	http    *http.Client
}

// NewClient trusts the CAs in caFiles too. It sends nothing.
func NewClient(address string, access Access, caFiles []string) (*Client, error) {
	base, err := url.Parse(address + "/")
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = answerTimeout
	transport.TLSClientConfig, err = tlsConfig(access, caFiles)
	c := &Client{address: base, access: access}
	// Of its own, net/http would pass a password on to a subdomain, another port, or from https to http.
	c.http = &http.Client{Transport: &retry.Transport{Base: transport, Policy: retryPolicy}, Timeout: downloadTimeout, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) >= 10 {
			return errors.New("it redirects without end")
		}
		c.authorize(next, via[0].URL)
		return nil
	}}
	return c, err
}

// retryPolicy doesn't retry a timeout, which would multiply the wait for a server that isn't there.
func retryPolicy() retry.Policy {
	retryable := func(response *http.Response, err error) (bool, error) {
		if err != nil {
			return errors.Is(err, io.EOF), nil
		}
		return retry.DefaultPredicate(response, nil)
	}
	return &retry.GenericPolicy{Retryable: retryable, Backoff: retry.DefaultBackoff, MinWait: 100 * time.Millisecond, MaxWait: 3 * time.Second, MaxRetry: 3}
}

func tlsConfig(access Access, caFiles []string) (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: access.SkipTLSVerify}
	if access.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(access.CertFile, access.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("can't use the client certificate %s: %w", access.CertFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	for _, file := range append([]string{access.CAFile}, caFiles...) {
		if file == "" {
			continue
		}
		data, err := os.ReadFile(file)
		if err == nil {
			data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
		}
		if err == nil && config.RootCAs == nil {
			config.RootCAs, err = x509.SystemCertPool()
		}
		if err != nil {
			return nil, fmt.Errorf("can't read a repository's CA: %w", err)
		}
		if !config.RootCAs.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("%s holds no certificate in PEM form: give the CA as a file with a BEGIN CERTIFICATE line", file)
		}
	}
	return config, nil
}

// authorize takes the URL that was first asked for, before any redirect.
func (c *Client) authorize(request *http.Request, asked *url.URL) {
	request.Header.Del("Authorization")
	goesTo := func(server *url.URL) bool {
		return request.URL.Scheme == server.Scheme && strings.EqualFold(request.URL.Host, server.Host)
	}
	mayPass := goesTo(c.address) || c.access.PassCredentials && goesTo(asked)
	if mayPass && c.access.Username+c.access.Password != "" {
		request.SetBasicAuth(c.access.Username, c.access.Password)
	}
}

// Download returns the file at a URL, which may be relative to the repository.
func (c *Client) Download(ctx context.Context, location string, limit int) ([]byte, error) {
	data, _, err := c.get(ctx, location, limit, http.Header{})
	return data, err
}

// get returns no data if the server says that the file is not modified.
func (c *Client) get(ctx context.Context, location string, limit int, header http.Header) ([]byte, http.Header, error) {
	target, err := c.address.Parse(location)
	if err != nil {
		return nil, nil, fmt.Errorf("the index names %.100q, which is no URL", location)
	}
	// A signed URL has its secret in the query.
	shown := (&url.URL{Scheme: target.Scheme, Host: target.Host, Path: target.Path}).String()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, nil, err
	}
	request.Header = header
	request.Header.Set("User-Agent", "kpkg")
	c.authorize(request, request.URL)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, nil, explain(ctx, shown, err)
	}
	defer func() { _ = response.Body.Close() }() // only read
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusNotModified:
		return nil, response.Header, nil
	case http.StatusNotFound:
		return nil, nil, fmt.Errorf("%s: %w; check the address", shown, ErrNotFound)
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, nil, fmt.Errorf("%s refused access (%d): give a login to `kpkg repo add`, with --username and --password-stdin", shown, response.StatusCode)
	default:
		return nil, nil, fmt.Errorf("%s answered %d %s: try again later", shown, response.StatusCode, http.StatusText(response.StatusCode))
	}
	tooLarge := fmt.Errorf("%s is larger than the limit of %s", shown, message.Size(limit))
	if response.ContentLength > int64(limit) {
		return nil, nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, int64(limit)+1))
	if err != nil {
		return nil, nil, explain(ctx, shown, err)
	}
	if len(data) > limit {
		return nil, nil, tooLarge
	}
	return data, response.Header, nil
}

func explain(ctx context.Context, location string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("can't get %s: %v; name its CA with `kpkg repo add --ca-file FILE`", location, untrusted)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("can't get %s: %v; check the address and your network, then try again", location, err)
}
