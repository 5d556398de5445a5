package registry

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry/blobcache"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testArtifact(version, program string) *Artifact {
	manifest := expect.Must(pkgformat.ParseManifest("f", []byte("name: app\nversion: "+version)))
	return expect.Must(NewArtifact(pkgformat.Metadata{Manifest: manifest}, []pkgformat.Program{{Platform: pkgformat.PlatformWASM, Data: []byte(program)}}))
}

func testClient(t *testing.T) *Client {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	return NewClient(Options{CacheDir: t.TempDir()})
}

// serve starts a registry that gives one artifact for any name and tag, and
// returns its oci://host. Fault sees each request first, and reports whether it answered.
func serve(t *testing.T, a *Artifact, fault func(http.ResponseWriter, *http.Request) bool) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault != nil && fault(w, r) {
			return
		}
		data := a.layout.Blobs[digest.Digest(path.Base(r.URL.Path))]
		switch {
		case strings.HasSuffix(r.URL.Path, "/tags/list"):
			data = fmt.Appendf(nil, `{"tags":[%q]}`, a.Tag())
		case strings.Contains(r.URL.Path, "/manifests/"):
			data = a.root()
			w.Header().Set("Content-Type", a.layout.Root.MediaType)
			w.Header().Set("Docker-Content-Digest", a.Digest)
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(data)))
		_, _ = w.Write(data)
	}))
	t.Cleanup(server.Close)
	return Scheme + server.Listener.Addr().String()
}

func TestCacheIsVerified(t *testing.T) {
	dir := t.TempDir()
	ctx, client, a := t.Context(), NewClient(Options{CacheDir: dir}), testArtifact("1.0.0", "code")
	pkg := expect.Must(client.Pull(ctx, serve(t, a, nil)+"/app", a.Tag()))
	if _, err := client.Cached(ctx, a.Digest); !errors.Is(err, ErrNotCached) {
		t.Errorf("before the program is fetched: %v", err)
	}
	expect.Must(pkg.Program(ctx))
	if got := expect.Must(expect.Must(client.Cached(ctx, a.Digest)).Program(ctx)); string(got) != "code" {
		t.Errorf("the cache gave %q", got)
	}
	file := func(pkg *Package) string {
		return filepath.Join(dir, "evictable", digest.Digest(pkg.ProgramDigest()).Encoded())
	}
	other := expect.Must(client.Add(ctx, testArtifact("1.0.0", "edoc"), Origin{}))
	check(t, os.Rename(file(other), file(pkg)))
	if _, err := client.Cached(ctx, a.Digest); !errors.Is(err, ErrNotCached) {
		t.Errorf("with another program in its place: %v", err)
	}
	if got := expect.Must(pkg.Program(ctx)); string(got) != "code" {
		t.Errorf("the corrupt blob was not fetched again: %q", got)
	}
}

func TestPinKeepsWhatNoServerHas(t *testing.T) {
	ctx, a := t.Context(), testArtifact("1.0.0", "code")
	for origin, want := range map[Origin]bool{
		{Reference: "/home/me/app"}: true, {Repository: "base"}: true,
		{Reference: "oci://example.com/app"}: false, {Reference: "https://example.com/app"}: false,
	} {
		dir := t.TempDir()
		pkg := expect.Must(NewClient(Options{CacheDir: dir}).Add(ctx, a, origin))
		// Another command may clean while the user reads the plan.
		expect.Must(blobcache.New(dir).Clean())
		check(t, pkg.Pin(ctx))
		expect.Must(blobcache.New(dir).Clean())
		if _, err := NewClient(Options{CacheDir: dir}).Cached(ctx, a.Digest); (err == nil) != want {
			t.Errorf("a package from %s: got %v, want it kept = %v", origin, err, want)
		}
	}
}

