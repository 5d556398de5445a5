package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kpkg.dev/kpkg/registry"
)

// Target is a repository that takes a bundle.
type Target struct {
	Client *registry.Client
	// Address is oci://host/path.
	Address string
	// Images is what the repository's index has so far: the path of each image's copy.
	Images map[string]string
	// Flatten puts each image directly below the address. A repository that has such images does so anyway.
	Flatten bool
	// Starting is told of each part, and Warn of what the user may not expect.
	Starting, Warn func(text string)
}

// Check refuses a bundle that would replace a version with other bytes.
func (t Target) Check(ctx context.Context, bundle Bundle) error {
	for _, p := range bundle.Packages {
		if err := t.Client.CheckVersion(ctx, t.Address+"/"+p.Name, p.Manifest, p.Graph, "mirror to another path"); err != nil {
			return err
		}
	}
	return nil
}

// Push copies a bundle that has passed [Target.Check]. What is there already isn't sent again. It returns the
// path of each image's copy, below the address. That has the digest, so that a signed index vouches for the content.
func (t Target) Push(ctx context.Context, bundle Bundle) (map[string]string, error) {
	for _, path := range t.Images {
		t.Flatten = t.Flatten || !strings.Contains(path, "/")
	}
	paths := map[string]string{}
	for _, image := range bundle.Images {
		t.Starting("the image " + image.Name)
		err := t.pushImage(ctx, image)
		// Registries don't tell a path that is too deep from a lack of permission. Only trying another does.
		firstImage := len(t.Images)+len(paths) == 0
		if firstImage && !t.Flatten && t.refused(err, t.pathOf(image), registry.RefusedAccess) {
			t.Flatten = true
			err = t.pushImage(ctx, image)
			if err == nil {
				t.Warn("the registry refuses the path " + image.parsed.nestedPath() + ", so images go directly below the repository, as with --flatten")
			}
		}
		if err != nil {
			return nil, t.advise(err, t.pathOf(image), bundle)
		}
		paths[image.Name] = t.referenceOf(image)
	}
	for _, p := range bundle.Packages {
		t.Starting(p.Name + " " + p.FullVersion())
		if err := t.Client.Copy(ctx, p.Graph, p.Signatures, t.Address+"/"+p.Name, p.Tag()); err != nil {
			return nil, t.advise(err, p.Name, bundle)
		}
	}
	return paths, nil
}

func (t Target) pathOf(image Image) string {
	if t.Flatten {
		return image.parsed.flatPath()
	}
	return image.parsed.nestedPath()
}

func (t Target) referenceOf(image Image) string {
	return t.pathOf(image) + image.parsed.tagSuffix() + "@" + image.Digest()
}

// refused reports whether the target, and not a source, has refused a request for a path.
func (t Target) refused(err error, path string, kinds ...registry.Refusal) bool {
	refusal, ok := errors.AsType[*registry.RefusedError](err)
	return ok && refusal.Address == t.Address+"/"+path && slices.Contains(kinds, refusal.Kind)
}

// pinnedTag is for content with no other tag, which a registry would collect as garbage.
func pinnedTag(graph registry.Graph) string { return "pinned-" + graph.Root.Digest.Encoded()[:32] }

func (t Target) pushImage(ctx context.Context, image Image) error {
	address, tag := t.Address+"/"+t.pathOf(image), image.parsed.tag
	// What the mirror installs is in its index. An immutable tag may name something else.
	if _, installed, mapped := strings.Cut(t.Images[image.Name], "@"); mapped && installed != image.Digest() {
		if old, exists, _ := t.Client.Tagged(ctx, address, installed); exists {
			t.warnOfLostPlatforms(ctx, old, image)
		}
	}
	if tag == "" {
		return t.Client.Copy(ctx, image.Graph, nil, address, pinnedTag(image.Graph))
	}
	old, exists, err := t.Client.Tagged(ctx, address, tag)
	if err != nil {
		return err
	}
	if !exists || old.Digest() == image.Digest() {
		return t.Client.Copy(ctx, image.Graph, nil, address, tag)
	}
	// The tag stays if it means nothing to this image, or if an earlier run has had to leave it.
	if image.parsed.digest != "" || t.Images[image.Name] == t.referenceOf(image) {
		return t.Client.Copy(ctx, image.Graph, nil, address, pinnedTag(image.Graph))
	}
	// Installed instances go on pulling the old content by its digest, so both get a tag that never moves.
	for _, graph := range []registry.Graph{old, image.Graph} {
		if err := t.Client.Copy(ctx, graph, nil, address, pinnedTag(graph)); err != nil {
			return err
		}
	}
	if t.Images[image.Name] == "" {
		t.warnOfLostPlatforms(ctx, old, image)
	}
	err = t.Client.Copy(ctx, image.Graph, nil, address, tag)
	// The repository has just taken the same content under another tag, so the objection is to moving this one.
	if t.refused(err, t.pathOf(image), registry.RefusedImmutable, registry.RefusedRequest, registry.RefusedAccess) {
		t.Warn(fmt.Sprintf("the registry won't move the tag %s of %s, so the new content is only under %s; kpkg installs it by its digest", tag, address, pinnedTag(image.Graph)))
		return nil
	}
	return err
}

// warnOfLostPlatforms is for one who expects a second --platform to add to the first.
func (t Target) warnOfLostPlatforms(ctx context.Context, old registry.Graph, image Image) {
	before, beforeErr := platformsOf(ctx, old)
	after, afterErr := platformsOf(ctx, image.Graph)
	if lost := before.absentFrom(after); beforeErr == nil && afterErr == nil && len(lost) > 0 {
		t.Warn(fmt.Sprintf("the mirror's %s will no longer have %s; if nodes need that, run this again with it in --platform", image.Name, lost))
	}
}

// advise adds to a refusal of a path what only the whole bundle can tell.
func (t Target) advise(err error, path string, bundle Bundle) error {
	switch {
	case t.refused(err, path, registry.RefusedAccess) && strings.Contains(path, "/"):
		return fmt.Errorf("%w\nIf the path is too deep for the registry, add --flatten", err)
	case t.refused(err, path, registry.RefusedMissing):
		return fmt.Errorf("%w\nThe mirror needs these repositories:\n  %s", err, strings.Join(t.repositories(bundle), "\n  "))
	}
	return err
}

// repositories returns all that a bundle is written to, as the registry names them.
func (t Target) repositories(bundle Bundle) []string {
	_, prefix, _ := strings.Cut(strings.TrimPrefix(t.Address, registry.Scheme)+"/", "/")
	names := []string{prefix + registry.IndexName}
	for _, p := range bundle.Packages {
		names = append(names, prefix+p.Name)
	}
	for _, image := range bundle.Images {
		names = append(names, prefix+t.pathOf(image))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
