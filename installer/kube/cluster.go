// Package kube is the installer's Kubernetes client: discovery, reads, writes,
// waits and their diagnosis. It is not for import.
package kube

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/Masterminds/semver/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"kpkg.dev/kpkg/installer/kube/login"
	"kpkg.dev/kpkg/installer/kube/retry"
	"kpkg.dev/kpkg/installer/object"
	"kpkg.dev/kpkg/internal/kubejson"
	"kpkg.dev/kpkg/internal/parallel"
)

// Cluster is a connection to one API server. It is safe for concurrent use.
type Cluster struct {
	config    *rest.Config
	client    *rest.RESTClient
	session   *login.Session
	transport *retry.Transport

	discovering parallel.Shared[discoveryQuery, *discoveryDocument]

	mu         sync.Mutex
	discovered map[string]*discoveryDocument // by path
	gitVersion string
	reviews    map[string]rulesReview
}

// Connect prepares a connection. It sends nothing.
func Connect(config *rest.Config) (*Cluster, error) {
	config = dynamic.ConfigFor(config)
	config.GroupVersion, config.APIPath = nil, ""
	config.QPS, config.DisableCompression = -1, true
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	session, err := login.NewSession(config)
	if err != nil {
		return nil, err
	}
	versionURL, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	versionURL.Path = path.Join("/", versionURL.Path, "version")
	transport := retry.NewTransport(session, config.Host, versionURL)
	client, err := rest.UnversionedRESTClientForConfigAndClient(config, &http.Client{
		Transport: transport,
		// A Service's redirect, seen through the proxy, must not lead the user's credentials elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	if err != nil {
		return nil, err
	}
	return &Cluster{
		config: config, client: client, session: session, transport: transport,
		discovered: map[string]*discoveryDocument{}, reviews: map[string]rulesReview{},
	}, nil
}

// Config returns the connection's settings, for a client of another kind.
func (c *Cluster) Config() *rest.Config { return rest.CopyConfig(c.config) }

// Server returns the API server's URL.
func (c *Cluster) Server() string { return c.config.Host }

// Endpoint returns a digest of the server's URL and CA.
func (c *Cluster) Endpoint() string {
	authority := c.config.CAData
	if len(authority) == 0 {
		authority, _ = os.ReadFile(c.config.CAFile) // none is a valid state: the system's roots
	}
	sum := sha256.Sum256(append([]byte(c.config.Host+"\n"), authority...))
	return hex.EncodeToString(sum[:16])
}

// UID returns the UID of the kube-system namespace, or "" if it can't be read.
func (c *Cluster) UID(ctx context.Context) string {
	namespace, err := c.Get(ctx, object.Namespaces, "", "kube-system")
	if err != nil || namespace == nil {
		return ""
	}
	return string(namespace.GetUID())
}

// Version returns the server's version without its vendor suffix, which semver would take for a prerelease.
func (c *Cluster) Version(ctx context.Context) (*semver.Version, error) {
	text, err := c.fullVersion(ctx)
	if err != nil {
		return nil, err
	}
	var major, minor, patch uint64
	if _, err := fmt.Sscanf(text, "v%d.%d.%d", &major, &minor, &patch); err != nil {
		return nil, fmt.Errorf("the server's version %q is not of the form v1.2.3", text)
	}
	return semver.New(major, minor, patch, "", ""), nil
}

// IsGKE recognises Google Kubernetes Engine by its version, such as v1.34.1-gke.1829001, or by its own API group.
func (c *Cluster) IsGKE(ctx context.Context) (bool, error) {
	version, err := c.fullVersion(ctx)
	if err != nil || strings.Contains(version, "-gke.") {
		return err == nil, err
	}
	document, err := c.discover(ctx, "/apis", false)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(document.Groups, func(group metav1.APIGroup) bool { return group.Name == "networking.gke.io" }), nil
}

func (c *Cluster) fullVersion(ctx context.Context) (string, error) {
	c.mu.Lock()
	known := c.gitVersion
	c.mu.Unlock()
	if known != "" {
		return known, nil
	}
	info, err := fetch[struct {
		GitVersion string `json:"gitVersion"`
	}](ctx, c.client.Get().AbsPath("/version"))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gitVersion = info.GitVersion
	return info.GitVersion, err
}

// send makes a request and returns the body of its reply.
func send(ctx context.Context, request *rest.Request) ([]byte, error) {
	// client-go would repeat a GET that ends in a reset ten times, each with a retry budget of its own.
	result := request.MaxRetries(0).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, plain(err)
	}
	return result.Raw()
}

// awaitServer waits out an outage. It goes before a request that can't be repeated,
// because a broken connection doesn't tell whether that request has arrived.
func (c *Cluster) awaitServer(ctx context.Context) error {
	_, err := send(ctx, c.client.Get().AbsPath("/version"))
	if _, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return nil
	}
	return err
}

// fetch sends a request and decodes its JSON reply, keeping integers exact.
func fetch[T any](ctx context.Context, request *rest.Request) (T, error) {
	var value T
	body, err := send(ctx, request)
	if err == nil {
		err = utiljson.Unmarshal(body, &value)
	}
	return value, err
}

// fetchObject is fetch for an object of any kind.
func fetchObject(ctx context.Context, request *rest.Request) (*object.Object, error) {
	body, err := send(ctx, request)
	if err != nil {
		return nil, err
	}
	fields, err := kubejson.Object(body)
	if err != nil {
		return nil, err
	}
	return &object.Object{Object: fields}, nil
}

// post sends a review and decodes the answer.
func post[T any](ctx context.Context, c *Cluster, path string, review T) (T, error) {
	body, err := json.Marshal(review)
	if err != nil {
		return review, err
	}
	return fetch[T](ctx, c.client.Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body(body))
}
