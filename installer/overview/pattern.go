package overview

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	dockerHub = "docker.io"
	// maxPattern is well over the longest reference.
	maxPattern = 1024
)

var (
	digestPattern = regexp.MustCompile(`sha(256|512):[0-9a-f]+$`)
	// bareDigest takes the short form that tools print, too.
	bareDigest   = regexp.MustCompile(`^@?(sha(256|512):[0-9a-f]{6,}|[0-9a-f]{12,})\*?$`)
	patternChars = regexp.MustCompile(`^[a-z0-9*?._:/@\[\]-]+$`)
)

// reference is an image's name in parts, in lower case.
type reference struct{ repository, tag, digest string }

// split takes a reference or a pattern apart, and adds no defaults.
func split(text string) (r reference) {
	r.repository, r.digest, _ = strings.Cut(strings.ToLower(text), "@")
	if colon := strings.LastIndex(r.repository, ":"); colon > strings.LastIndex(r.repository, "/") {
		r.repository, r.tag = r.repository[:colon], r.repository[colon+1:]
	}
	return r
}

// parseReference completes an image's name as a container runtime does.
func parseReference(image string) reference {
	r := split(image)
	if !hasRegistry(r.repository) {
		r.repository = dockerHub + "/" + r.repository
	}
	r.repository = canonical(r.repository)
	if r.digest == "" {
		r.tag = cmp.Or(r.tag, "latest")
	}
	return r
}

func hasRegistry(repository string) bool {
	first, _, nested := strings.Cut(repository, "/")
	return nested && (strings.ContainsAny(first, ".:") || first == "localhost")
}

// canonical gives the repositories of Docker Hub one spelling.
func canonical(repository string) string {
	registry, path, _ := strings.Cut(repository, "/")
	if !slices.Contains([]string{dockerHub, "index.docker.io", "registry-1.docker.io"}, registry) {
		return repository
	}
	if !strings.ContainsAny(path, "/*") {
		path = "library/" + path
	}
	return dockerHub + "/" + path
}

// Pattern selects images. Where it is in doubt it matches, as whoever asks had better see one too many.
type Pattern struct {
	// Each is nil if any will do.
	repository, tag, digest *regexp.Regexp
	// whole is set for a pattern that may span the parts, as one with wildcards does.
	whole *regexp.Regexp
}

// ParsePattern reads a name with an optional tag and digest, or a digest alone. The name may lack its leading
// parts, a tag also matches those that go on from it after a dot or a dash, and * and ? are wildcards.
func ParsePattern(text string) (Pattern, error) {
	lower := strings.ToLower(text)
	parts := split(lower)
	switch {
	case len(text) > maxPattern:
		return Pattern{}, fmt.Errorf("the pattern has %d characters, and the limit is %d", len(text), maxPattern)
	case bareDigest.MatchString(lower):
		return Pattern{digest: digestMatcher(strings.TrimPrefix(lower, "@"))}, nil
	case !patternChars.MatchString(lower), strings.Contains(lower, "://"), parts.repository == "",
		strings.ContainsAny(lower[len(lower)-1:], ":@/"), parts.repository == "sha256":
		return Pattern{}, fmt.Errorf("%q is not an image, a digest or a pattern\nWrite one like nginx, nginx:1.25, 'ghcr.io/acme/*' or sha256:0123456789ab", text)
	}
	if parts.digest != "" {
		// A digest names the content, whatever it is called.
		return Pattern{digest: digestMatcher(parts.digest)}, nil
	}
	const start = `(^|/)`
	name := wildcards(parts.repository) + `$`
	if hasRegistry(parts.repository + "/") {
		// It may be a registry, or a folder in one.
		name = `(` + wildcards(canonical(parts.repository)) + `$|` + wildcards(parts.repository) + `($|/))`
	}
	p := Pattern{repository: regexp.MustCompile(start + name)}
	if parts.tag != "" {
		p.tag = regexp.MustCompile(`^v?` + wildcards(strings.TrimPrefix(parts.tag, "v")) + `($|[-._])`)
	}
	if strings.Contains(lower, ":") && !strings.Contains(lower, "/") && hasRegistry(parts.repository+"/") {
		p.whole = regexp.MustCompile(`^` + wildcards(lower) + `/`) // what looks like a tag may be a registry's port
	}
	if strings.ContainsAny(lower, "*?") {
		p.whole = regexp.MustCompile(start + wildcards(lower) + `$`)
	}
	return p, nil
}

func digestMatcher(digest string) *regexp.Regexp {
	return regexp.MustCompile(`(^|:)` + wildcards(digest))
}

func wildcards(text string) string {
	return strings.NewReplacer(`\*`, `.*`, `\?`, `.`).Replace(regexp.QuoteMeta(text))
}

// Matches reports whether the pattern selects an image.
func (p Pattern) Matches(use ImageUse) bool {
	r := parseReference(use.Image)
	if p.digest != nil {
		return p.digest.MatchString(r.digest) || slices.ContainsFunc(use.Digests, p.digest.MatchString)
	}
	if p.whole != nil && (p.whole.MatchString(strings.ToLower(use.Image)) || p.whole.MatchString(r.repository+":"+r.tag)) {
		return true
	}
	return p.repository.MatchString(r.repository) && (p.tag == nil || p.tag.MatchString(r.tag))
}

// Undecided reports whether an image may be the one that is meant, though it doesn't match: the pattern
// has a digest and no node has pulled the image, or it has a tag and the image is named by digest alone.
func (p Pattern) Undecided(use ImageUse) bool {
	r := parseReference(use.Image)
	if p.digest != nil {
		return r.digest == "" && len(use.Digests) == 0
	}
	return r.tag == "" && !p.Matches(use) && p.repository.MatchString(r.repository)
}
