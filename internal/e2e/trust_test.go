package e2e

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/repo-index/indexfile"
)

func TestRepositoryTrust(t *testing.T) {
	t.Parallel()
	inShops(t, map[string]func(*shop){
		"changed blob": (*shop).changedBlob,
		"moved tag":    (*shop).movedTag,
		"wrong key":    (*shop).wrongKey,
		"another name": (*shop).anotherName,
		"older index":  (*shop).olderIndex,
		"unsigned":     (*shop).unsigned,
	})
}

// hasProgram reports whether the machine has taken in the packages' program, which comes before running it.
func (s *shop) hasProgram() bool {
	_, err := os.Stat(filepath.Join(s.home, "cache", "evictable", digest.Digest(s.programDigest).Encoded()))
	return err == nil
}

// refuses wants a package neither planned nor installed, and its code never loaded.
func (s *shop) refuses(spec, why string) {
	s.t.Helper()
	s.says(1, "install "+spec+" --dry-run", why)
	s.says(1, "install "+spec+" -y", why)
	if s.hasProgram() {
		s.t.Fatalf("the program of %s was loaded", spec)
	}
}

// plans shows that what refuses looks for does appear once a program runs.
func (s *shop) plans(spec string) string {
	s.t.Helper()
	plan := s.says(0, "install "+spec+" --dry-run", "ConfigMap/tiny")
	if !s.hasProgram() {
		s.t.Fatal("a program ran and is not in the cache")
	}
	return plan
}

// list adds a build to the index, signed by team, whatever the registry holds.
func (s *shop) list(name string, artifact *registry.Artifact) {
	entry := indexfile.Entry{Manifest: artifact.Manifest, Digest: artifact.Digest}
	entry.Name = name
	noError(s.t, s.catalog.AddToIndex(s.t.Context(), s.address, []indexfile.Entry{entry}, new(s.keys["team"])))
}

func (s *shop) sign(name string, artifact *registry.Artifact, key string) {
	noError(s.t, s.client.Sign(s.t.Context(), s.address+"/"+name, artifact.Digest, s.keys[key]))
}

func (s *shop) changedBlob() {
	flip := func(body []byte) []byte {
		body[len(body)/2] ^= 1
		return body
	}
	app := s.stock("", "name: app, version: 1.0.0")
	// The manifest, the metadata and the program, in turn.
	for file := range app.Blobs() {
		s.newMachine()
		s.says(0, addTeam)
		s.alter("/sha256:"+filepath.Base(file), flip)
		s.refuses("app", "digest")
	}
	s.setIntercept(nil)
	s.stock("", "name: other, version: 1.0.0")
	s.alter("kpkg.index/blobs/", flip)
	s.refuses("app", "can't use the repository team")
	s.setIntercept(nil)
	s.plans("app")
}

func (s *shop) movedTag() {
	old, app := s.stock("", "name: app, version: 1.0.0"), s.stock("", "name: app, version: 1.1.0")
	s.says(0, addTeam)
	s.retag("app", app.Tag(), old.Digest)
	s.refuses("$REPO/app", "its tag was moved")
	twin := s.pack("name: app, version: 1.1.0, summary: Other bytes")
	s.plant("app", app.Tag(), twin)
	s.refuses("$REPO/app", "is not signed")
	s.sign("app", twin, "team")
	s.refuses("$REPO/app", "its tag was moved")
	// A name leads to the digest in the index, wherever the tag points.
	s.says(0, "info app", app.Digest)
	s.plans("app")
}

func (s *shop) wrongKey() {
	s.stock("", "name: app, version: 1.0.0")
	s.says(1, "repo add team $REPO --key other.pub", "no valid signature")
	mustNotSay(s.t, s.says(0, "repo list"), "team")
	s.says(0, addTeam)
	s.says(1, "repo add team $REPO --key other.pub", "kpkg repo remove team")
	s.says(1, "repo add team $REPO --allow-unsigned", "kpkg repo remove team")

	next := s.pack("name: app, version: 1.1.0")
	s.plant("app", next.Tag(), next)
	s.list("app", next)
	s.refuses("app", "is not signed")
	s.sign("app", next, "other")
	s.refuses("app", "no valid signature")
	s.refuses("$REPO/app@"+next.Digest, "no valid signature")
	s.says(1, "info app", "no valid signature")

	// A dependency is checked before its dependent's code runs.
	s.stock("", "name: needy, version: 1.0.0, requires: {app: '>=1.1'}")
	s.refuses("needy", "no valid signature")

	s.says(0, "install app@1.0 -y")
	s.says(1, "upgrade app -y", "no valid signature")
	s.says(0, "status app", "app 1.0.0-1")
}

func (s *shop) anotherName() {
	tool := s.pack("name: tool, version: 1.0.0")
	for _, name := range []string{"tool", "app"} {
		s.plant(name, tool.Tag(), tool)
		s.sign(name, tool, "team")
	}
	s.list("app", tool)
	s.says(0, addTeam)
	const why = "holds the package tool, not app"
	s.refuses("app", why)
	s.refuses("$REPO/app", why)
	s.says(0, "info $REPO/tool") // which puts it in the cache, verified
	s.refuses("app", why)
	s.refuses("$REPO/app@"+tool.Digest, why)
}

func (s *shop) olderIndex() {
	s.stock("", "name: app, version: 1.0.0")
	s.stock("", "name: app, version: 1.1.0")
	s.says(0, addTeam)
	editions := s.editions()
	s.alter("kpkg.index/tags/list", func(body []byte) []byte { return bytes.ReplaceAll(body, []byte(editions[1]), []byte("gone")) })
	s.says(0, "repo update", "unchanged") // an old tag list alone hides nothing
	unlist := s.intercept
	s.setIntercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, string(editions[1])) {
			http.NotFound(w, r)
			return
		}
		unlist(w, r, server)
	})
	const why = "older than one already seen"
	s.refuses("app", why)
	s.says(1, "repo update", why)
	s.says(1, addTeam, why)
	noError(s.t, os.RemoveAll(filepath.Join(s.home, "cache")))
	s.refuses("app", why)

	// Nor does the old one pass under a higher number.
	s.setIntercept(nil)
	s.retag(registry.IndexName, strings.Replace(string(editions[0]), "v0000000001", "v0000000003", 1), string(editions[0]))
	s.refuses("app", "it is the older edition 1")
	s.retag(registry.IndexName, "v0000000004-0123456789abcdef", string(editions[0]))
	s.refuses("app", "was moved")
}

func (s *shop) unsigned() {
	s.pack("name: app, version: 1.0.0")
	s.says(0, "publish app-1.0.0.kpkg $REPO")
	s.says(2, "repo add team $REPO", "--allow-unsigned")
	s.says(1, addTeam, "is not signed")
	s.refuses("app", "no such package")
	mustSay(s.t, s.plans("$REPO/app"), "(unsigned)")
	mustSay(s.t, s.plans("./app-1.0.0.kpkg"), "(unsigned)")
	s.says(0, "repo add team $REPO --allow-unsigned", "Signer: unsigned")
	mustSay(s.t, s.plans("app"), "(unsigned)")

	s.stock("/signed", "name: safe, version: 1.0.0")
	s.says(0, "repo add signed $REPO/signed --key team.pub")
	mustNotSay(s.t, s.plans("safe"), "(unsigned)")
	mustNotSay(s.t, s.plans("$REPO/signed/safe"), "(unsigned)")
}
