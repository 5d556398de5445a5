package registry

import (
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	orasregistry "oras.land/oras-go/v2/registry"
)

const dockerHub = "docker.io"

// image is a container image's name in full. It has a tag, a digest or both.
type image struct{ host, path, tag, digest string }

// parseImage fills in what a container runtime does: Docker Hub, its library, and "latest".
func parseImage(text string) (image, error) {
	base, sum, pinned := strings.Cut(text, "@")
	parsed, err := name.NewTag(base, name.WithDefaultTag(""))
	badDigest := pinned && ValidateDigest(sum) != nil
	if err != nil || badDigest {
		return image{}, fmt.Errorf("%.200q is not the name of a container image", text)
	}
	i := image{parsed.RegistryStr(), parsed.RepositoryStr(), parsed.TagStr(), sum}
	if i.host == name.DefaultRegistry {
		i.host = dockerHub
	}
	if i.tag == "" && !pinned {
		i.tag = name.DefaultTag
	}
	if _, err := orasregistry.ParseReference("mirror.example/" + i.mirrorPath() + i.tagSuffix()); err != nil {
		return image{}, fmt.Errorf("%.200q is not the name of a container image", text)
	}
	return i, nil
}

// mirrorPath is the image's place below a mirror. It keeps the host, so that no two images share one.
func (i image) mirrorPath() string {
	host := strings.Trim(strings.Map(func(r rune) rune {
		if r == ':' || r == '[' || r == ']' {
			return '-'
		}
		return r
	}, strings.ToLower(i.host)), "-")
	return "images/" + host + "/" + i.path
}

func (i image) tagSuffix() string {
	if i.tag == "" {
		return ""
	}
	return ":" + i.tag
}
