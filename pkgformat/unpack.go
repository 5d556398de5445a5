package pkgformat

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"kpkg.dev/kpkg/internal/message"
)

// ErrNotPackage marks OCI content of another kind, such as an image.
var ErrNotPackage = errors.New("not a kpkg package")

// Contents is an artifact as read, short of its programs.
type Contents struct {
	Metadata Metadata
	Layers   []Layer
}

// Layer describes the compressed program for one platform.
type Layer struct {
	Platform Platform
	Blob     ocispec.Descriptor
}

// Select returns the program that can run on a host.
func (c Contents) Select(host Platform) (ocispec.Descriptor, error) {
	var built []string
	for _, layer := range c.Layers {
		if c.Metadata.Runtime != RuntimeNative || layer.Platform == host {
			return layer.Blob, nil
		}
		built = append(built, layer.Platform.String())
	}
	return ocispec.Descriptor{}, fmt.Errorf("%s %s has no program for %s, only for %q: run kpkg on one of those",
		c.Metadata.Name, c.Metadata.FullVersion(), host, built)
}

// ociNode holds the fields of both an OCI manifest and an index.
type ociNode struct {
	ocispec.Manifest
	Manifests []ocispec.Descriptor `json:"manifests"`
}

// Unpack reads the artifact whose manifest or index is root. Fetch must return
// verified content; it is asked only for descriptors within the limits, and
// never for a program.
func Unpack(root []byte, fetch func(ocispec.Descriptor) ([]byte, error)) (Contents, error) {
	top, err := parseNode(root)
	if err != nil {
		return Contents{}, err
	}
	if top.Config.MediaType == MediaTypeHelmConfig {
		return unpackHelm(top, fetch)
	}
	manifests, platforms, runtime := []ociNode{top}, []Platform{PlatformWASM}, RuntimeWASM
	if len(top.Manifests) > MaxPlatforms {
		return Contents{}, fmt.Errorf("it has more than the limit of %d platforms", MaxPlatforms)
	}
	if len(top.Manifests) > 0 {
		manifests, platforms, runtime = nil, nil, RuntimeNative
	}
	for _, desc := range top.Manifests {
		data, err := fetchWithin(fetch, desc, "manifest", MaxManifestBytes)
		if err != nil {
			return Contents{}, err
		}
		manifest, err := parseNode(data)
		if err != nil {
			return Contents{}, err
		}
		manifests, platforms = append(manifests, manifest), append(platforms, platformOf(desc))
	}
	config := manifests[0].Config
	data, err := fetchWithin(fetch, config, "metadata", MaxMetadataBytes)
	if err != nil {
		return Contents{}, err
	}
	var contents Contents
	contents.Metadata, err = ParseMetadata(data)
	if err != nil {
		return Contents{}, err
	}
	if runtime == RuntimeWASM && contents.Metadata.Runtime.Declarative() {
		runtime = contents.Metadata.Runtime
	}
	if contents.Metadata.Runtime != runtime {
		return Contents{}, fmt.Errorf("its runtime is %s, but it is laid out as %s", contents.Metadata.Runtime, runtime)
	}
	for i, manifest := range manifests {
		if manifest.Config.Digest != config.Digest {
			return Contents{}, errors.New("its platforms have different metadata")
		}
		if len(manifest.Layers) == 0 || manifest.Layers[0].MediaType != programMediaType(runtime) {
			return Contents{}, fmt.Errorf("it has no %s program", runtime)
		}
		if err := checkDescriptor(manifest.Layers[0], "program", MaxCompressedBytes); err != nil {
			return Contents{}, err
		}
		contents.Layers = append(contents.Layers, Layer{platforms[i], manifest.Layers[0]})
	}
	return contents, nil
}

func parseNode(data []byte) (ociNode, error) {
	var node ociNode
	if err := json.Unmarshal(data, &node); err != nil {
		return node, fmt.Errorf("its manifest is not valid: %w", err)
	}
	switch {
	case node.ArtifactType == ArtifactType, node.Config.MediaType == MediaTypeHelmConfig:
		return node, nil
	case strings.HasPrefix(node.ArtifactType, strings.TrimSuffix(ArtifactType, "1")):
		return node, fmt.Errorf("the package has the newer type %.80q: %w", node.ArtifactType, ErrNewerFormat)
	case node.ArtifactType == "":
		return node, fmt.Errorf("a container image or other OCI content, %w", ErrNotPackage)
	}
	return node, fmt.Errorf("an artifact of type %.80q, %w", node.ArtifactType, ErrNotPackage)
}

func fetchWithin(fetch func(ocispec.Descriptor) ([]byte, error), desc ocispec.Descriptor, what string, limit int) ([]byte, error) {
	if err := checkDescriptor(desc, what, limit); err != nil {
		return nil, err
	}
	return fetch(desc)
}

func checkDescriptor(desc ocispec.Descriptor, what string, limit int) error {
	if desc.Digest.Validate() != nil || desc.Digest.Algorithm() != digest.SHA256 || desc.Size < 0 {
		return fmt.Errorf("its %s has no valid SHA-256 digest and size", what)
	}
	if desc.Size > int64(limit) {
		return fmt.Errorf("its %s is larger than the limit of %s", what, message.Size(limit))
	}
	return nil
}
