package repoindex

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"kpkg.dev/kpkg/internal/mockregistry"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/registry/cosign"
)

// hosted is a signed repository in a mock registry. Each use of it is from a new machine.
type hosted struct {
	*mockregistry.Registry
	t       *testing.T
	address string
	key     cosign.PrivateKey
}

func newHosted(t *testing.T, quirks mockregistry.Quirks) hosted {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	mock := mockregistry.Start(quirks)
	t.Cleanup(mock.Close)
	return hosted{mock, t, registry.Scheme + mock.Host + "/team", must(cosign.GenerateKey())}
}

func (h hosted) machine() *Catalog {
	catalog := catalogOf(h.t.TempDir())
	h.t.Cleanup(catalog.Close)
	return catalog
}

func (h hosted) publish(catalog *Catalog, version string) {
	if _, err := catalog.Publish(h.t.Context(), artifact(version, 1), h.address, PublishOptions{Key: &h.key}); err != nil {
		h.t.Errorf("publishing %s: %v", version, err)
	}
}

func (h hosted) user() *Catalog {
	catalog := h.machine()
	must(catalog.Add(h.t.Context(), Repository{Name: "team", Address: h.address, Key: string(h.key.Public().PEM())}))
	return catalog
}

// offers wants exactly these versions, newest first, each with a good signature.
func (h hosted) offers(want ...string) {
	h.t.Helper()
	catalog := h.user()
	var got []string
	for _, build := range must(catalog.Builds(h.t.Context(), "caddy")) {
		got = append(got, must(catalog.Open(h.t.Context(), build)).Version)
	}
	if !slices.Equal(got, want) {
		h.t.Errorf("the index has %q, want %q", got, want)
	}
}

var staleLists = map[string]mockregistry.Quirks{
	"stale":               {StaleTags: true, StaleReferrers: true},
	"stale and immutable": {StaleTags: true, StaleReferrers: true, ImmutableTags: true},
}

func TestPublishersInTurnNeedNoTagList(t *testing.T) {
	for name, quirks := range staleLists {
		t.Run(name, func(t *testing.T) {
			h := newHosted(t, quirks)
			var want []string
			for i := range 4 {
				want = slices.Insert(want, 0, fmt.Sprintf("1.%d.0", i))
				h.publish(h.machine(), want[0])
				h.offers(want...)
				if i == 1 {
					h.Expire()
				}
			}
			h.TakeRequests()
			h.publish(h.machine(), want[0])
			if requests := h.TakeRequests(); slices.ContainsFunc(requests, func(r mockregistry.Request) bool { return r.Method == http.MethodPut }) {
				t.Errorf("publishing again wrote: %v", requests)
			}
			h.Expire()
			h.offers(want...)
		})
	}
}

// Each publisher is held at one of its tags until all have come that far, so all use one serial number.
func TestPublishersAtOnceLoseNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for tag lists")
	}
	for name, quirks := range staleLists {
		for _, tag := range []string{"claim-0000000002", "v0000000002"} {
			t.Run(name+" at "+tag, func(t *testing.T) {
				h := newHosted(t, quirks)
				h.publish(h.machine(), "1.0.0")
				versions := []string{"4.0.0", "3.0.0", "2.0.0"}
				var arrived atomic.Int32
				gate := make(chan struct{})
				h.Before(func(r mockregistry.Request) {
					held := strings.HasPrefix(r.Reference, tag)
					if held && int(arrived.Add(1)) == len(versions) {
						close(gate)
					}
					if held {
						<-gate
					}
				})
				var group sync.WaitGroup
				for _, version := range versions {
					catalog := h.machine()
					// The list is refreshed only for one who waits for it.
					catalog.options.Warn = func(string) { h.Expire() }
					group.Go(func() { h.publish(catalog, version) })
				}
				group.Wait()
				h.offers(append(versions, "1.0.0")...)
				h.Expire()
				h.offers(append(versions, "1.0.0")...)
			})
		}
	}
}

// A killed publisher leaves an edition that no serial tag leads to, and that must not outrank a later one.
func TestKilledPublisherHidesNothing(t *testing.T) {
	h := newHosted(t, staleLists["stale"])
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	var tagged atomic.Bool
	h.Before(func(r mockregistry.Request) {
		if tagged.Swap(r.Method == http.MethodPut && registry.Edition(r.Reference).Valid()) {
			kill()
		}
	})
	if _, err := h.machine().Publish(ctx, artifact("1.0.0", 1), h.address, PublishOptions{Key: &h.key}); err == nil {
		t.Fatal("the publisher wasn't stopped")
	}
	h.Before(nil)
	next := h.machine()
	next.options.Warn = func(string) { h.Expire() }
	h.publish(next, "2.0.0")
	h.Expire()
	h.offers("2.0.0", "1.0.0")
}

func TestAddressFindsWhatTheTagListLacks(t *testing.T) {
	ctx, h := t.Context(), newHosted(t, staleLists["stale"])
	h.publish(h.machine(), "1.0.0")
	h.publish(h.machine(), "1.1.0")
	find := func(catalog *Catalog, suffix string) (*registry.Package, error) {
		return catalog.Find(ctx, must(ParseSpec(h.address+"/caddy"+suffix)))
	}
	expect(t, "1.1.0-1")(find(h.user(), ""))
	expect(t, "1.1.0-1")(find(h.machine(), "@1.1.0"))
	expect(t, "1.0.0-1")(find(h.machine(), "@1.0.0-1"))
	expect(t, "no such")(find(h.machine(), "@1.2.0"))
}
