package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"kpkg.dev/kpkg/registry"
	repoindex "kpkg.dev/kpkg/repo-index"
	"kpkg.dev/kpkg/repo-index/indexfile"
)

const addTeam = "repo add team $REPO --key team.pub"

// inShops runs each test in a shop of its own.
func inShops(t *testing.T, tests map[string]func(*shop)) {
	l := newLab(t)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(l.newShop(t))
		})
	}
}

func TestRepositories(t *testing.T) {
	t.Parallel()
	inShops(t, map[string]func(*shop){
		"cached index":       (*shop).cachedIndex,
		"many publishers":    (*shop).manyPublishers,
		"one version, twice": (*shop).oneVersionTwice,
		"busy registry":      (*shop).busyRegistry,
		"priority":           (*shop).priority,
		"take over":          (*shop).takeOver,
		"tree":               (*shop).tree,
		"format 1":           (*shop).formatOne,
		"format 2":           (*shop).formatTwo,
	})
}

func (s *shop) cachedIndex() {
	// The second request looks for an edition that the tag list may lack.
	checkAfter := func(serial int) []string {
		return []string{"GET kpkg.index/tags/list", fmt.Sprintf("HEAD kpkg.index/manifests/serial-%010d", serial+1)}
	}
	s.stock("", "name: app, version: 1.0.0, summary: First light")
	s.says(0, addTeam, "1 package")
	s.says(0, "install app --dry-run")
	s.asks("search light")
	s.asks("list --available")
	s.asks("repo list")
	s.asks("repo update", checkAfter(1)...)
	s.asks("info app", checkAfter(1)...)
	s.asks("install app --dry-run", checkAfter(1)...)

	// Searching trusts the copy for an hour; choosing a version never does.
	s.stock("", "name: later, version: 1.0.0")
	s.says(0, "search later", "No package was found")
	s.says(0, "repo update", "team: updated, 2 packages")
	s.says(0, "repo update team", "team: unchanged")
	s.stock("", "name: later, version: 1.1.0")
	s.says(0, "info later --tree", "later 1.1.0")
	copies, err := filepath.Glob(filepath.Join(s.home, "cache", "indexes", "*", "*"))
	if err != nil || len(copies) != 1 {
		s.t.Fatalf("the copies of the index are %q, want one: %v", copies, err)
	}
	age := func() { noError(s.t, os.Chtimes(copies[0], time.Time{}, time.Now().Add(-2*time.Hour))) }
	age()
	s.asks("search light", checkAfter(3)...)
	s.asks("search light")

	noError(s.t, os.Truncate(copies[0], 100))
	s.says(0, "search light", "First light")

	age()
	s.server.Close()
	s.says(0, "search light", "warning: using this machine's copy", "First light")
	s.says(0, "info later", "only what the index has", "not checked", "1.1.0-1, 1.0.0-1")
	s.says(0, "info app", s.keys["team"].Public().Fingerprint())
	s.says(0, "install app -y", "Complete!")
	s.says(1, "repo update", "can't update the repository team")
}

func (s *shop) available() (names []string) {
	var listings []repoindex.Listing
	noError(s.t, json.Unmarshal([]byte(s.says(0, "list --available -o json")), &listings))
	for _, l := range listings {
		if l.Repository != repoindex.Base {
			names = append(names, l.Name)
		}
	}
	return names
}

func isEditionPut(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/kpkg.index/manifests/v")
}

// hold keeps back the first n requests that match. It returns a count of those that have come, and the function that lets them go.
func (s *shop) hold(n int32, match func(*http.Request) bool) (*atomic.Int32, func()) {
	var arrived atomic.Int32
	gate := make(chan struct{})
	s.setIntercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if match(r) && arrived.Add(1) <= n {
			select {
			case <-gate:
			case <-s.t.Context().Done():
			}
		}
		server.ServeHTTP(w, r)
	})
	return &arrived, func() { close(gate) }
}

// manyPublishers has each one read the index before any of them writes it.
func (s *shop) manyPublishers() {
	const publishers = 8
	arrived, release := s.hold(publishers, isEditionPut)
	var want []string
	var running []*process
	for i := range publishers {
		want = append(want, s.pack(fmt.Sprintf("name: app%d, version: 1.0.0", i)).Name)
		running = append(running, s.begin(fmt.Sprintf("publish app%d-1.0.0.kpkg $REPO --key team.key", i)))
	}
	running[0].until("all to write the index", func() bool { return arrived.Load() == publishers })
	release()
	for _, p := range running {
		p.exits(0)
	}
	s.says(0, addTeam)
	if got := s.available(); !slices.Equal(got, want) {
		s.t.Errorf("the index has %q, want %q", got, want)
	}
}

