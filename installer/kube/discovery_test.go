package kube

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"kpkg.dev/kpkg/internal/parallel"
)

func TestCallersShareDiscoveryButNoneGetsAnOlderList(t *testing.T) {
	server, client := connect(t)
	var requests atomic.Int32
	server.HandleFunc("/apis", func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(50 * time.Millisecond)
		_, _ = fmt.Fprintf(w, `{"groups": [{"versions": [{"groupVersion": "example.com/v%d"}]}]}`, requests.Add(1))
	})
	callers := make([]struct{}, parallel.CallsAtOnce)
	must(t, parallel.Each(t.Context(), callers, func(int, struct{}) error {
		_, err := client.APIs(t.Context())
		return err
	}))
	sent := requests.Load()
	if int(sent) > len(callers)/2 {
		t.Errorf("%d callers sent %d requests", len(callers), sent)
	}
	apis, err := client.APIs(t.Context())
	must(t, err)
	if want := fmt.Sprint("example.com/v", sent+1); !slices.Contains(apis, want) {
		t.Errorf("a later caller got %q, want %s", apis, want)
	}
}
