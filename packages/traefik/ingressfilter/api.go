package ingressfilter

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"
)

const caFile = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"

// apiServer is the way to the Kubernetes API. It holds no credentials: each request brings Traefik's.
type apiServer struct {
	address   *url.URL
	transport *http.Transport
}

func inClusterAPIServer() (*apiServer, error) {
	ca, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's CA: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("%s holds no certificate", caFile)
	}
	// This is HTTP/1.1, where each watch has a connection of its own, and TCP keep-alives find a dead one.
	dialer := &net.Dialer{Timeout: 30 * time.Second, KeepAlive: 10 * time.Second}
	// Yaegi can't pass the method itself.
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		return dialer.DialContext(ctx, network, address)
	}
	return &apiServer{
		address: &url.URL{Scheme: "https", Host: net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))},
		transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         dial,
			TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
			TLSHandshakeTimeout: 10 * time.Second,
			IdleConnTimeout:     90 * time.Second,
		},
	}, nil
}

// getJSON reads a path with the credentials and the lifetime of one of Traefik's requests.
func (a *apiServer) getJSON(onBehalfOf *http.Request, path string, query url.Values) (*http.Response, error) {
	request, err := http.NewRequestWithContext(onBehalfOf.Context(), http.MethodGet, a.address.String()+path+"?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Authorization", onBehalfOf.Header.Get("Authorization"))
	request.Header.Set("User-Agent", onBehalfOf.UserAgent())
	return a.transport.RoundTrip(request)
}
