package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"kpkg.dev/kpkg/internal/faultproxy"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/registry/cosign"
	repoindex "kpkg.dev/kpkg/repo-index"
)

// shop is a site with a repository in the real registry, behind a proxy that
// notes requests and can change their fate. Its keys are team and other.
type shop struct {
	*site
	// address is the repository's, oci://host/path.
	address string
	server  *httptest.Server
	// client and catalog go around the CLI, to stage what it would refuse to publish.
	client  *registry.Client
	catalog *repoindex.Catalog
	keys    map[string]cosign.PrivateKey
	// program is that of every package here.
	program       []byte
	programDigest string

	mu        sync.Mutex
	requests  []string
	intercept faultproxy.Interceptor
}

// sealedKeys makes the keys once, as sealing one is slow on purpose.
var sealedKeys = sync.OnceValues(func() (map[string]sealedKey, error) {
	keys := map[string]sealedKey{}
	for _, name := range []string{"team", "other"} {
		key, err := cosign.GenerateKey()
		if err != nil {
			return nil, err
		}
		sealed, err := key.PEM(nil)
		if err != nil {
			return nil, err
		}
		keys[name] = sealedKey{key, sealed}
	}
	return keys, nil
})

type sealedKey struct {
	cosign.PrivateKey
	file []byte
}

func (l *lab) newShop(t *testing.T) *shop {
	own := *l
	own.packages = t.TempDir()
	s := &shop{site: own.newSite(t), keys: map[string]cosign.PrivateKey{}}
	upstream := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: l.cluster.Registry})
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Method+" "+strings.TrimPrefix(r.URL.Path, "/v2/"+s.namespace+"/"))
		intercept := s.intercept
		s.mu.Unlock()
		if intercept == nil {
			upstream.ServeHTTP(w, r)
		} else {
			intercept(w, r, upstream)
		}
	}))
	t.Cleanup(s.server.Close)
	s.address = registry.Scheme + s.server.Listener.Addr().String() + "/" + s.namespace
	dir := t.TempDir()
	s.client = registry.NewClient(registry.Options{CacheDir: dir})
	s.catalog = repoindex.NewCatalog(s.client, repoindex.Options{ConfigDir: dir, CacheDir: dir})
	keys, err := sealedKeys()
	noError(t, err)
	for name, key := range keys {
		s.keys[name] = key.PrivateKey
		noError(t, os.WriteFile(filepath.Join(s.packages, name+".key"), key.file, 0o600))
		noError(t, os.WriteFile(filepath.Join(s.packages, name+".pub"), key.Public().PEM(), 0o644))
	}
	tiny, err := s.client.OpenFile(t.Context(), filepath.Join(l.root, "testdata", "formats", "v1", "tiny.kpkg"))
	noError(t, err)
	s.program, err = tiny.Program(t.Context())
	noError(t, err)
	s.programDigest = tiny.ProgramDigest()
	s.newMachine()
	return s
}

// newMachine moves to an empty KPKG_HOME.
func (s *shop) newMachine() { s.home, s.cold = s.t.TempDir(), true }

// pack writes NAME-VERSION.kpkg, with the program of tiny.kpkg under a manifest.
func (s *shop) pack(manifest string) *registry.Artifact {
	parsed, err := pkgformat.ParseManifest("kpkg.yaml", []byte("{"+manifest+"}"))
	noError(s.t, err)
	artifact, err := registry.NewArtifact(pkgformat.Metadata{Manifest: parsed, Entries: []string{"install", "upgrade"}},
		[]pkgformat.Program{{Platform: pkgformat.PlatformWASM, Data: s.program}})
	noError(s.t, err)
	noError(s.t, artifact.WriteFile(filepath.Join(s.packages, parsed.Name+"-"+parsed.Version+".kpkg")))
	return artifact
}

