package hub

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"kpkg.dev/kpkg/internal/expect"
)

// The mock follows searchPackages in the hub's OpenAPI document.
func TestSearch(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/packages/search", func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case query.Get("kind") != "0" || query.Get("limit") != "60":
			w.WriteHeader(http.StatusBadRequest)
		case query.Get("ts_query_web") == "busy":
			w.WriteHeader(http.StatusTooManyRequests)
		case query.Get("ts_query_web") == "a&b c":
			w.Header().Set("Pagination-Total-Count", "70")
			_, _ = io.WriteString(w, `{"packages": [
				{"name": "db", "version": "1.0.0", "description": "One\nTwo", "official": true, "repository": {"kind": 0, "url": "https://charts.example.com/"}},
				{"name": "kv", "version": "2.0.0", "repository": {"kind": 0, "url": "oci://example.com/charts/kv", "verified_publisher": true}}]}`)
		default:
			_, _ = io.WriteString(w, `{"packages": []}`)
		}
	})
	server := httptest.NewServer(mux)
	defer server.Close()

	charts, total, err := Search(t.Context(), server.URL, "a&b c")
	want := []Chart{{"db", "1.0.0", "https://charts.example.com/db", "One", true, false}, {"kv", "2.0.0", "oci://example.com/charts/kv", "", false, true}}
	if err != nil || total != 70 || !slices.Equal(charts, want) {
		t.Errorf("got %v, %d in all, and %v", charts, total, err)
	}
	if charts, total, err := Search(t.Context(), server.URL, "nothing"); err != nil || total+len(charts) != 0 {
		t.Errorf("got %v, %d in all, and %v", charts, total, err)
	}
	_, _, err = Search(t.Context(), server.URL, "busy")
	expect.Error(t, err, "429")
}
