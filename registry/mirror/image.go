package mirror

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	orasregistry "oras.land/oras-go/v2/registry"

	"kpkg.dev/kpkg/registry"
)

// maxFlatNameLength bounds the readable part of a flat path, as a whole name may have only 255 characters.
const maxFlatNameLength = 48

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)

// imageName is a container image's name in full. It has a tag, a digest or both.
type imageName struct{ host, path, tag, digest string }

// parseImage fills in what a container runtime does: Docker Hub, its library, and "latest".
func parseImage(text string) (imageName, error) {
	base, sum, pinned := strings.Cut(text, "@")
	parsed, err := name.NewTag(base, name.WithDefaultTag(""))
	badDigest := pinned && registry.ValidateDigest(sum) != nil
	if err != nil || badDigest {
		return imageName{}, fmt.Errorf("%.200q is not the name of a container image", text)
	}
	i := imageName{parsed.RegistryStr(), parsed.RepositoryStr(), parsed.TagStr(), sum}
	if i.host == name.DefaultRegistry {
		i.host = registry.DockerHub
	}
	if i.tag == "" && !pinned {
		i.tag = name.DefaultTag
	}
	if _, err := orasregistry.ParseReference("mirror.example/" + i.nestedPath() + i.tagSuffix()); err != nil {
		return imageName{}, fmt.Errorf("%.200q is not the name of a container image", text)
	}
	return i, nil
}

// nestedPath is the image's place below a mirror. It keeps the host, so that no two images share one.
func (i imageName) nestedPath() string {
	host := strings.Trim(strings.Map(func(r rune) rune {
		if r == ':' || r == '[' || r == ']' {
			return '-'
		}
		return r
	}, strings.ToLower(i.host)), "-")
	return "images/" + host + "/" + i.path
}

// flatPath is one level deep. The hash of the full name keeps images apart, and no package's name has an underscore.
func (i imageName) flatPath() string {
	readable := notAlphanumeric.ReplaceAllString(path.Base(i.path), "-")
	readable = strings.Trim(readable[:min(len(readable), maxFlatNameLength)], "-")
	sum := sha256.Sum256([]byte(strings.ToLower(i.host) + "/" + i.path))
	return fmt.Sprintf("%s_%x", readable, sum[:8])
}

func (i imageName) tagSuffix() string {
	if i.tag == "" {
		return ""
	}
	return ":" + i.tag
}
