// Package mockregistry is an OCI registry in memory, for tests, that can show the quirks of hosted registries.
package mockregistry

import (
	"encoding/json"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	ociregistry "github.com/google/go-containerregistry/pkg/registry"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

// Quirks says how a registry departs from the standard. The zero value has none, and has the referrers API.
type Quirks struct {
	// StaleTags and StaleReferrers repeat the first answer to each list until [Registry.Expire], as Quay does for a while.
	StaleTags, StaleReferrers bool
	// ReferrersStatus, if set, is the only answer of the referrers API. Some versions of Artifactory give 406.
	ReferrersStatus int
	// ImmutableTags refuses any write to a tag that exists, as Harbor does.
	ImmutableTags bool
	// MaxDepth, if set, is the most parts that a repository's name may have, as on GitLab and Docker Hub.
	MaxDepth int
	// Repositories, unless nil, are the only ones that exist, as on ECR.
	Repositories []string
	// ReadOnly is the last part of the names that can't be written to, as GHCR grants access to each.
	ReadOnly string
	// CommitDelay is how long the last request of a blob's upload takes.
	CommitDelay time.Duration
	// PullLimit, if set, is how many manifests may be downloaded until [Registry.Expire], as on Docker Hub.
	PullLimit int
}

// Request is one that a registry has received.
type Request struct {
	// Kind is manifests, blobs, tags or referrers.
	Method, Repository, Kind, Reference string
}

// Registry is a running registry, on loopback.
type Registry struct {
	// Host is host:port.
	Host string

	quirks Quirks
	store  http.Handler
	server *httptest.Server
	// tagWrites makes one step of checking and writing an immutable tag.
	tagWrites sync.Mutex

	mu       sync.Mutex
	cache    map[string]*httptest.ResponseRecorder
	pulls    int
	requests []Request
	before   func(Request)
}

// Start starts a registry, which the caller must close.
func Start(quirks Quirks) *Registry {
	r := &Registry{
		quirks: quirks,
		store:  ociregistry.New(ociregistry.Logger(log.New(io.Discard, "", 0)), ociregistry.WithReferrersSupport(true)),
		cache:  map[string]*httptest.ResponseRecorder{},
	}
	r.server = httptest.NewServer(http.HandlerFunc(r.serve))
	r.Host = r.server.Listener.Addr().String()
	return r
}

// Close stops the registry.
func (r *Registry) Close() { r.server.Close() }

// Expire lets time pass: cached lists are dropped, and the pull limit starts again.
func (r *Registry) Expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.cache)
	r.pulls = 0
}

// Before has a function called ahead of each request, which it may hold back.
func (r *Registry) Before(hook func(Request)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.before = hook
}

// TakeRequests returns the requests since its last call.
func (r *Registry) TakeRequests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests := r.requests
	r.requests = nil
	return requests
}

var route = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs|tags|referrers)/(.*)$`)

func (r *Registry) serve(w http.ResponseWriter, req *http.Request) {
	parts := route.FindStringSubmatch(req.URL.Path)
	if parts == nil {
		r.store.ServeHTTP(w, req)
		return
	}
	request, q := Request{req.Method, parts[1], parts[2], parts[3]}, r.quirks
	r.mu.Lock()
	r.requests = append(r.requests, request)
	before := r.before
	r.mu.Unlock()
	if before != nil {
		before(request)
	}
	is := func(method, kind string) bool { return request.Method == method && request.Kind == kind }
	writing := req.Method != http.MethodGet && req.Method != http.MethodHead
	switch {
	case q.MaxDepth > 0 && strings.Count(request.Repository, "/") >= q.MaxDepth:
		refuse(w, http.StatusForbidden, "DENIED", "requested access to the resource is denied")
	case q.Repositories != nil && !slices.Contains(q.Repositories, request.Repository):
		refuse(w, http.StatusNotFound, "NAME_UNKNOWN", "The repository with name '"+request.Repository+"' does not exist")
	case writing && path.Base(request.Repository) == q.ReadOnly:
		refuse(w, http.StatusForbidden, "DENIED", "permission_denied: write_package")
	case request.Kind == "referrers" && q.ReferrersStatus != 0:
		refuse(w, q.ReferrersStatus, "UNSUPPORTED", "no referrers here")
	case request.Kind == "referrers" && q.StaleReferrers, request.Kind == "tags" && q.StaleTags:
		r.serveCached(w, req)
	case is(http.MethodPut, "manifests") && q.ImmutableTags && !strings.Contains(request.Reference, ":"):
		r.putImmutable(w, req, request)
	case is(http.MethodGet, "manifests") && !r.countPull():
		w.Header().Set("Retry-After", "21600")
		refuse(w, http.StatusTooManyRequests, "TOOMANYREQUESTS", "You have reached your pull rate limit")
	case is(http.MethodPut, "blobs"):
		time.Sleep(q.CommitDelay)
		r.store.ServeHTTP(w, req)
	default:
		r.store.ServeHTTP(w, req)
	}
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct { // the client may have hung up
		Errors errcode.Errors `json:"errors"`
	}{errcode.Errors{{Code: code, Message: message}}})
}

func (r *Registry) countPull() (allowed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pulls++
	return r.quirks.PullLimit == 0 || r.pulls <= r.quirks.PullLimit
}

// serveCached also caches that a repository is unknown.
func (r *Registry) serveCached(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	answer := r.cache[req.URL.Path]
	if answer == nil {
		answer = httptest.NewRecorder()
		r.store.ServeHTTP(answer, req)
		r.cache[req.URL.Path] = answer
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes()) // the client may have hung up
}

func (r *Registry) putImmutable(w http.ResponseWriter, req *http.Request, request Request) {
	r.tagWrites.Lock()
	defer r.tagWrites.Unlock()
	if _, exists := r.Manifest(request.Repository, request.Reference); exists {
		refuse(w, http.StatusPreconditionFailed, "PRECONDITION", "'"+request.Repository+":"+request.Reference+"' configured as immutable")
		return
	}
	r.store.ServeHTTP(w, req)
}
