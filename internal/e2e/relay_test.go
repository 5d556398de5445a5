package e2e

import (
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"
)

// relays holds the running relays by address.
var relays sync.Map

// relay sets a variable to a second address of the registry. Negated, it shuts that address down.
func (s *suite) relay(ts *testscript.TestScript, neg bool, args []string) {
	if len(args) != 1 {
		ts.Fatalf("usage: [!] relay VAR")
	}
	if neg {
		server, ok := relays.LoadAndDelete(ts.Getenv(args[0]))
		if !ok {
			ts.Fatalf("$%s is no relay", args[0])
		}
		server.(*httptest.Server).Close()
		return
	}
	server := httptest.NewServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.cluster.Registry}))
	ts.Defer(server.Close)
	relays.Store(server.Listener.Addr().String(), server)
	ts.Setenv(args[0], server.Listener.Addr().String())
}

// deferCommand runs a program when the script ends, however it ends.
func deferCommand(ts *testscript.TestScript, args []string) {
	ts.Defer(func() {
		if err := ts.Exec(args[0], args[1:]...); err != nil {
			ts.Logf("deferred %v: %v", args, err)
		}
	})
}