func TestOpenPackageOutlivesCleaning(t *testing.T) {
	ctx, dir, a := t.Context(), t.TempDir(), testArtifact("1.0.0", "code")
	expect.Must(NewClient(Options{CacheDir: dir}).Add(ctx, a, Origin{}))
	gone := httptest.NewServer(nil)
	gone.Close()
	client := NewClient(Options{CacheDir: dir})
	pkg := expect.Must(client.PullDigest(ctx, Scheme+gone.Listener.Addr().String()+"/app", a.Digest))
	expect.Must(blobcache.New(dir).Purge())
	if got, err := pkg.Program(ctx); string(got) != "code" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := client.Cached(ctx, a.Digest); err != nil {
		t.Error(err)
	}
}

func TestValidateDigest(t *testing.T) {
	half := strings.Repeat("0f", 15)
	for text, want := range map[string]bool{
		"sha256:" + half + "9a9a" + half: true, "sha256:" + half + "9A9a" + half: false, "sha256:" + half + "/../" + half: false,
		"sha256:" + half + half: false, "sha256:" + half + "9a9a9" + half: false, "sha512:" + half + "9a9a" + half: false, half + "9a9a" + half: false,
	} {
		if err := ValidateDigest(text); (err == nil) != want {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestClientsShareACache(t *testing.T) {
	dir, a := t.TempDir(), testArtifact("1.0.0", "code")
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			client := NewClient(Options{CacheDir: dir})
			_, addErr := client.Add(t.Context(), a, Origin{})
			if _, err := client.Cached(t.Context(), a.Digest); addErr != nil || err != nil {
				t.Error(addErr, err)
			}
		})
	}
	group.Wait()
}

func TestPullRefuses(t *testing.T) {
	a := testArtifact("1.0.0", "code")
	status := func(part string, code int) string {
		return serve(t, a, func(w http.ResponseWriter, r *http.Request) bool {
			if strings.Contains(r.URL.Path, part) {
				w.WriteHeader(code)
			}
			return strings.Contains(r.URL.Path, part)
		})
	}
	tampered := serve(t, a, func(w http.ResponseWriter, r *http.Request) bool {
		if data, ok := a.layout.Blobs[digest.Digest(path.Base(r.URL.Path))]; ok {
			_, _ = w.Write(bytes.ToUpper(data))
			return true
		}
		return false
	})
	// The near end of an open connection refuses others, and no later server can be given its port.
	deadEnd, err := net.Dial("tcp", strings.TrimPrefix(tampered, Scheme))
	check(t, err)
	defer func() { _ = deadEnd.Close() }()
	for _, c := range []struct{ address, tag, want string }{
		{serve(t, a, nil) + "/other", a.Tag(), "holds the package app, not other"},
		{serve(t, a, nil) + "/app", "2.0.0_r1", "holds version 1.0.0-1 instead"},
		{status("/", 404) + "/app", a.Tag(), "no such package"},
		{status("/manifests/", 404) + "/app", "2.0.0_r1", "@2.0.0-1; choose from 1.0.0-1"},
		{status("/blobs/", 404) + "/app", a.Tag(), "is broken: the registry lacks its part"},
		{status("/", 403) + "/app", a.Tag(), "kpkg login"},
		{tampered + "/app", a.Tag(), "doesn't match its digest"},
		{Scheme + deadEnd.LocalAddr().String() + "/app", a.Tag(), "can't reach the registry"},
	} {
		_, err := testClient(t).Pull(t.Context(), c.address, c.tag)
		expect.Error(t, err, c.want)
	}
}

func TestPullOutlastsHiccups(t *testing.T) {
	a := testArtifact("1.0.0", "code")
	var requests atomic.Int32
	host := serve(t, a, func(w http.ResponseWriter, _ *http.Request) bool {
		switch requests.Add(1) {
		case 1:
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		case 3: // the metadata breaks off
			_, _ = w.Write([]byte("{"))
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
		return false
	})
	if pkg, err := testClient(t).Pull(t.Context(), host+"/app", a.Tag()); err != nil || pkg.Digest != a.Digest || requests.Load() != 4 {
		t.Errorf("got %v after %d requests", err, requests.Load())
	}
}

func TestDockerCredentials(t *testing.T) {
	a := testArtifact("1.0.0", "code")
	host := serve(t, a, func(w http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		if password != "pw" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		return password != "pw"
	})
	pull := func(config string) error {
		client := testClient(t)
		check(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(config), 0o600))
		_, err := client.Pull(t.Context(), host+"/app", a.Tag())
		return err
	}
	check(t, pull(fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, strings.TrimPrefix(host, Scheme), base64.StdEncoding.EncodeToString([]byte("me:pw")))))
	expect.Error(t, pull(`{}`), "kpkg login")
	expect.Error(t, pull(`{"credsStore":"kpkg-test-absent"}`), "Docker's credentials can't be read")
}

