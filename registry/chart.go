package registry

import (
	"context"
	"fmt"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
	"kpkg.dev/kpkg/registry/cosign"
)

// AddChart puts a chart's archive in the cache, and opens it. The package's digest is that of the archive.
func (c *Client) AddChart(archive []byte, origin Origin) (*Package, error) {
	contents, err := pkgformat.UnpackChartArchive(archive)
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid chart: %w", origin.Reference, err)
	}
	sum := contents.Layers[0].Blob.Digest
	if _, cached := c.cache.Get(sum, pkgformat.MaxChartBytes); !cached {
		if err := c.put(sum, archive); err != nil {
			return nil, err
		}
	}
	itself := func(context.Context, ocispec.Descriptor) ([]byte, error) { return archive, nil }
	return &Package{
		Metadata: contents.Metadata, Digest: sum.String(), Origin: origin,
		client: c, contents: contents, source: itself, parts: []ocispec.Descriptor{contents.Layers[0].Blob},
	}, nil
}

// isBareChart reports whether the package is an archive with no OCI manifest.
func (p *Package) isBareChart() bool { return p.Digest == p.ProgramDigest() }

// ChartFiles returns the files of a package that is a chart.
func (p *Package) ChartFiles(ctx context.Context) (pkgformat.ChartFiles, error) {
	archive, err := p.Program(ctx)
	if err != nil {
		return nil, err
	}
	return pkgformat.ReadChartArchive(archive)
}

// Settings lists what can be set: by the package's schema or, for a chart, by its values.yaml.
func (p *Package) Settings(ctx context.Context) ([]pkgvalues.SettingDoc, error) {
	if p.Runtime == pkgformat.RuntimeChart {
		files, err := p.ChartFiles(ctx)
		if err != nil {
			return nil, err
		}
		return pkgvalues.ChartSettings(files["values.yaml"])
	}
	schema, err := pkgvalues.ParseSchema(p.Schema)
	if err != nil {
		return nil, err
	}
	return schema.Settings(), nil
}

// VerifyArchive checks that a key has signed an archive with `cosign sign-blob`. It calls fetch for the bundle unless that is cached.
func (c *Client) VerifyArchive(sum string, key cosign.PublicKey, fetch func() ([]byte, error)) error {
	signed := digest.Digest(sum)
	if c.cache.HasSignature(signatureName(signed, key), maxBundleBytes, func(data []byte) bool { return cosign.SignsBlob(data, signed, key) }) {
		return nil
	}
	data, err := fetch()
	if err != nil {
		return err
	}
	if !cosign.SignsBlob(data, signed, key) {
		return fmt.Errorf("it %w (%.19s): another key signed it, or it was tampered with; check the key with its publisher", ErrBadSignature, key.Fingerprint())
	}
	c.cache.PutSignature(signatureName(signed, key), data)
	return nil
}
