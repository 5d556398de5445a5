package registry

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"kpkg.dev/kpkg/pkgformat"
)

// A shipment's file is a tar of an OCI layout. These annotations of its index.json say what is what.
const (
	annotationFormat = "dev.kpkg.mirror.format"
	annotationImage  = "dev.kpkg.mirror.image" // the name that packages use
	annotationSigns  = "dev.kpkg.mirror.signs" // the digest of a package listed earlier

	shipmentFormat        = "1"
	maxShipmentEntries    = 1_000_000
	maxShipmentIndexBytes = 32 << 20
)

// WriteFile saves the shipment, whole or not at all, and tells starting of each part.
func (s Shipment) WriteFile(ctx context.Context, name string, starting func(what string)) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("can't write %s: it is not a regular file; choose another name", name)
	}
	f, err := os.CreateTemp(filepath.Dir(name), ".partial-*")
	if err != nil {
		return fmt.Errorf("can't write %s: %w", name, errors.Unwrap(err))
	}
	err = s.write(ctx, f, starting)
	if err == nil {
		err = errors.Join(f.Chmod(0o644), f.Sync())
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), name)
	}
	if err == nil {
		return nil
	}
	_ = os.Remove(f.Name()) // the first fault is the one to tell
	if sourcesFault, ok := errors.AsType[wordedError](err); ok {
		return sourcesFault
	}
	return fmt.Errorf("can't write %s: %w", name, err)
}

func (s Shipment) write(ctx context.Context, to io.Writer, starting func(string)) error {
	w := &layoutWriter{tar.NewWriter(to), map[digest.Digest]bool{}}
	index := ocispec.Index{
		Versioned:   specs.Versioned{SchemaVersion: 2},
		MediaType:   ocispec.MediaTypeImageIndex,
		Annotations: map[string]string{annotationFormat: shipmentFormat},
	}
	add := func(from checkedSource, root ocispec.Descriptor, annotations map[string]string) error {
		root.Annotations = annotations
		index.Manifests = append(index.Manifests, root)
		return w.copy(ctx, from, bare(root))
	}
	for _, p := range s.Packages {
		starting(p.Name + " " + p.FullVersion())
		err := add(p.from, p.root, map[string]string{ocispec.AnnotationRefName: p.Name + ":" + p.Tag()})
		for i := 0; err == nil && i < len(p.signatures); i++ {
			err = add(p.from, p.signatures[i], map[string]string{annotationSigns: p.Digest()})
		}
		if err != nil {
			return err
		}
	}
	for _, i := range s.Images {
		starting("the image " + i.Name)
		if err := add(i.from, i.root, map[string]string{ocispec.AnnotationRefName: i.Name, annotationImage: i.Name}); err != nil {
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

// copy goes through a graph in order, so that the same shipment gives the same bytes.
func (w *layoutWriter) copy(ctx context.Context, from checkedSource, desc ocispec.Descriptor) error {
	if w.written[desc.Digest] || isForeign(desc) {
		return nil
	}
	if err := context.Cause(ctx); err != nil {
		return wordedError{err}
	}
	body, err := from.Fetch(ctx, desc)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }() // only read
	// Successors reads only a manifest, which is then fetched just once.
	var manifest bytes.Buffer
	children, err := content.Successors(ctx, content.FetcherFunc(func(context.Context, ocispec.Descriptor) (io.ReadCloser, error) {
		if desc.Size > maxImageManifestBytes {
			return nil, fmt.Errorf("its manifest is larger than the limit of %d MiB", maxImageManifestBytes>>20)
		}
		return io.NopCloser(io.TeeReader(body, &manifest)), nil
	}), desc)
	if err != nil {
		return describe(from.subject, err)
	}
	w.written[desc.Digest] = true
	err = w.add(BlobPath(desc.Digest), desc.Size, io.MultiReader(&manifest, body))
	for i := 0; err == nil && i < len(children); i++ {
		err = w.copy(ctx, from, children[i])
	}
	return err
}

const maxImageManifestBytes = 4 << 20

// isForeign reports whether a layer is one that registries don't hold, as in old Windows images.
func isForeign(desc ocispec.Descriptor) bool {
	return strings.Contains(desc.MediaType, ".nondistributable.") || strings.Contains(desc.MediaType, ".rootfs.foreign.")
}

// AddFile adds what a file from [Shipment.WriteFile] holds. The file must stay open while the shipment is used.
func (s *Shipment) AddFile(ctx context.Context, f *os.File) error {
	other, err := readShipment(ctx, f)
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

func readShipment(ctx context.Context, f *os.File) (s Shipment, err error) {
	files, err := listTar(f)
	if err != nil {
		return s, err
	}
	var index ocispec.Index
	if file := files[ocispec.ImageIndexFile]; file == nil || file.Size() > maxShipmentIndexBytes || json.NewDecoder(file).Decode(&index) != nil {
		return s, errNotShipment
	}
	if format, ok := index.Annotations[annotationFormat]; !ok {
		return s, errNotShipment
	} else if format != shipmentFormat {
		return s, worded("%s has format %.20q, and this kpkg reads %s: %w", f.Name(), format, shipmentFormat, pkgformat.ErrNewerFormat)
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
			if ValidateDigest(load.Digest()) != nil || named.digest != "" && named.digest != load.Digest() {
				return s, fmt.Errorf("it holds other content for the image %s", name)
			}
			s.Images = append(s.Images, ShippedImage{name, load, named})
		} else if sum, ok := entry.Annotations[annotationSigns]; ok {
			at := slices.IndexFunc(s.Packages, func(p ShippedPackage) bool { return p.Digest() == sum })
			if at < 0 {
				return s, fmt.Errorf("it has a signature of %.19q, but not that package", sum)
			}
			s.Packages[at].signatures = append(s.Packages[at].signatures, load.root)
		} else {
			meta, err := load.metadata(ctx)
			if err != nil {
				return s, err
			}
			s.Packages = append(s.Packages, ShippedPackage{Metadata: meta, cargo: load})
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

var errNotShipment = errors.New("it is cut short, or is not a mirror's file")

// listTar finds where each file lies. No path in the archive is ever used on the disk.
func listTar(f *os.File) (map[string]*io.SectionReader, error) {
	files := map[string]*io.SectionReader{}
	archive := tar.NewReader(f)
	for range maxShipmentEntries {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, errNotShipment
		}
		offset, err := f.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeReg {
			files[path.Clean(header.Name)] = io.NewSectionReader(f, offset, header.Size)
		}
	}
	return nil, fmt.Errorf("it has more than the limit of %d files", maxShipmentEntries)
}
