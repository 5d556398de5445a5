package registry

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	ociregistry "github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/go-digest"

	"kpkg.dev/kpkg/internal/expect"
	"kpkg.dev/kpkg/registry/transport"
)

var quiet = log.New(io.Discard, "", 0)

// noise returns a program that doesn't compress.
func noise(size int) string {
	data := make([]byte, size)
	expect.Must(rand.NewChaCha8([32]byte{}).Read(data))
	return string(data)
}

// reset ends a connection with a TCP reset.
func reset(w http.ResponseWriter) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
	}
}

// cutWriter resets the connection after some of the body.
type cutWriter struct {
	http.ResponseWriter
	left int
}

func (w *cutWriter) Write(p []byte) (int, error) {
	if len(p) <= w.left {
		w.left -= len(p)
		return w.ResponseWriter.Write(p)
	}
	n, _ := w.ResponseWriter.Write(p[:w.left])
	_ = http.NewResponseController(w.ResponseWriter).Flush()
	reset(w.ResponseWriter)
	return n, net.ErrClosed
}

func TestDownloadOutlastsResets(t *testing.T) {
	program := noise(400_000)
	a := testArtifact("1.0.0", program)
	for _, c := range []struct {
		name   string
		ranges bool
		// cut gives the length at which the nth answer breaks off.
		cut  func(n int) int
		want string
	}{
		{"no answer is whole, but ranges are served", true, func(int) int { return 50_000 }, ""},
		{"no ranges", false, func(n int) int { return n * 150_000 }, ""},
		{"no ranges and no progress", false, func(int) int { return 50_000 }, "a download broke off"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var answers atomic.Int32
			host := serve(t, a, func(w http.ResponseWriter, r *http.Request) bool {
				data := a.layout.Blobs[digest.Digest(path.Base(r.URL.Path))]
				if len(data) < len(program) {
					return false
				}
				w = &cutWriter{w, c.cut(int(answers.Add(1)))}
				if c.ranges {
					http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
				} else {
					_, _ = w.Write(data)
				}
				return true
			})
			got, err := expect.Must(testClient(t).Pull(t.Context(), host+"/app", a.Tag())).Program(t.Context())
			if c.want != "" {
				expect.Error(t, err, c.want)
			} else if err != nil || string(got) != program || answers.Load() < 3 {
				t.Errorf("got %d bytes in %d answers: %v", len(got), answers.Load(), err)
			}
		})
	}
}

func TestUploadOutlastsFaults(t *testing.T) {
	program := noise(100_000)
	a, store := testArtifact("1.0.0+build.7", program), ociregistry.New(ociregistry.Logger(quiet))
	var uploads atomic.Int32
	host := serve(t, nil, func(w http.ResponseWriter, r *http.Request) bool {
		attempt := int32(0)
		if r.ContentLength >= int64(len(program)) {
			attempt = uploads.Add(1)
		}
		switch attempt {
		case 1:
			reset(w)
		case 2:
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			store.ServeHTTP(w, r)
		}
		return true
	})
	published := expect.Must(testClient(t).Push(t.Context(), a, host))
	got := expect.Must(expect.Must(testClient(t).Pull(t.Context(), published.Reference, "1.0.0_build.7_r1")).Program(t.Context()))
	if string(got) != program || uploads.Load() != 3 {
		t.Errorf("got %d bytes after %d uploads", len(got), uploads.Load())
	}
}

func TestThrottling(t *testing.T) {
	// A wait that is too long is not begun.
	for retryAfter, want := range map[string]int32{"0": transport.MaxThrottled + 1, "3600": 1} {
		var requests atomic.Int32
		host := serve(t, nil, func(w http.ResponseWriter, _ *http.Request) bool {
			requests.Add(1)
			w.Header().Set("Retry-After", retryAfter)
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		})
		_, err := testClient(t).Versions(t.Context(), host+"/app")
		expect.Error(t, err, "429 Too Many Requests: try again later")
		if requests.Load() != want {
			t.Errorf("Retry-After: %s led to %d requests, want %d", retryAfter, requests.Load(), want)
		}
	}
}

func TestEndlessTagPages(t *testing.T) {
	host := serve(t, nil, func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Link", fmt.Sprintf(`<%s?last=x>; rel="next"`, r.URL.Path))
		_, _ = fmt.Fprintf(w, `{"tags":[%s"x"]}`, strings.Repeat(`"x",`, 9999))
		return true
	})
	_, err := testClient(t).Versions(t.Context(), host+"/app")
	expect.Error(t, err, "more than the limit of 100000 tags")
}

func TestClientCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"tags":["1.0.0_r1"]}`)
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, quiet
	server.StartTLS()
	defer server.Close()
	host, pair := server.Listener.Addr().String(), server.TLS.Certificates[0]
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: expect.Must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))})
	list := func(files map[string][]byte) error {
		client := testClient(t)
		dir := filepath.Join(os.Getenv("DOCKER_CONFIG"), "certs.d", host)
		check(t, os.MkdirAll(dir, 0o700))
		for name, data := range files {
			check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		}
		_, err := client.Versions(t.Context(), Scheme+host+"/app")
		return err
	}
	check(t, list(map[string][]byte{"ca.crt": certificate, "client.cert": certificate, "client.key": key}))
	expect.Error(t, list(map[string][]byte{"ca.crt": certificate}), "if it wants a client certificate")
	expect.Error(t, list(map[string][]byte{"ca.crt": certificate, "client.cert": certificate}), "it needs its .key beside it")
}

// Each first write succeeds, but a gateway answers for it with a timeout.
func TestUploadOutlastsLostReplies(t *testing.T) {
	a, store := testArtifact("1.0.0", "code"), ociregistry.New(ociregistry.Logger(quiet))
	var written sync.Map
	host := serve(t, nil, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPut {
			store.ServeHTTP(w, r)
			return true
		}
		blob := r.URL.Query().Get("digest")
		_, again := written.LoadOrStore(cmp.Or(blob, r.URL.Path), true)
		switch {
		case !again:
			store.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusGatewayTimeout)
		case blob != "":
			t.Errorf("%s was sent again", blob)
		default:
			http.Error(w, "the tag is immutable", http.StatusPreconditionFailed)
		}
		return true
	})
	published := expect.Must(testClient(t).Push(t.Context(), a, host))
	if got := expect.Must(expect.Must(testClient(t).Pull(t.Context(), published.Reference, a.Tag())).Program(t.Context())); string(got) != "code" {
		t.Errorf("got %q", got)
	}
}
