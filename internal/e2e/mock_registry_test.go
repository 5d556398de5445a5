package e2e

import (
	"net/http"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"kpkg.dev/kpkg/internal/mockregistry"
)

var mockRegistries = map[string]mockregistry.Quirks{
	"quay":        {StaleTags: true, StaleReferrers: true},
	"artifactory": {ReferrersStatus: http.StatusNotAcceptable},
	"harbor":      {ImmutableTags: true},
	"gitlab":      {MaxDepth: 4, ReferrersStatus: http.StatusNotFound},
	"hub":         {MaxDepth: 2},
	"hub-limited": {MaxDepth: 2, PullLimit: 2},
	"ecr":         {Repositories: []string{"team/tiny"}},
	"ghcr":        {ReadOnly: "kpkg.index", ReferrersStatus: http.StatusNotFound},
	"slow":        {CommitDelay: 22 * time.Second},
}

// startMockRegistry sets a variable to the address of a registry with a hosted one's quirks. It has an image of three platforms.
func startMockRegistry(ts *testscript.TestScript, args []string) {
	quirks, known := mockRegistries[args[1]]
	if !known {
		ts.Fatalf("no mock of the registry %q", args[1])
	}
	mock := mockregistry.Start(quirks)
	ts.Defer(mock.Close)
	mock.AddImage("library/busybox", "1.35", "linux/amd64", "linux/arm64", "windows/amd64")
	ts.Setenv(args[0], mock.Host)
}
