package registry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

const copyConcurrency = 4

// upload copies all of a graph that the repository lacks. Then it puts the root under a tag or its digest.
// It writes nothing if the root is there already, as a registry with immutable tags would refuse even that.
func (r *repository) upload(ctx context.Context, graph Graph, reference string) error {
	existing, err := r.lookUp(ctx, reference)
	if err != nil || existing == graph.Root.Digest {
		return err
	}
	options := oras.CopyGraphOptions{Concurrency: copyConcurrency}
	options.PreCopy = func(ctx context.Context, desc ocispec.Descriptor) error {
		if desc.Digest != graph.Root.Digest {
			if err := r.send(ctx, graph, desc, func(body io.Reader) error { return r.remote.Push(ctx, desc, body) }); err != nil {
				return err
			}
		}
		return oras.SkipNode
	}
	if err := oras.CopyGraph(ctx, graph, r.remote, graph.Root, options); err != nil {
		return r.explain(ctx, err)
	}
	return r.putRoot(ctx, graph, reference)
}

// putRoot puts a root, whose parts the repository has, under a tag or its digest.
func (r *repository) putRoot(ctx context.Context, graph Graph, reference string) error {
	err := r.send(ctx, graph, graph.Root, func(body io.Reader) error { return r.remote.PushReference(ctx, graph.Root, body, reference) })
	if err == nil {
		return nil
	}
	// An immutable tag refuses the retry of a write whose reply was lost.
	if statusOf(err) != 0 {
		if existing, _ := r.lookUp(ctx, reference); existing == graph.Root.Digest {
			return nil
		}
	}
	return r.explain(ctx, err)
}

// send retries an upload, which the transport can't do, as it can't rewind a stream.
func (r *repository) send(ctx context.Context, graph Graph, desc ocispec.Descriptor, push func(io.Reader) error) error {
	for attempt := 0; ; attempt++ {
		body, err := graph.Fetch(ctx, desc)
		if err != nil {
			return err
		}
		err = push(struct{ io.Reader }{body})
		_ = body.Close() // only read
		if attempt == maxRetries || !uploadMayPass(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(250 * time.Millisecond << (2 * attempt)):
		}
		// A gateway may give up on a slow commit that the registry then finishes.
		if desc.Digest != graph.Root.Digest {
			if arrived, _ := r.remote.Exists(ctx, desc); arrived {
				return nil
			}
		}
	}
}

func uploadMayPass(err error) bool {
	if IsExplained(err) { // the source's fault
		return false
	}
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return response.Method == http.MethodPut && (response.StatusCode == http.StatusTooManyRequests || response.StatusCode >= 500)
	}
	request, ok := errors.AsType[*url.Error](err)
	return ok && request.Op == "Put" && !request.Timeout()
}
