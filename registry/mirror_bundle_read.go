package registry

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
)

// AddFile adds what a file from [MirrorBundle.WriteFile] holds. The file must stay open while the bundle is used.
func (s *MirrorBundle) AddFile(ctx context.Context, f *os.File) error {
	other, err := readMirrorFile(ctx, f)
	if _, isWorded := errors.AsType[wordedError](err); isWorded {
		return err
	}
	if err != nil {
		return fmt.Errorf("can't use %s: %w; copy it again, or make it with `kpkg mirror PACKAGE --to FILE.tar`", f.Name(), err)
	}
	for _, p := range other.Packages {
		if err := s.addPackage(p); err != nil {
			return err
		}
	}
	for _, i := range other.Images {
		if !s.hasImage(i.Name) {
			s.Images = append(s.Images, i)
		}
	}
	return nil
}

func readMirrorFile(ctx context.Context, f *os.File) (s MirrorBundle, err error) {
	files, err := listTar(f)
	if err != nil {
		return s, err
	}
	var index ocispec.Index
	if file := files[ocispec.ImageIndexFile]; file == nil || file.Size() > maxMirrorFileIndexBytes || json.NewDecoder(file).Decode(&index) != nil {
		return s, errNotMirrorFile
	}
	if format, ok := index.Annotations[annotationFormat]; !ok {
		return s, errNotMirrorFile
	} else if format != mirrorFileFormat {
		return s, worded("%s has format %.20q, and this kpkg reads %s: %w", f.Name(), format, mirrorFileFormat, pkgformat.ErrNewerFormat)
	}
	from := checkedSource{f.Name(), content.FetcherFunc(func(_ context.Context, desc ocispec.Descriptor) (io.ReadCloser, error) {
		file := files[BlobPath(desc.Digest)]
		if file == nil {
			return nil, fmt.Errorf("it lacks its part %.19s", desc.Digest)
		}
		return io.NopCloser(io.NewSectionReader(file, 0, file.Size())), nil
	})}
	for _, entry := range index.Manifests {
		load := cargo{bare(entry), from}
		if name, ok := entry.Annotations[annotationImage]; ok {
			named, err := parseImage(name)
			if err != nil {
				return s, err
			}
			pinnedToOther := named.digest != "" && named.digest != load.Digest()
			if ValidateDigest(load.Digest()) != nil || pinnedToOther {
				return s, fmt.Errorf("it holds other content for the image %s", name)
			}
			s.Images = append(s.Images, BundledImage{name, load, named})
		} else if sum, ok := entry.Annotations[annotationSigns]; ok {
			at := slices.IndexFunc(s.Packages, func(p BundledPackage) bool { return p.Digest() == sum })
			if at < 0 {
				return s, fmt.Errorf("it has a signature of %.19q, but not that package", sum)
			}
			s.Packages[at].signatures = append(s.Packages[at].signatures, load.root)
		} else {
			meta, err := load.metadata(ctx)
			if err != nil {
				return s, err
			}
			s.Packages = append(s.Packages, BundledPackage{Metadata: meta, cargo: load})
		}
	}
	return s, nil
}

func (c cargo) metadata(ctx context.Context) (pkgformat.Metadata, error) {
	read := func(desc ocispec.Descriptor) ([]byte, error) {
		if desc.Size > max(pkgformat.MaxManifestBytes, pkgformat.MaxMetadataBytes) {
			return nil, fmt.Errorf("its part %.19q is too large", desc.Digest)
		}
		return content.FetchAll(ctx, c.from, desc)
	}
	root, err := read(c.root)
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
	for range maxMirrorFileEntries {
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
	return nil, fmt.Errorf("it has more than the limit of %d files", maxMirrorFileEntries)
}
