package registry

import (
	"context"
	"errors"
	"io"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"

	"kpkg.dev/kpkg/registry/transport"
)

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
		if d.fruitless++; d.fruitless > maxRetries || errors.Is(err, transport.ErrStalled) {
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