func (s *shop) busyRegistry() {
	var refusals atomic.Int32
	s.setIntercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if isEditionPut(r) && refusals.Add(-1) >= 0 {
			http.Error(w, `{"errors": [{"code": "MANIFEST_BLOB_UNKNOWN"}]}`, http.StatusBadRequest)
			return
		}
		server.ServeHTTP(w, r)
	})
	s.pack("name: app, version: 1.0.0")
	refusals.Store(100)
	s.says(1, "publish app-1.0.0.kpkg $REPO", "was pushed, but may not be in the index")
	refusals.Store(1)
	s.says(0, "publish app-1.0.0.kpkg $REPO")

	// An edition may be listed just before it can be read.
	var asked atomic.Bool
	s.setIntercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.Contains(r.URL.Path, "/kpkg.index/manifests/v") && !asked.Swap(true) {
			http.NotFound(w, r)
			return
		}
		server.ServeHTTP(w, r)
	})
	s.says(0, "repo add team $REPO --allow-unsigned", "1 package")
}

func (s *shop) oneVersionTwice() {
	const publish, taken = "publish app-1.0.0.kpkg $REPO", "already published with other content"
	first := s.pack("name: app, version: 1.0.0")
	s.says(0, publish, "Published app")
	before := s.editions()
	s.says(0, publish, "Already published")
	s.pack("name: app, version: 1.0.0, summary: Other bytes")
	s.says(1, publish, taken)
	s.pack(`name: app, version: "1.0"`)
	s.says(1, "publish app-1.0.kpkg $REPO", taken)
	// The index remembers a version whose tag has gone astray.
	other := s.pack("name: app, version: 1.0.0, summary: Other bytes")
	s.plant("app", first.Tag(), other)
	s.says(1, publish, taken)
	if after := s.editions(); !slices.Equal(after, before) {
		s.t.Errorf("the editions went from %q to %q", before, after)
	}

	// A publisher that is overtaken just before it writes the index doesn't report success.
	s.pack("name: app, version: 2.0.0")
	arrived, release := s.hold(1, isEditionPut)
	slow := s.begin("publish app-2.0.0.kpkg $REPO")
	slow.until("it to write the index", func() bool { return arrived.Load() == 1 })
	rival := s.pack("name: app, version: 2.0.0, summary: Rival")
	noError(s.t, s.catalog.AddToIndex(s.t.Context(), s.address, []indexfile.Entry{{Manifest: rival.Manifest, Digest: rival.Digest}}, nil))
	release()
	mustSay(s.t, slow.exits(1), taken)
}

func (s *shop) priority() {
	s.stock("", "name: app, version: 1.0.0")
	s.stock("", "name: needy, version: 1.0.0, requires: {app: '>=5'}")
	s.stock("/low", "name: app, version: 1.5.0")
	s.stock("/low", "name: caddy, version: 99.0.0")
	s.stock("/low", "name: impostor, version: 1.0.0, provides: {app: 9.0.0}")
	s.stock("/low", "name: ingress, version: 99.0.0")
	s.says(0, "repo add low $REPO/low --key team.pub --priority 200")
	s.says(0, addTeam)
	s.says(0, "info caddy", "built in")
	s.says(0, "info miniflux --tree", "traefik")
	mustNotSay(s.t, s.says(0, "search ingress", "traefik"), "99.0.0")
	mustNotSay(s.t, s.says(0, "search app", "team"), "1.5.0")
	s.says(1, "install app@1.5 -y", "no such version")
	mustNotSay(s.t, s.says(1, "install needy --dry-run", "app >=5"), "impostor")
	s.says(0, "install app -y", "1.0.0")

	// Even when it is put first, another repository gets the name but not the instance.
	s.says(0, "repo add low $REPO/low --key team.pub --priority 1")
	s.says(0, "info app", "1.5.0")
	s.stock("", "name: app, version: 1.1.0")
	s.says(0, "upgrade -y", "1.0.0-1 -> 1.1.0-1")
	mustNotSay(s.t, s.says(0, "install app -y"), "1.5.0")
	s.says(0, "repo remove team")
	s.says(1, "upgrade app -y", "kpkg repo add team")
	s.says(1, "install app -y", "kpkg repo add team")
	s.says(0, "status app", "app 1.1.0-1")
}

