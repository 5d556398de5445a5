package mirror

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

// AddFile adds what a file from [Bundle.WriteFile] holds. The file must stay open while the bundle is used.
func (c *Collector) AddFile(ctx context.Context, f *os.File) error {
	other, err := readFile(ctx, f)
	if registry.IsExplained(err) || errors.Is(err, pkgformat.ErrNewerFormat) {
		return err
	}
	if err != nil {
		return fmt.Errorf("can't use %s: %w; copy it again, or make it with `kpkg mirror PACKAGE --to FILE.tar`", f.Name(), err)
	}
	for _, p := range other.Packages {
		if err := c.addPackage(p); err != nil {
			return err
		}
	}
	for _, image := range other.Images {
		if c.hasImage(image.Name) {
			continue
		}
		if c.Platforms != nil {
			image, err = c.Platforms.narrow(ctx, image, c.Warn)
			if err != nil {
				return err
			}
		}
		c.Images = append(c.Images, image)
	}
	return nil
}

func readFile(ctx context.Context, f *os.File) (b Bundle, err error) {
	files, err := listTar(f)
	if err != nil {
		return b, err
	}
	var index ocispec.Index
	if file := files[ocispec.ImageIndexFile]; file == nil || file.Size() > maxFileIndexBytes || json.NewDecoder(file).Decode(&index) != nil {
		return b, errNotMirrorFile
	}
	if format, ok := index.Annotations[annotationFormat]; !ok {
		return b, errNotMirrorFile
	} else if format != fileFormat {
		return b, fmt.Errorf("%s has format %.20q, and this kpkg reads %s: %w", f.Name(), format, fileFormat, pkgformat.ErrNewerFormat)
	}
	from := content.FetcherFunc(func(_ context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
		file := files[registry.BlobPath(desc.Digest)]
		if file == nil {
			return nil, fmt.Errorf("it lacks its part %.19s", desc.Digest)
		}
		return io.NopCloser(io.NewSectionReader(file, 0, file.Size())), nil
	})
	for _, entry := range index.Manifests {
		graph := registry.NewGraph(f.Name(), entry, from)
		if name, ok := entry.Annotations[annotationImage]; ok {
			named, err := parseImage(name)
			if err != nil {
				return b, err
			}
			pinnedToOther := named.digest != "" && named.digest != graph.Digest()
			if registry.ValidateDigest(graph.Digest()) != nil || pinnedToOther {
				return b, fmt.Errorf("it holds other content for the image %s", name)
			}
			b.Images = append(b.Images, Image{name, graph, named})
		} else if sum, ok := entry.Annotations[annotationSigns]; ok {
			at := slices.IndexFunc(b.Packages, func(p Package) bool { return p.Digest() == sum })
			if at < 0 {
				return b, fmt.Errorf("it has a signature of %.19q, but not that package", sum)
			}
			b.Packages[at].Signatures = append(b.Packages[at].Signatures, graph)
		} else {
			meta, err := metadataOf(ctx, graph)
			if err != nil {
				return b, err
			}
			b.Packages = append(b.Packages, Package{Metadata: meta, Graph: graph})
		}
	}
	return b, nil
}

func metadataOf(ctx context.Context, graph registry.Graph) (pkgformat.Metadata, error) {
	read := func(desc ocispec.Descriptor) ([]byte, error) {
		return graph.Read(ctx, desc, max(pkgformat.MaxManifestBytes, pkgformat.MaxMetadataBytes))
	}
	root, err := read(graph.Root)
	if err != nil {
		return pkgformat.Metadata{}, err
	}
	contents, err := pkgformat.Unpack(root, read)
	return contents.Metadata, err
}

var errNotMirrorFile = errors.New("it is cut short, or is not a mirror's file")

// listTar finds where each file lies. No path in the archive is ever used on the disk.
func listTar(f *os.File) (map[string]*io.SectionReader, error) {
	files := map[string]*io.SectionReader{}
	archive := tar.NewReader(f)
	for range maxFileEntries {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, errNotMirrorFile
		}
		offset, err := f.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeReg {
			files[path.Clean(header.Name)] = io.NewSectionReader(f, offset, header.Size)
		}
	}
	return nil, fmt.Errorf("it has more than the limit of %d files", maxFileEntries)
}
