package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"kpkg.dev/kpkg/pkgformat"
)

const (
	maxTags     = 100_000
	maxTagPages = 2_000
)

// repository is where a registry keeps the versions of one package.
type repository struct {
	address  string
	remote   *remote.Repository
	session  *session
	progress func(Download)
}

func (c *Client) repository(address string) (*repository, error) {
	ref, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	return c.repositoryAt(address, ref), nil
}

func (c *Client) repositoryAt(address string, ref orasregistry.Reference) *repository {
	s := c.session()
	// TLS is used wherever it is offered: one command can involve both kinds of registry.
	plain := (c.plainHTTP || isLoopback(ref.Registry)) && !s.hosts.offersTLS(ref.Host())
	return &repository{address, &remote.Repository{
		Reference: ref,
		Client:    s.http,
		PlainHTTP: plain,
		// Many registries refuse to delete, so the old list of a digest's signatures is left to them.
		SkipReferrersGC:      true,
		ReferrerListMaxPages: maxReferrers,
	}, s, c.progress}
}

func (r *repository) fetch(ctx context.Context, desc ocispec.Descriptor) ([]byte, error) {
	return r.download(ctx, desc.Size, func() (ocispec.Descriptor, io.ReadCloser, error) {
		body, err := r.Fetch(ctx, desc)
		return desc, body, err
	})
}

// download reads and verifies content, and starts again if the connection breaks within it.
func (r *repository) download(ctx context.Context, limit int64, start func() (ocispec.Descriptor, io.ReadCloser, error)) ([]byte, error) {
	for attempt := 0; ; attempt++ {
		desc, body, err := start()
		if errors.Is(err, errdef.ErrNotFound) || errors.Is(err, errLacking) {
			return nil, err
		}
		if err != nil {
			return nil, r.explain(ctx, err)
		}
		// The size is only what the registry says, so little is set aside on its word.
		content := bytes.NewBuffer(make([]byte, 0, min(max(desc.Size, 0), limit, 4<<20)+bytes.MinRead))
		_, err = content.ReadFrom(io.LimitReader(body, limit+1))
		data := content.Bytes()
		_ = body.Close() // the digest decides whether the content is good
		_, final := errors.AsType[wordedError](err)
		switch {
		case final:
			return nil, err
		case err != nil && attempt < maxRetries && !errors.Is(err, errStalled):
			continue
		case err != nil:
			return nil, r.brokeOff(ctx, err)
		case int64(len(data)) > limit:
			return nil, fmt.Errorf("its part %.19s is larger than the limit of %d bytes", desc.Digest, limit)
		case digest.FromBytes(data) != desc.Digest:
			return nil, mismatch(desc.Digest)
		}
		return data, nil
	}
}

// manifest fetches what a tag or a digest names.
func (r *repository) manifest(ctx context.Context, reference string) ([]byte, error) {
	return r.download(ctx, pkgformat.MaxManifestBytes, func() (ocispec.Descriptor, io.ReadCloser, error) {
		return r.remote.FetchReference(ctx, reference)
	})
}

// eachPageOfTags lists the tags, within the limits.
func (r *repository) eachPageOfTags(ctx context.Context, visit func(page []string)) error {
	tags, pages := 0, 0
	return r.remote.Tags(ctx, "", func(page []string) error {
		tags, pages = tags+len(page), pages+1
		if tags > maxTags || pages > maxTagPages {
			return fmt.Errorf("more than the limit of %d tags or %d pages of them", maxTags, maxTagPages)
		}
		visit(page)
		return nil
	})
}

// pushing returns a context whose requests ask for the right to push too.
func (r *repository) pushing(ctx context.Context) context.Context {
	return auth.AppendRepositoryScope(ctx, r.remote.Reference, auth.ActionPull, auth.ActionPush)
}