func (s *shop) takeOver() {
	s.stock("", "name: app, version: 1.0.0")
	s.pack("name: next, version: 1.0.0")
	const publish = "publish next-1.0.0.kpkg $REPO"
	s.says(1, publish, "is signed", "--key")
	s.says(1, publish+" --take-over", "is signed")
	s.says(1, publish+" --key other.key", "--take-over")
	s.says(1, "info $REPO/next", "no such package")
	s.says(0, addTeam)
	s.says(0, publish+" --key other.key --take-over")
	s.says(1, "repo update", "no valid signature")

	// The first key takes back all that it had signed, and nothing else.
	s.pack("name: third, version: 1.0.0")
	s.says(0, "publish third-1.0.0.kpkg $REPO --key team.key --take-over")
	if got := s.available(); !slices.Equal(got, []string{"app", "third"}) {
		s.t.Errorf("the index has %q", got)
	}
}

func (s *shop) tree() {
	s.stock("", "name: app, version: 1.0.0, requires: {lib: '^1', mail: '*'}, recommends: {absent: '*'}")
	s.stock("", "name: lib, version: 1.0.0, requires: {app: '*'}")
	s.stock("", "name: lib, version: 1.1.0, requires: {absent: '*'}")
	s.stock("", "name: post, version: 3.0.0, provides: {mail: 1.0.0}, requires: {lib: '*'}")
	s.says(0, addTeam)
	s.says(0, "info app --tree", "absent", `app 1.0.0
  lib 1.0.0 (requires lib ^1)
    app 1.0.0 (requires app; see above)
  post 3.0.0 (requires mail)
    lib 1.0.0 (requires lib; see above)
`)
	s.says(0, "info mail --tree -o json", `"package": "post"`)
	s.says(1, "info lib@1.1 --tree", "absent")
}

// formatOne serves the stored index, to a machine with the stored list of repositories.
func (s *shop) formatOne() {
	config := formatFixture(s.t, "repositories.json")
	noError(s.t, os.MkdirAll(filepath.Join(s.home, "config"), 0o700))
	noError(s.t, os.WriteFile(filepath.Join(s.home, "config", "repositories.json"), config, 0o600))
	var got []repoindex.Status
	noError(s.t, json.Unmarshal([]byte(s.says(0, "repo list -o json")), &got))
	got = slices.DeleteFunc(got, func(r repoindex.Status) bool { return r.Name == repoindex.Base })
	if want := []repoindex.Status{
		{Name: "dev", Address: "oci://127.0.0.1:15000/formats/dev", Priority: 10},
		{Name: "team", Address: "oci://127.0.0.1:15000/formats/team", Priority: 99, Signer: "sha256:a3d45394ad721caf5fe6d0ca56f916156e28850960fd8e5070e0206338172fec"},
	}; !slices.Equal(got, want) {
		s.t.Errorf("the repositories are %v, want %v", got, want)
	}

	s.newMachine()
	_, err := s.client.PushIndex(s.t.Context(), s.address, 2, formatFixture(s.t, "index.json"), nil)
	noError(s.t, err)
	noError(s.t, os.WriteFile(filepath.Join(s.packages, "tiny.kpkg"), formatFixture(s.t, "tiny.kpkg"), 0o644))
	tiny, err := registry.ReadFile(filepath.Join(s.packages, "tiny.kpkg"))
	noError(s.t, err)
	_, err = s.client.Push(s.t.Context(), tiny, s.address)
	noError(s.t, err)
	s.says(0, "repo add old $REPO --allow-unsigned", "2 packages")
	s.says(0, "search feed-reader", "reader", "2.0.0-rc.1+b7", "Every field")
	s.says(0, "info reader@2.0.0-rc.1 --tree", "tiny 1.2.3 (requires tiny ^1.2)")
	s.says(0, "install tiny -y", "Complete!")
}

// formatTwo serves the stored index of a chart and of manifests.
func (s *shop) formatTwo() {
	stored := filepath.Join("..", "..", "testdata", "formats", "v2")
	index, err := os.ReadFile(filepath.Join(stored, "index.json"))
	noError(s.t, err)
	_, err = s.client.PushIndex(s.t.Context(), s.address, 2, index, nil)
	noError(s.t, err)
	for _, file := range []string{"keeper.kpkg", "plain.kpkg"} {
		pkg, err := registry.ReadFile(filepath.Join(stored, file))
		noError(s.t, err)
		_, err = s.client.Push(s.t.Context(), pkg, s.address)
		noError(s.t, err)
	}
	s.says(0, "repo add old $REPO --allow-unsigned", "2 packages")
	s.says(0, "install keeper plain -y", "Complete!")
}
