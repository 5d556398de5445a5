package source

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"kpkg.dev/kpkg/registry"
)

const (
	// fetchTimeout bounds all the requests for one revision.
	fetchTimeout = 5 * time.Minute
	// keepUnused is how long a revision stays in the cache after its last use. It outlasts a command that is still reading it.
	keepUnused = 6 * time.Hour
	// keepRecent is how many of a source's unused revisions stay for that long. The others go after ten minutes.
	keepRecent = 3
)

// Fetcher fetches sources into a cache, which any number of processes may share.
type Fetcher struct {
	CacheDir string
	Registry *registry.Client
	// CAFiles hold certificates to trust, besides the system's. PlainHTTP lets a server that isn't on loopback do without TLS.
	CAFiles   []string
	PlainHTTP bool
	// Named says that the user has named the address. Only then does the password in the environment go to its server.
	Named bool
}

// remote is a connection to one source.
type remote interface {
	// resolve returns the commit or the digest that the address names now.
	resolve(ctx context.Context) (string, error)
	// download writes that revision, and returns its subject, which may be empty.
	download(ctx context.Context, revision string, to *treeWriter) (string, error)
	close()
}

// Dir returns the folder of a cache that holds the sources.
func Dir(cacheDir string) string { return filepath.Join(cacheDir, "sources") }

// Fetch returns the revision that an address names now. It always asks the server, unless the address names a commit or a digest that it has.
func (f Fetcher) Fetch(ctx context.Context, address Address) (*Checkout, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, fmt.Errorf("it took longer than the limit of %s", fetchTimeout))
	defer cancel()
	checkout, err := f.fetch(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("can't fetch %s: %w", address, err)
	}
	return checkout, nil
}

func (f Fetcher) fetch(ctx context.Context, address Address) (*Checkout, error) {
	revisions, err := filepath.Abs(filepath.Join(Dir(f.CacheDir), shortDigest(address.URL)))
	if err != nil {
		return nil, err
	}
	if checkout, err := openCheckout(filepath.Join(revisions, shortDigest(address.target())), address); err == nil {
		return checkout, nil
	}
	var server remote = &ociRemote{client: f.Registry, address: address}
	if address.IsGit() {
		server = &gitRemote{Fetcher: f, address: address}
	}
	defer server.close()
	revision, err := server.resolve(ctx)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(revisions, shortDigest(revision))
	if checkout, err := openCheckout(dir, address); err == nil {
		return checkout, nil
	}
	if err := download(ctx, server, revision, dir); err != nil {
		return nil, err
	}
	prune(revisions, time.Now())
	return openCheckout(dir, address)
}

func shortDigest(text string) string { return fmt.Sprintf("%.10x", sha256.Sum256([]byte(text))) }

// download fills dir whole, or not at all.
func download(ctx context.Context, server remote, revision, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(partial) }() // what is left is pruned later
	tree, err := newTreeWriter(filepath.Join(partial, treeDir))
	if err != nil {
		return err
	}
	subject, err := server.download(ctx, revision, tree)
	if err := errors.Join(err, tree.close()); err != nil {
		return err
	}
	note, err := json.Marshal(contents{Format: contentsFormat, Revision: revision, Subject: subject, Unusable: tree.unusable})
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(partial, contentsFile), note, 0o600); err != nil {
		return err
	}
	if _, err := readContents(dir); err == nil {
		return nil // another process was faster
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}
