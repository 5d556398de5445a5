package mockregistry

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
)

// Manifest returns what a tag or a digest names, past all quirks.
func (r *Registry) Manifest(repository, reference string) (data []byte, exists bool) {
	answer := httptest.NewRecorder()
	r.store.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/v2/"+repository+"/manifests/"+reference, nil))
	return answer.Body.Bytes(), answer.Code == http.StatusOK
}

// AddImage stores an image with new content for some platforms, each OS/ARCH[/VARIANT], and returns its digest.
// For several it is an index, with an attestation of each, as BuildKit makes it.
func (r *Registry) AddImage(repository, tag string, platforms ...string) string {
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	for _, text := range platforms {
		parts := strings.Split(text+"/", "/")
		platform := ocispec.Platform{OS: parts[0], Architecture: parts[1], Variant: parts[2]}
		if len(platforms) == 1 {
			return r.addManifest(repository, tag, platform).Digest.String()
		}
		image := r.addManifest(repository, "", platform)
		attestation := r.addManifest(repository, "", ocispec.Platform{OS: "unknown", Architecture: "unknown"})
		attestation.Annotations = map[string]string{"vnd.docker.reference.digest": image.Digest.String()}
		index.Manifests = append(index.Manifests, image, attestation)
	}
	return r.putManifest(repository, tag, index.MediaType, encode(index)).Digest.String()
}

func (r *Registry) addManifest(repository, tag string, platform ocispec.Platform) ocispec.Descriptor {
	putBlob := func(mediaType string, data []byte) ocispec.Descriptor {
		desc := content.NewDescriptorFromBytes(mediaType, data)
		r.write(http.MethodPost, repository+"/blobs/uploads/?digest="+desc.Digest.String(), mediaType, data)
		return desc
	}
	desc := r.putManifest(repository, tag, ocispec.MediaTypeImageManifest, encode(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    putBlob(ocispec.MediaTypeImageConfig, encode(platform)),
		Layers:    []ocispec.Descriptor{putBlob(ocispec.MediaTypeImageLayer, []byte(rand.Text()))},
	}))
	desc.Platform = &platform
	return desc
}

func (r *Registry) putManifest(repository, tag, mediaType string, data []byte) ocispec.Descriptor {
	desc := content.NewDescriptorFromBytes(mediaType, data)
	if tag == "" {
		tag = desc.Digest.String()
	}
	r.write(http.MethodPut, repository+"/manifests/"+tag, mediaType, data)
	return desc
}

// write panics on a failure, which is a mistake in the test.
func (r *Registry) write(method, path, mediaType string, data []byte) {
	request, answer := httptest.NewRequest(method, "/v2/"+path, bytes.NewReader(data)), httptest.NewRecorder()
	request.Header.Set("Content-Type", mediaType)
	r.store.ServeHTTP(answer, request)
	if answer.Code != http.StatusCreated {
		panic(fmt.Sprintf("%s %s: %d %s", method, path, answer.Code, answer.Body))
	}
}

func encode[T ocispec.Index | ocispec.Manifest | ocispec.Platform](value T) []byte {
	data, _ := json.Marshal(value) // these types always encode
	return data
}
