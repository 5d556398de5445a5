package pkgformat

import (
	"bytes"
	_ "crypto/sha256" // go-digest uses only the hashes that are linked in
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"kpkg.dev/kpkg/internal/message"
)

// The media types of an artifact.
const (
	ArtifactType      = "application/vnd.kpkg.package.v1"
	MediaTypeMetadata = "application/vnd.kpkg.package.config.v1+json"
	MediaTypeWASM     = "application/vnd.kpkg.program.v1.wasm+zstd"
	MediaTypeNative   = "application/vnd.kpkg.program.v1.native+zstd"
	// MediaTypeChart holds a chart's archive, and MediaTypeManifests a JSON list of objects.
	MediaTypeChart     = "application/vnd.kpkg.program.v1.chart+zstd"
	MediaTypeManifests = "application/vnd.kpkg.program.v1.manifests+zstd"
)

// Platform is a GOOS and a GOARCH.
type Platform struct{ OS, Arch string }

func (p Platform) String() string { return p.OS + "/" + p.Arch }

// PlatformWASM is the platform of a WASM program.
var PlatformWASM = Platform{"wasip1", "wasm"}

// Program is a package's executable for one platform, uncompressed.
type Program struct {
	Platform Platform
	Data     []byte
	// Smallest has it packed some 6% smaller, which takes a quarter of a second more and gives another digest.
	Smallest bool
}

// Layout is an artifact's blobs. Root describes its manifest or, for a native package, its index.
type Layout struct {
	Root  ocispec.Descriptor
	Blobs map[digest.Digest][]byte
}

// Pack lays out an artifact. The same input gives the same bytes.
func Pack(meta Metadata, programs []Program) (Layout, error) {
	meta.Format = meta.Runtime.Format()
	if err := meta.Validate(); err != nil {
		return Layout{}, err
	}
	most := MaxPlatforms
	if meta.Runtime != RuntimeNative {
		most = 1
	}
	if len(programs) == 0 || len(programs) > most {
		return Layout{}, fmt.Errorf("a %s package can't have %d programs", meta.Runtime, len(programs))
	}
	layout := Layout{Blobs: map[digest.Digest][]byte{}}
	config, err := layout.addJSON(MediaTypeMetadata, meta, MaxMetadataBytes)
	if err != nil {
		return Layout{}, fmt.Errorf("the metadata %w", err)
	}
	var manifests []ocispec.Descriptor
	for _, program := range programs {
		manifest, err := layout.addManifest(meta, config, program)
		if err != nil {
			return Layout{}, fmt.Errorf("the program for %s %w", program.Platform, err)
		}
		if meta.Runtime != RuntimeNative {
			layout.Root = manifest
			return layout, nil
		}
		manifest.Platform = &ocispec.Platform{OS: program.Platform.OS, Architecture: program.Platform.Arch}
		manifests = append(manifests, manifest)
	}
	slices.SortFunc(manifests, func(a, b ocispec.Descriptor) int {
		return strings.Compare(platformOf(a).String(), platformOf(b).String())
	})
	layout.Root, err = layout.addJSON(ocispec.MediaTypeImageIndex, ocispec.Index{
		Versioned:    specs.Versioned{SchemaVersion: 2},
		MediaType:    ocispec.MediaTypeImageIndex,
		ArtifactType: ArtifactType,
		Manifests:    manifests,
		Annotations:  annotations(meta),
	}, MaxManifestBytes)
	return layout, err
}

func (l Layout) addManifest(meta Metadata, config ocispec.Descriptor, program Program) (ocispec.Descriptor, error) {
	if len(program.Data) > MaxProgramBytes {
		return ocispec.Descriptor{}, fmt.Errorf("is larger than the limit of %s", message.Size(MaxProgramBytes))
	}
	level := zstd.SpeedBetterCompression
	if program.Smallest {
		level = zstd.SpeedBestCompression
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(level))
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	layer, err := l.add(programMediaType(meta.Runtime), encoder.EncodeAll(program.Data, nil), MaxCompressedBytes)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	return l.addJSON(ocispec.MediaTypeImageManifest, ocispec.Manifest{
		Versioned:    specs.Versioned{SchemaVersion: 2},
		MediaType:    ocispec.MediaTypeImageManifest,
		ArtifactType: ArtifactType,
		Config:       config,
		Layers:       []ocispec.Descriptor{layer},
		Annotations:  annotations(meta),
	}, MaxManifestBytes)
}

func (l Layout) addJSON(mediaType string, value any, limit int) (ocispec.Descriptor, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return ocispec.Descriptor{}, fmt.Errorf("can't be encoded: %w", err)
	}
	return l.add(mediaType, data, limit)
}

func (l Layout) add(mediaType string, data []byte, limit int) (ocispec.Descriptor, error) {
	if len(data) > limit {
		return ocispec.Descriptor{}, fmt.Errorf("is larger than the limit of %s", message.Size(limit))
	}
	desc := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	l.Blobs[desc.Digest] = data
	return desc, nil
}

// annotations are for registries' own pages; kpkg reads the config blob.
func annotations(meta Metadata) map[string]string {
	return map[string]string{ocispec.AnnotationTitle: meta.Name, ocispec.AnnotationVersion: meta.Version}
}

func programMediaType(runtime Runtime) string {
	switch runtime {
	case RuntimeNative:
		return MediaTypeNative
	case RuntimeChart:
		return MediaTypeChart
	case RuntimeManifests:
		return MediaTypeManifests
	}
	return MediaTypeWASM
}

func platformOf(desc ocispec.Descriptor) Platform {
	if desc.Platform == nil {
		return PlatformWASM
	}
	return Platform{desc.Platform.OS, desc.Platform.Architecture}
}

// Decompress returns the program in a layer.
func Decompress(layer []byte) ([]byte, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxProgramBytes), zstd.WithDecodeAllCapLimit(true))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	var header zstd.Header
	_ = header.Decode(layer) // decoding reports a bad one
	const slack = 64         // lets the decoder use its fastest code
	program, err := decoder.DecodeAll(layer, make([]byte, 0, min(header.FrameContentSize, MaxProgramBytes)+slack))
	// A layer needn't state its size. Measuring it first keeps one that is past the limit out of memory.
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) && decoder.Reset(bytes.NewReader(layer)) == nil {
		if size, _ := io.Copy(io.Discard, io.LimitReader(decoder, MaxProgramBytes+1)); size <= MaxProgramBytes && decoder.Reset(nil) == nil {
			program, err = decoder.DecodeAll(layer, make([]byte, 0, size+slack))
		}
	}
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return nil, fmt.Errorf("its program unpacks to more than the limit of %s", message.Size(MaxProgramBytes))
	}
	if err != nil {
		return nil, fmt.Errorf("its program can't be unpacked: %w", err)
	}
	return program, nil
}
