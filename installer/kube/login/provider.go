package login

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// provider is client-go's exec plugin or auth provider. Those give up their token only by adding it to a request.
type provider struct {
	config    *rest.Config
	transport *transport.Config
}

// newProvider returns nil if the config needs no login.
func newProvider(config *rest.Config) (*provider, error) {
	// As in kubectl, a token or a password that is given outranks a provider.
	given := config.BearerToken != "" || config.BearerTokenFile != "" || config.Username != ""
	hasProvider := config.ExecProvider != nil || config.AuthProvider != nil
	if given || !hasProvider {
		return nil, nil
	}
	transportConfig, err := config.TransportConfig()
	if err != nil || transportConfig.WrapTransport == nil {
		return nil, err
	}
	return &provider{config: config, transport: transportConfig}, nil
}

// tokenCatcher stands in for the server, and keeps the token that it is sent.
type tokenCatcher struct {
	status int
	token  string
}

func (c *tokenCatcher) RoundTrip(request *http.Request) (*http.Response, error) {
	c.token = strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
	return &http.Response{StatusCode: c.status, Body: http.NoBody}, nil
}

// token has the provider sign a request, which is answered with the status.
func (p *provider) token(status int) (string, error) {
	catcher := &tokenCatcher{status: status}
	response, err := p.transport.WrapTransport(catcher).RoundTrip(&http.Request{URL: &url.URL{}, Header: http.Header{}})
	if err != nil {
		return "", err
	}
	return catcher.token, response.Body.Close()
}

// fixedConfig returns the config with the provider's credential in place of the provider. That logs in if it has none, or an expired one.
func (p *provider) fixedConfig() (*rest.Config, error) {
	token, err := p.token(http.StatusOK)
	if err != nil {
		return nil, err
	}
	config := *p.config
	config.ExecProvider, config.AuthProvider, config.BearerToken = nil, nil, token
	if !p.transport.HasCertCallback() {
		return &config, nil
	}
	certificate, err := p.transport.TLS.GetCertHolder.GetCert()
	if err == nil && certificate != nil {
		config.CertData, config.KeyData, err = encodeKeyPair(certificate)
	}
	return &config, err
}

// renewedConfig is fixedConfig after a 401, which makes an exec plugin run again though its credential hasn't expired.
func (p *provider) renewedConfig() (*rest.Config, error) {
	if _, err := p.token(http.StatusUnauthorized); err != nil {
		return nil, err
	}
	return p.fixedConfig()
}

func encodeKeyPair(certificate *tls.Certificate) (chain, key []byte, err error) {
	for _, der := range certificate.Certificate {
		chain = append(chain, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	der, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	return chain, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}
