package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry/transport"
)

const (
	maxTags     = 100_000
	maxTagPages = 2_000
	maxRetries  = transport.MaxRetries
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
	plain := (c.plainHTTP || isLoopback(ref.Registry)) && !s.transport.OffersTLS(ref.Host())
	server := &remote.Repository{Reference: ref, Client: s.http, PlainHTTP: plain, ReferrerListMaxPages: maxReferrers}
	// oras-go would use either the referrers API or the referrers tag. This leaves the tag to referrers.go, which uses both.
	_ = server.SetReferrersCapability(true) // fails only if it was set before
	return &repository{address, server, s, c.progress}
}

// forPush opens a repository, with a context that asks for the right to push.
func (c *Client) forPush(ctx context.Context, address string) (context.Context, *repository, error) {
	r, err := c.repository(address)
	if err != nil {
		return nil, nil, err
	}
	return r.pushing(ctx), r, nil
}

// resolve returns what a tag names, which is zero if there is no such tag. Registries that
// cache their tag lists answer this afresh, and Docker Hub doesn't count it as a pull.
func (r *repository) resolve(ctx context.Context, tag string) (ocispec.Descriptor, error) {
	desc, err := r.remote.Resolve(ctx, tag)
	// Artifactory may answer 403 for a missing tag. Where access is really denied, other requests say so.
	if err != nil && !errors.Is(err, errdef.ErrNotFound) && statusOf(err) != http.StatusForbidden {
		return desc, r.explain(ctx, err)
	}
	return desc, nil
}

// lookUp is resolve for the digest alone.
func (r *repository) lookUp(ctx context.Context, tag string) (digest.Digest, error) {
	desc, err := r.resolve(ctx, tag)
	return desc.Digest, err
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
		case err != nil && attempt < maxRetries && !errors.Is(err, transport.ErrStalled):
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
