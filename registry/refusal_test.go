package registry

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"kpkg.dev/kpkg/internal/expect"
)

func TestReasonReachesTheUser(t *testing.T) {
	for _, c := range []struct {
		name       string
		status     int
		body, want string
	}{
		{"standard", 403, `{"errors":[{"code":"DENIED","message":"quota exceeded"}]}`, "403 Forbidden (DENIED: quota exceeded)"},
		{"several, with a detail", 400, `{"errors":[{"code":"A","message":"one","detail":"why"},{"code":"B"}]}`, "(A: one: why; B)"},
		{"login", 401, `{"errors":[{"message":"token expired"}]}`, "(token expired): check the address, and log in"},
		{"token service", 403, `{"details":"account is locked"}`, "(account is locked)"},
		{"text", 402, "pay\r\nup\n", "402 Payment Required (pay up)"},
		{"page", 403, "<html><title>Blocked</title><style>p{}</style><h1>Blocked</h1><p>by R&amp;D</html>", "(Blocked by R&D)"},
		{"outage", 503, "down for maintenance", "503 Service Unavailable (down for maintenance): try again later"},
		{"empty", 418, "", "with 418 I'm a teapot: check"},
		{"control characters", 403, `{"errors":[{"code":"X\u0007","message":"a\u001b[2J\nb\u202ec\u009b"}]}`, "(X : a [2J b c)"},
		{"not text", 400, "\xff\x00odd", "odd)"},
		{"long", 400, `{"errors":[{"message":"start` + strings.Repeat("<", 20_000) + `"}]}`, "(start<<<"},
	} {
		t.Run(c.name, func(t *testing.T) {
			host := serve(t, nil, func(w http.ResponseWriter, _ *http.Request) bool {
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, c.body)
				return true
			})
			_, err := testClient(t).Versions(t.Context(), host+"/app")
			errs := []error{err}
			// A push starts with a HEAD, whose answer has no body.
			if c.status != http.StatusUnauthorized && c.status < 500 {
				_, err := testClient(t).Push(t.Context(), testArtifact("1.0.0", "code"), host)
				errs = append(errs, err)
			}
			for _, err := range errs {
				expect.Error(t, err, c.want)
				if text := fmt.Sprint(err); len(text) > 1000 || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
					t.Errorf("not one short line: %q", text)
				}
			}
		})
	}
}

func TestReasonHidesTheCredential(t *testing.T) {
	host := serve(t, nil, func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		http.Error(w, "bad header "+r.Header.Get("Authorization"), http.StatusUnauthorized)
		return true
	})
	client := testClient(t)
	config := fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, strings.TrimPrefix(host, Scheme), base64.StdEncoding.EncodeToString([]byte("me:pw")))
	check(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(config), 0o600))
	_, err := client.Push(t.Context(), testArtifact("1.0.0", "code"), host)
	expect.Error(t, err, "(bad header Basic [redacted])")
}