// stock publishes a package, signed by team, at the address with a suffix.
func (s *shop) stock(suffix, manifest string) *registry.Artifact {
	artifact := s.pack(manifest)
	_, err := s.catalog.Publish(s.t.Context(), artifact, s.address+suffix, repoindex.PublishOptions{Key: new(s.keys["team"])})
	noError(s.t, err)
	return artifact
}

// begin starts a command, in which $REPO is the repository's address.
func (s *shop) begin(command string) *process {
	p := s.prepare(strings.ReplaceAll(command, "$REPO", s.address))
	// launch sets the environment, so the keys' empty password comes by way of env.
	p.cmd.Path, p.cmd.Args = "/usr/bin/env", append([]string{"env", "COSIGN_PASSWORD="}, p.cmd.Args...)
	return s.launch(p, nil)
}

// says runs a command, which must exit with a code and print the texts.
func (s *shop) says(code int, command string, texts ...string) string {
	s.t.Helper()
	output := s.begin(command).exits(code)
	mustSay(s.t, output, texts...)
	return output
}

// asks wants exactly these requests from a command that succeeds.
func (s *shop) asks(command string, want ...string) {
	s.t.Helper()
	s.mu.Lock()
	s.requests = nil
	s.mu.Unlock()
	s.says(0, command)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.requests, want) {
		s.t.Fatalf("kpkg %s asked for %q, want %q", command, s.requests, want)
	}
}

func (s *shop) setIntercept(intercept faultproxy.Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// alter changes the registry's replies for the paths that contain a text.
func (s *shop) alter(path string, change func([]byte) []byte) {
	s.setIntercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !strings.Contains(r.URL.Path, path) {
			server.ServeHTTP(w, r)
			return
		}
		reply := httptest.NewRecorder()
		server.ServeHTTP(reply, r)
		w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
		w.WriteHeader(reply.Code)
		// HEAD, and a request that kpkg has given up on, have no body to change.
		if reply.Body.Len() > 0 {
			_, _ = w.Write(change(reply.Body.Bytes())) // kpkg may have hung up
		}
	})
}

// send makes a request of the registry, for a path below the repository.
func (s *shop) send(method, path string, body []byte) []byte {
	s.t.Helper()
	const manifestType = "application/vnd.oci.image.manifest.v1+json"
	request, err := http.NewRequestWithContext(s.t.Context(), method, fmt.Sprintf("http://%s/v2/%s/%s", s.cluster.Registry, s.namespace, path), bytes.NewReader(body))
	noError(s.t, err)
	request.Header = http.Header{"Accept": {manifestType}, "Content-Type": {manifestType}}
	response, err := http.DefaultClient.Do(request)
	noError(s.t, err)
	defer func() { _ = response.Body.Close() }() // only read
	reply, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		s.t.Fatalf("%s %s: %s, %v: %s", method, path, response.Status, err, reply)
	}
	return reply
}

// retag points a tag of one of the repository's names at a digest or at another tag.
func (s *shop) retag(name, tag, target string) {
	s.t.Helper()
	s.send(http.MethodPut, name+"/manifests/"+tag, s.send(http.MethodGet, name+"/manifests/"+target, nil))
}

// plant puts an artifact under any name and tag of the repository.
func (s *shop) plant(name, tag string, artifact *registry.Artifact) {
	s.t.Helper()
	_, err := s.client.Push(s.t.Context(), artifact, s.address+"/staging")
	noError(s.t, err)
	staged := "staging/" + artifact.Name
	for file := range artifact.Blobs() {
		if sum := "sha256:" + filepath.Base(file); sum != artifact.Digest {
			s.send(http.MethodPost, fmt.Sprintf("%s/blobs/uploads/?mount=%s&from=%s/%s", name, sum, s.namespace, staged), nil)
		}
	}
	s.send(http.MethodPut, name+"/manifests/"+tag, s.send(http.MethodGet, staged+"/manifests/"+artifact.Digest, nil))
}

func (s *shop) editions() []registry.Edition {
	editions, err := s.client.Editions(s.t.Context(), s.address, false)
	noError(s.t, err)
	return editions
}
