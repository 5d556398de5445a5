package registry

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"kpkg.dev/kpkg/internal/wholefile"
	"kpkg.dev/kpkg/pkgformat"
)

const maxArchiveEntries = 1000

// Artifact is a whole package in memory.
type Artifact struct {
	pkgformat.Metadata
	Digest string

	layout pkgformat.Layout
}

// NewArtifact packs metadata and programs.
func NewArtifact(meta pkgformat.Metadata, programs []pkgformat.Program) (*Artifact, error) {
	layout, err := pkgformat.Pack(meta, programs)
	if err != nil {
		return nil, err
	}
	return fromLayout(layout)
}

// fromLayout checks that blobs, each known to match its digest, make a whole package.
func fromLayout(layout pkgformat.Layout) (*Artifact, error) {
	a := &Artifact{Digest: layout.Root.Digest.String(), layout: layout}
	root, err := a.blob(layout.Root)
	if err != nil {
		return nil, err
	}
	if len(root) > pkgformat.MaxManifestBytes {
		return nil, fmt.Errorf("its manifest is larger than the limit of %d MiB", pkgformat.MaxManifestBytes>>20)
	}
	contents, err := pkgformat.Unpack(root, a.blob)
	if err != nil {
		return nil, err
	}
	for _, layer := range contents.Layers {
		if _, err := a.blob(layer.Blob); err != nil {
			return nil, err
		}
	}
	a.Metadata = contents.Metadata
	return a, nil
}

func (a *Artifact) String() string { return a.Name + " " + a.FullVersion() }

func (a *Artifact) root() []byte { return a.layout.Blobs[a.layout.Root.Digest] }

func (a *Artifact) blob(desc ocispec.Descriptor) ([]byte, error) {
	data, ok := a.layout.Blobs[desc.Digest]
	if !ok || int64(len(data)) != desc.Size {
		return nil, fmt.Errorf("it lacks its part %.19q", desc.Digest)
	}
	return data, nil
}

func (a *Artifact) fetch(_ context.Context, desc ocispec.Descriptor) ([]byte, error) {
	return a.blob(desc)
}

// Blobs returns the artifact's content by [BlobPath]. The bytes must not be changed.
func (a *Artifact) Blobs() map[string][]byte {
	files := make(map[string][]byte, len(a.layout.Blobs))
	for sum, data := range a.layout.Blobs {
		files[BlobPath(sum)] = data
	}
	return files
}

// WriteFile saves the artifact as a .kpkg file: a tar of an OCI layout, the same bytes each time.
func (a *Artifact) WriteFile(name string) error {
	data, err := a.archive()
	if err != nil {
		return err
	}
	if info, statErr := os.Lstat(name); statErr == nil && !info.Mode().IsRegular() {
		err = os.WriteFile(name, data, 0o644) // a rename would replace the link or device itself
	} else {
		err = wholefile.Fill(name, 0o644, func(f *os.File) error {
			_, err := f.Write(data)
			return errors.Join(err, f.Chmod(0o644))
		})
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return fmt.Errorf("can't write %s: %w", name, err)
	}
	return nil
}

func (a *Artifact) archive() ([]byte, error) {
	root := a.layout.Root
	root.Annotations = map[string]string{ocispec.AnnotationRefName: a.Tag()}
	index, err := json.Marshal(ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageIndex,
		Manifests: []ocispec.Descriptor{root},
	})
	if err != nil {
		return nil, err
	}
	files := a.Blobs()
	files[ocispec.ImageIndexFile] = index
	files[ocispec.ImageLayoutFile] = []byte(`{"imageLayoutVersion":"` + ocispec.ImageLayoutVersion + `"}`)
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name])), Format: tar.FormatUSTAR}); err != nil {
			return nil, err
		}
		if _, err := w.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err = w.Close()
	return out.Bytes(), err
}

// ReadFile reads and verifies a .kpkg file.
func ReadFile(name string) (*Artifact, error) {
	info, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w: there is no file %s; check the path", ErrNoPackage, name)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, describe(name, fmt.Errorf("not a regular file, so %w", pkgformat.ErrNotPackage))
	case info.Size() > pkgformat.MaxArchiveBytes:
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB for a package", name, pkgformat.MaxArchiveBytes>>20)
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // only read
	artifact, err := readArchive(f, info.Size())
	if err != nil {
		return nil, describe(name, err)
	}
	return artifact, nil
}

// readArchive takes no path from the archive to the disk: blobs are kept in memory, by digest.
func readArchive(r io.Reader, size int64) (*Artifact, error) {
	errCutShort := errors.New("the file is cut short or damaged")
	layout := pkgformat.Layout{Blobs: map[digest.Digest][]byte{}}
	var index ocispec.Index
	archive := tar.NewReader(r)
	for entries := 0; ; entries++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		switch {
		case err != nil && entries == 0:
			return nil, pkgformat.ErrNotPackage
		case err != nil || header.Size > size:
			return nil, errCutShort
		case entries == maxArchiveEntries:
			return nil, fmt.Errorf("it has more than the limit of %d files", maxArchiveEntries)
		case header.Typeflag != tar.TypeReg:
			continue
		}
		size -= header.Size // sparse entries can claim more than the file holds
		data := make([]byte, header.Size)
		if _, err := io.ReadFull(archive, data); err != nil {
			return nil, errCutShort
		}
		name := path.Clean(header.Name)
		if encoded, ok := strings.CutPrefix(name, "blobs/sha256/"); ok && ValidateDigest("sha256:"+encoded) == nil {
			sum := digest.NewDigestFromEncoded(digest.SHA256, encoded)
			if digest.FromBytes(data) != sum {
				return nil, mismatch(sum)
			}
			layout.Blobs[sum] = data
		} else if name == ocispec.ImageIndexFile && (len(data) > pkgformat.MaxManifestBytes || json.Unmarshal(data, &index) != nil) {
			return nil, errors.New("its index.json is not valid")
		}
	}
	switch {
	case len(index.Manifests) == 0 && len(layout.Blobs) == 0:
		return nil, pkgformat.ErrNotPackage
	case len(index.Manifests) == 0:
		return nil, errCutShort
	}
	// Later entries are left for what refers to the package, such as signatures.
	root := index.Manifests[0]
	layout.Root = ocispec.Descriptor{MediaType: root.MediaType, Digest: root.Digest, Size: root.Size}
	return fromLayout(layout)
}
