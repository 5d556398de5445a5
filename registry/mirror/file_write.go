package mirror

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"kpkg.dev/kpkg/internal/wholefile"
	"kpkg.dev/kpkg/registry"
)

// A bundle's file is a tar of an OCI layout. These annotations of its index.json say what is what.
const (
	annotationFormat = "dev.kpkg.mirror.format"
	annotationImage  = "dev.kpkg.mirror.image" // the name that packages use
	annotationSigns  = "dev.kpkg.mirror.signs" // the digest of a package listed earlier

	fileFormat        = "1"
	maxFileEntries    = 1_000_000
	maxFileIndexBytes = 32 << 20
)

// WriteFile saves the bundle, whole or not at all, and tells starting of each part.
func (b Bundle) WriteFile(ctx context.Context, name string, starting func(what string)) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("can't write %s: it is not a regular file; choose another name", name)
	}
	err := wholefile.Fill(name, 0o644, func(f *os.File) error {
		if err := b.write(ctx, f, starting); err != nil {
			return err
		}
		return errors.Join(f.Chmod(0o644), f.Sync())
	})
	if err == nil || registry.IsExplained(err) || ctx.Err() != nil {
		return err
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Op == "open" {
		err = pathErr.Err // its path is that of the partial file
	}
	return fmt.Errorf("can't write %s: %w", name, err)
}

func (b Bundle) write(ctx context.Context, to io.Writer, starting func(string)) error {
	w := &layoutWriter{tar.NewWriter(to), map[digest.Digest]bool{}}
	index := ocispec.Index{
		Versioned:   specs.Versioned{SchemaVersion: 2},
		MediaType:   ocispec.MediaTypeImageIndex,
		Annotations: map[string]string{annotationFormat: fileFormat},
	}
	add := func(graph registry.Graph, annotations map[string]string) error {
		root := graph.Root
		root.Annotations = annotations
		index.Manifests = append(index.Manifests, root)
		return w.copy(ctx, graph, graph.Root)
	}
	for _, p := range b.Packages {
		starting(p.Name + " " + p.FullVersion())
		err := add(p.Graph, map[string]string{ocispec.AnnotationRefName: p.Name + ":" + p.Tag()})
		for i := 0; err == nil && i < len(p.Signatures); i++ {
			err = add(p.Signatures[i], map[string]string{annotationSigns: p.Digest()})
		}
		if err != nil {
			return err
		}
	}
	for _, i := range b.Images {
		starting("the image " + i.Name)
		if err := add(i.Graph, map[string]string{ocispec.AnnotationRefName: i.Name, annotationImage: i.Name}); err != nil {
			return err
		}
	}
	if err := w.addJSON(ocispec.ImageLayoutFile, ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion}); err != nil {
		return err
	}
	// Last, so that a file that is cut short lacks it.
	if err := w.addJSON(ocispec.ImageIndexFile, index); err != nil {
		return err
	}
	return w.archive.Close()
}

// layoutWriter streams blobs into a tar, each once.
type layoutWriter struct {
	archive *tar.Writer
	written map[digest.Digest]bool
}

func (w *layoutWriter) add(name string, size int64, body io.Reader) error {
	if err := w.archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(w.archive, body)
	return err
}

func (w *layoutWriter) addJSON(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.add(name, int64(len(data)), bytes.NewReader(data))
}

// copy goes through a graph in order, so that the same bundle gives the same bytes.
func (w *layoutWriter) copy(ctx context.Context, from registry.Graph, desc ocispec.Descriptor) error {
	if w.written[desc.Digest] || isForeign(desc) {
		return nil
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	body, err := from.Fetch(ctx, desc)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }() // only read
	// Successors reads only a manifest, which is then fetched just once.
	var manifest bytes.Buffer
	children, err := content.Successors(ctx, content.FetcherFunc(func(context.Context, ocispec.Descriptor) (io.ReadCloser, error) {
		if desc.Size > registry.MaxImageManifestBytes {
			return nil, fmt.Errorf("its manifest is larger than the limit of %d MiB", registry.MaxImageManifestBytes>>20)
		}
		return io.NopCloser(io.TeeReader(body, &manifest)), nil
	}), desc)
	if err != nil {
		return from.Broken(err)
	}
	w.written[desc.Digest] = true
	err = w.add(registry.BlobPath(desc.Digest), desc.Size, io.MultiReader(&manifest, body))
	for i := 0; err == nil && i < len(children); i++ {
		err = w.copy(ctx, from, children[i])
	}
	return err
}

// isForeign reports whether a layer is one that registries don't hold, as in old Windows images.
func isForeign(desc ocispec.Descriptor) bool {
	return strings.Contains(desc.MediaType, ".nondistributable.") || strings.Contains(desc.MediaType, ".rootfs.foreign.")
}