func TestVersionsArePaged(t *testing.T) {
	host := serve(t, nil, func(w http.ResponseWriter, r *http.Request) bool {
		page := `{"tags":["1.9.0_r1","sha256-abc.sig"]}`
		if r.URL.Query().Get("last") == "" {
			w.Header().Set("Link", `</v2/app/tags/list?last=x>; rel="next"`)
			page = `{"tags":["1.10.0_a_r2"]}`
		}
		_, _ = w.Write([]byte(page))
		return true
	})
	got := expect.Must(testClient(t).Versions(t.Context(), host+"/app"))
	if len(got) != 2 || got[0].FullVersion() != "1.9.0-1" || got[1].FullVersion() != "1.10.0+a-2" {
		t.Errorf("got %+v", got)
	}
}

func TestPushKeepsAVersion(t *testing.T) {
	a := testArtifact("1.0.0", "code")
	host := serve(t, a, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			t.Errorf("%s %s", r.Method, r.URL)
		}
		if path.Base(r.URL.Path) == "1.0_r1" {
			http.NotFound(w, r)
			return true
		}
		return false
	})
	if published := expect.Must(testClient(t).Push(t.Context(), a, host+"/team/")); !published.Existed || published.Reference != host+"/team/app" {
		t.Errorf("got %+v", published)
	}
	for _, version := range []string{"1.0.0", "1.0"} {
		_, err := testClient(t).Push(t.Context(), testArtifact(version, "other"), host)
		expect.Error(t, err, "@1.0.0-1 is already published with other content")
	}
}

func TestFiles(t *testing.T) {
	ctx, client, a := t.Context(), testClient(t), testArtifact("1.0.0", "code")
	file := filepath.Join(t.TempDir(), "app.kpkg")
	check(t, a.WriteFile(file))
	good := expect.Must(os.ReadFile(file))
	if !bytes.Equal(good, expect.Must(expect.Must(ReadFile(file)).archive())) {
		t.Error("the file changed on its way through ReadFile")
	}
	if pkg := expect.Must(client.OpenFile(ctx, file)); pkg.Digest != a.Digest || pkg.Origin.Reference != file {
		t.Errorf("got %+v", pkg)
	}
	for content, want := range map[string]string{
		"":                  "not a kpkg package",
		"name: app":         "not a kpkg package",
		string(good[:1100]): "cut short",
		strings.Replace(string(good), `"app"`, `"ppa"`, 1): "doesn't match its digest",
	} {
		check(t, os.WriteFile(file, []byte(content), 0o600))
		_, err := client.OpenFile(ctx, file)
		expect.Error(t, err, want)
	}
	if got := expect.Must(expect.Must(client.Cached(ctx, a.Digest)).Program(ctx)); string(got) != "code" {
		t.Errorf("with the file gone, the cache gave %q", got)
	}
}

func FuzzReadArchive(f *testing.F) {
	f.Add(expect.Must(testArtifact("1.0.0", "code").archive()))
	f.Fuzz(func(t *testing.T, data []byte) {
		if a, err := readArchive(bytes.NewReader(data), int64(len(data))); err == nil && digest.FromBytes(a.root()).String() != a.Digest {
			t.Errorf("accepted %s with other content", a.Digest)
		}
	})
}

func TestIsLoopback(t *testing.T) {
	for host, want := range map[string]bool{"localhost:5000": true, "127.0.0.1": true, "[::1]:5000": true, "localhost.example.test": false, "192.0.2.1:5000": false} {
		if isLoopback(host) != want {
			t.Errorf("%s: want %v", host, want)
		}
	}
}
