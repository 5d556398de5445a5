package mirror

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"kpkg.dev/kpkg/registry"
)

// annotationAttests is how BuildKit ties an attestation in an index to the image that it is about.
const annotationAttests = "vnd.docker.reference.digest"

// platform is OS/ARCH/VARIANT. In a choice, a part that is empty matches any.
type platform struct{ os, arch, variant string }

// Platforms is a choice of an image's platforms.
type Platforms []platform

var (
	platformPattern = regexp.MustCompile(`^([a-z0-9]+)(?:/([a-z0-9_]+)(?:/([a-z0-9.]+))?)?$`)
	// unameArchs are what `uname -m` calls an architecture.
	unameArchs = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}
	// defaultVariants are meant where an image names none.
	defaultVariants = map[string]string{"amd64": "v1", "arm64": "v8", "arm": "v7"}
)

// ParsePlatforms reads texts of the form OS[/ARCH[/VARIANT]], or "all". It returns nil for none.
func ParsePlatforms(texts []string) (Platforms, error) {
	var platforms Platforms
	for _, text := range texts {
		parts := platformPattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
		switch {
		case parts == nil:
			return nil, fmt.Errorf("%.60q is not a platform: write OS[/ARCH[/VARIANT]], as in linux/arm64, or all", text)
		case parts[0] == "all":
			platforms = append(platforms, platform{})
		default:
			platforms = append(platforms, platform{parts[1], cmp.Or(unameArchs[parts[2]], parts[2]), parts[3]})
		}
	}
	return platforms, nil
}

func platformOf(p ocispec.Platform) platform { return platform{p.OS, p.Architecture, p.Variant} }

func (p platform) String() string { return path.Join(p.os, p.arch, p.variant) }

func (p platform) matches(actual platform) bool {
	fits := func(want, have string) bool { return want == "" || want == have }
	return fits(p.os, actual.os) && fits(p.arch, actual.arch) && fits(p.variant, cmp.Or(actual.variant, defaultVariants[actual.arch]))
}

func (ps Platforms) match(actual platform) bool {
	return slices.ContainsFunc(ps, func(p platform) bool { return p.matches(actual) })
}

// absentFrom returns the choices that match none of an image's platforms.
func (ps Platforms) absentFrom(actual Platforms) Platforms {
	return slices.DeleteFunc(slices.Clone(ps), func(p platform) bool { return slices.ContainsFunc(actual, p.matches) })
}

func (ps Platforms) String() string {
	var names []string
	for _, p := range ps {
		if name := fmt.Sprintf("%.60s", p); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

// preferLinux is the default. It leaves whole an image with nothing for Linux, as its package needs it all the same.
func preferLinux(ctx context.Context, image Image) (Image, error) {
	if !isIndex(image.Root) || image.parsed.digest != "" {
		return image, nil
	}
	linux := Platforms{{os: "linux"}}
	actual, err := platformsOf(ctx, image.Graph)
	if err != nil || len(linux.absentFrom(actual)) > 0 {
		return image, err
	}
	image.Graph, err = linux.filter(ctx, image.Graph)
	return image, err
}

// narrow returns an image with only these platforms. It fails if the image has none of them.
func (ps Platforms) narrow(ctx context.Context, image Image, warn func(string)) (Image, error) {
	if slices.Contains(ps, platform{}) {
		return image, nil
	}
	actual, err := platformsOf(ctx, image.Graph)
	if err != nil || len(actual) == 0 {
		return image, err
	}
	absent := ps.absentFrom(actual)
	if len(absent) == len(ps) {
		return image, fmt.Errorf("the image %s has nothing for %s, but only for %s: add one of those to --platform", image.Name, ps, actual)
	}
	if len(absent) > 0 {
		warn(fmt.Sprintf("the image %s has nothing for %s", image.Name, absent))
	}
	if !slices.ContainsFunc(actual, func(p platform) bool { return !ps.match(p) }) {
		return image, nil
	}
	// Registries refuse an index whose images they lack, and an index without them has another digest.
	if image.parsed.digest != "" {
		warn(fmt.Sprintf("the image %s is copied for all its platforms, to keep the digest that its package pins", image.Name))
		return image, nil
	}
	image.Graph, err = ps.filter(ctx, image.Graph)
	return image, err
}

func isIndex(desc ocispec.Descriptor) bool { return types.MediaType(desc.MediaType).IsIndex() }

func readJSON[T any](ctx context.Context, graph registry.Graph, desc ocispec.Descriptor) (value T, err error) {
	data, err := graph.Read(ctx, desc, registry.MaxImageManifestBytes)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, graph.Broken(fmt.Errorf("its part %.19s is not valid: %w", desc.Digest, err))
	}
	return value, nil
}

// platformsOf returns the platforms that an image names, which may be none.
func platformsOf(ctx context.Context, graph registry.Graph) (Platforms, error) {
	if isIndex(graph.Root) {
		index, err := readJSON[ocispec.Index](ctx, graph, graph.Root)
		var platforms Platforms
		for _, entry := range index.Manifests {
			if entry.Platform != nil && entry.Annotations[annotationAttests] == "" {
				platforms = append(platforms, platformOf(*entry.Platform))
			}
		}
		return platforms, err
	}
	manifest, err := readJSON[ocispec.Manifest](ctx, graph, graph.Root)
	if err != nil || !types.MediaType(manifest.Config.MediaType).IsConfig() {
		return nil, err
	}
	config, err := readJSON[ocispec.Platform](ctx, graph, manifest.Config)
	if err != nil || config.OS == "" {
		return nil, err
	}
	return Platforms{platformOf(config)}, nil
}

// filter drops from an index the other platforms and their attestations. With nothing to drop, the digest stays.
func (ps Platforms) filter(ctx context.Context, graph registry.Graph) (registry.Graph, error) {
	index, err := readJSON[ocispec.Index](ctx, graph, graph.Root)
	if err != nil {
		return graph, err
	}
	dropped := map[string]bool{}
	unwanted := func(entry ocispec.Descriptor) bool {
		if subject := entry.Annotations[annotationAttests]; subject != "" {
			return dropped[subject]
		}
		return entry.Platform != nil && !ps.match(platformOf(*entry.Platform))
	}
	for _, entry := range index.Manifests {
		dropped[entry.Digest.String()] = unwanted(entry)
	}
	before := len(index.Manifests)
	index.Manifests = slices.DeleteFunc(index.Manifests, unwanted)
	if len(index.Manifests) == before {
		return graph, nil
	}
	data, err := json.Marshal(index)
	return graph.WithRoot(graph.Root.MediaType, data), err
}
