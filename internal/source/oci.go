package source

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"kpkg.dev/kpkg/registry"
)

// orasUnpack marks a layer in which ORAS has packed a folder.
const orasUnpack = "io.deis.oras.content.unpack"

// ociRemote reads an artifact as `oras push` or `flux push artifact` makes it.
type ociRemote struct {
	client  *registry.Client
	address Address
	graph   registry.Graph
}

func (r *ociRemote) close() {}

func (r *ociRemote) resolve(ctx context.Context) (_ string, err error) {
	r.graph, err = r.client.Locate(ctx, r.address.URL, r.address.URL, r.address.target())
	if errors.Is(err, registry.ErrNoVersion) {
		err = fmt.Errorf("the registry has no %s there: check the name and the tag", r.address.target())
	}
	if refused, isRefused := errors.AsType[*registry.RefusedError](err); isRefused && refused.Kind == registry.RefusedAccess {
		err = fmt.Errorf("%w\nThe agent takes its logins from the Secret that sync.registrySecret names", err)
	}
	return r.graph.Digest(), err
}

func (r *ociRemote) download(ctx context.Context, _ string, to *treeWriter) (string, error) {
	data, err := r.graph.Read(ctx, r.graph.Root, registry.MaxImageManifestBytes)
	if err != nil {
		return "", err
	}
	var manifest ocispec.Manifest
	if json.Unmarshal(data, &manifest) != nil || len(manifest.Layers) == 0 {
		return "", errors.New("it holds no files: push them with `oras push`")
	}
	for _, layer := range manifest.Layers {
		if err := r.extract(ctx, layer, to); err != nil {
			return "", err
		}
	}
	return manifest.Annotations[ocispec.AnnotationRevision], nil
}

func (r *ociRemote) extract(ctx context.Context, layer ocispec.Descriptor, to *treeWriter) error {
	title := layer.Annotations[ocispec.AnnotationTitle]
	isArchive := layer.Annotations[orasUnpack] == "true" || (title == "" && strings.HasSuffix(layer.MediaType, "gzip"))
	switch {
	case layer.Size > MaxBytes:
		return errTooLarge
	case !isArchive && title == "":
		return fmt.Errorf("it holds a layer of the type %.100q, and no files: push them with `oras push`", layer.MediaType)
	}
	body, err := r.graph.Fetch(ctx, layer)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }() // only read
	if isArchive {
		err = untar(body, to)
	} else {
		err = to.file(title, body)
	}
	if err == nil {
		// The digest is checked at the last byte.
		_, err = io.Copy(io.Discard, body)
	}
	return err
}

func untar(compressed io.Reader, to *treeWriter) error {
	plain, err := gzip.NewReader(compressed)
	if err != nil {
		return fmt.Errorf("a layer is not a gzipped tar archive: %w", err)
	}
	archive := tar.NewReader(&limitedReader{Reader: plain})
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case header.Typeflag == tar.TypeReg:
			err = to.file(header.Name, archive)
		case header.Typeflag == tar.TypeSymlink:
			err = to.link(header.Name, header.Linkname)
		case header.Typeflag == tar.TypeLink:
			err = fmt.Errorf("%.100q is a hard link: pack it with tar's --hard-dereference", header.Name)
		}
		if err != nil {
			return err
		}
	}
}
