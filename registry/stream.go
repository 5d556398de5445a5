package registry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

const copyConcurrency = 4

// Fetch streams content, unverified, and carries on from where it was if the connection breaks.
func (r *repository) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	d := &resumer{open: func(offset int64) (io.ReadCloser, error) {
		body, err := r.remote.Fetch(ctx, desc)
		if errors.Is(err, errdef.ErrNotFound) {
			return nil, lacking(desc.Digest)
		}
		if err != nil {
			return nil, r.explain(ctx, err)
		}
		// The body can seek if the registry says that it serves ranges. It is unchanged if that fails.
		if seeker, ok := body.(io.Seeker); ok {
			if _, err := seeker.Seek(offset, io.SeekStart); err == nil {
				return body, nil
			}
		}
		return &skipper{body, offset}, nil
	}, explain: func(err error) error { return r.brokeOff(ctx, err) }}
	var err error
	d.body, err = d.open(0)
	if err != nil {
		return nil, err
	}
	return r.reported(d, desc), nil
}

// resumer gives up only after several breaks in a row that brought nothing new.
type resumer struct {
	open      func(offset int64) (io.ReadCloser, error)
	explain   func(error) error
	body      io.ReadCloser
	offset    int64
	fruitless int
}

func (d *resumer) Read(p []byte) (int, error) {
	for {
		n, err := d.body.Read(p)
		d.offset += int64(n)
		if n > 0 {
			d.fruitless = 0
		}
		if err == nil || errors.Is(err, io.EOF) {
			return n, err
		}
		if d.fruitless++; d.fruitless > maxRetries || errors.Is(err, errStalled) {
			return n, d.explain(err)
		}
		_ = d.body.Close() // already broken
		body, err := d.open(d.offset)
		if err != nil {
			return n, err
		}
		d.body = body
		if n > 0 {
			return n, nil
		}
	}
}

func (d *resumer) Close() error { return d.body.Close() }

// skipper drops the start of a body.
type skipper struct {
	io.ReadCloser
	skip int64
}

func (s *skipper) Read(p []byte) (int, error) {
	n, err := io.CopyN(io.Discard, s.ReadCloser, s.skip)
	if s.skip -= n; err != nil {
		return 0, err
	}
	return s.ReadCloser.Read(p)
}

// checkedSource verifies all that it gives, and words its faults as those of subject.
type checkedSource struct {
	subject string
	from    content.Fetcher
}

func (s checkedSource) Exists(context.Context, ocispec.Descriptor) (bool, error) { return true, nil }

func (s checkedSource) Fetch(ctx context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
	if desc.Digest.Validate() != nil || desc.Size < 0 {
		return nil, describe(s.subject, mismatch(desc.Digest))
	}
	body, err := s.from.Fetch(ctx, desc)
	if err != nil {
		return nil, describe(s.subject, err)
	}
	return &checkedBody{body, s.subject, desc.Digest, desc.Digest.Verifier(), desc.Size}, nil
}

// checkedBody holds back its last bytes unless all match, so that nobody receives bad content whole.
type checkedBody struct {
	io.ReadCloser
	subject  string
	sum      digest.Digest
	verifier digest.Verifier
	left     int64
}

func (b *checkedBody) Read(p []byte) (n int, err error) {
	if b.left > 0 {
		n, err = b.ReadCloser.Read(p[:min(int64(len(p)), b.left)])
		_, _ = b.verifier.Write(p[:n]) // a hash takes anything
		b.left -= int64(n)
	}
	switch {
	case b.left == 0 && b.verifier.Verified():
		return n, io.EOF
	case b.left == 0, err == io.EOF:
		return 0, describe(b.subject, mismatch(b.sum))
	case err != nil:
		return n, describe(b.subject, err)
	}
	return n, nil
}

// upload copies all that root names and the repository lacks. Then it puts root under a tag or its digest.
func (r *repository) upload(ctx context.Context, from checkedSource, root ocispec.Descriptor, reference string) error {
	options := oras.CopyGraphOptions{Concurrency: copyConcurrency}
	options.PreCopy = func(ctx context.Context, desc ocispec.Descriptor) error {
		if desc.Digest != root.Digest {
			if err := send(ctx, from, desc, func(body io.Reader) error { return r.remote.Push(ctx, desc, body) }); err != nil {
				return err
			}
		}
		return oras.SkipNode
	}
	err := oras.CopyGraph(ctx, from, r.remote, root, options)
	if err == nil {
		err = send(ctx, from, root, func(body io.Reader) error { return r.remote.PushReference(ctx, root, body, reference) })
	}
	if err != nil {
		return r.explain(ctx, err)
	}
	return nil
}

// send retries an upload, which the transport can't do, as it can't rewind a stream.
func send(ctx context.Context, from content.Fetcher, desc ocispec.Descriptor, push func(io.Reader) error) error {
	for attempt := 0; ; attempt++ {
		body, err := from.Fetch(ctx, desc)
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
	}
}

func uploadMayPass(err error) bool {
	if _, sourcesFault := errors.AsType[wordedError](err); sourcesFault {
		return false
	}
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return response.Method == http.MethodPut && (response.StatusCode == http.StatusTooManyRequests || response.StatusCode >= 500)
	}
	request, ok := errors.AsType[*url.Error](err)
	return ok && request.Op == "Put" && !request.Timeout()
}
