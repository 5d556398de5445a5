package registry

import (
	"io"
	"path"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Download says how far one blob has come from a registry.
type Download struct {
	// Name is the last part of the address that it comes from.
	Name, Digest   string
	Received, Size int64
	// Over is set in the last report, whether or not all has arrived.
	Over bool
}

// reported returns a body that tells the client's Progress of each read.
func (r *repository) reported(body io.ReadCloser, desc ocispec.Descriptor) io.ReadCloser {
	if r.progress == nil {
		return body
	}
	b := &reportedBody{body, r.progress, Download{Name: path.Base(r.address), Digest: desc.Digest.String(), Size: desc.Size}}
	b.report(b.Download)
	return b
}

type reportedBody struct {
	io.ReadCloser
	report func(Download)
	Download
}

func (b *reportedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.Received += int64(n)
	b.report(b.Download)
	return n, err
}

func (b *reportedBody) Close() error {
	b.Over = true
	b.report(b.Download)
	return b.ReadCloser.Close()
}
