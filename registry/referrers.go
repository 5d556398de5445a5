package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry/cosign"
)

// A signature can be found in three ways, as no single one works on every registry:
//
//   - The referrers API may be absent, or serve an old list, as Quay does for a minute.
//   - The referrers tag, the standard's fallback, is always current. It can't grow where tags are immutable.
//   - The signer's tag is kpkg's own, and is written only if neither of those lists the signature.

const maxReferrers = 500

func referrersTag(subject digest.Digest) string {
	return subject.Algorithm().String() + "-" + subject.Encoded()
}

func signerTag(subject digest.Digest, fingerprint string) string {
	return fmt.Sprintf("signature-%s-%.16s", subject.Encoded(), strings.TrimPrefix(fingerprint, "sha256:"))
}

func tooManyReferrers(subject digest.Digest) error {
	return fmt.Errorf("more than the limit of %d artifacts refer to %.19s", maxReferrers, subject)
}

// referrersFromAPI returns nothing, and no error, if the registry lacks the API.
func (r *repository) referrersFromAPI(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	var referrers []ocispec.Descriptor
	err := r.remote.Referrers(ctx, ocispec.Descriptor{Digest: subject}, "", func(page []ocispec.Descriptor) error {
		referrers = append(referrers, page...)
		if len(referrers) > maxReferrers {
			return tooManyReferrers(subject)
		}
		return nil
	})
	if err == nil || lacksAPI(err) {
		return referrers, nil
	}
	return nil, r.explain(ctx, err)
}

// lacksAPI takes more than the standard's 404: registries also answer 400, 403, 405 or 406 for a route that they don't know.
func lacksAPI(err error) bool {
	switch status := statusOf(err); status {
	case http.StatusNotImplemented:
		return true
	case http.StatusTooManyRequests, http.StatusRequestTimeout:
		return false
	default:
		return status/100 == 4 || errors.Is(err, errdef.ErrUnsupported)
	}
}

// referrersFromTags returns what the referrers tag lists, and what the tags of some signers name.
func (r *repository) referrersFromTags(ctx context.Context, subject digest.Digest, signers []string) ([]ocispec.Descriptor, error) {
	referrers, err := r.readReferrersTag(ctx, subject)
	if err != nil {
		return nil, err
	}
	for _, signer := range signers {
		desc, err := r.resolve(ctx, signerTag(subject, signer))
		if err != nil {
			return nil, err
		}
		if desc.Digest != "" {
			referrers = append(referrers, desc)
		}
	}
	return referrers, nil
}

func (r *repository) readReferrersTag(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	desc, err := r.resolve(ctx, referrersTag(subject))
	// GitLab has been seen to answer this tag with the subject itself.
	if err != nil || desc.MediaType != ocispec.MediaTypeImageIndex || desc.Digest == subject {
		return nil, err
	}
	data, err := r.manifest(ctx, desc.Digest.String())
	var index ocispec.Index
	if err == nil {
		err = json.Unmarshal(data, &index)
	}
	if err == nil && len(index.Manifests) > maxReferrers {
		err = tooManyReferrers(subject)
	}
	if err != nil {
		return nil, r.explain(ctx, err)
	}
	return index.Manifests, nil
}

// attachment is a signature on its way into a repository.
type attachment struct {
	Graph
	// entry is how a list of referrers has it.
	entry    ocispec.Descriptor
	manifest ocispec.Manifest
}

// attach uploads signatures of a subject, and returns once any reader can find them.
func (r *repository) attach(ctx context.Context, subject digest.Digest, signatures []Graph) error {
	var unlisted []attachment
	for _, signature := range signatures {
		a := attachment{Graph: signature, entry: signature.Root}
		data, err := signature.Read(ctx, signature.Root, pkgformat.MaxManifestBytes)
		if err != nil {
			return err
		}
		if json.Unmarshal(data, &a.manifest) != nil || len(a.manifest.Layers) != 1 {
			return signature.Broken(fmt.Errorf("its part %.19s is not a signature", signature.Digest()))
		}
		a.entry.ArtifactType, a.entry.Annotations = cosign.MediaTypeBundle, a.manifest.Annotations
		if err := r.upload(ctx, signature, signature.Digest()); err != nil {
			return err
		}
		unlisted = append(unlisted, a)
	}
	unlisted, err := r.addToReferrersTag(ctx, subject, unlisted)
	if err != nil || len(unlisted) == 0 {
		return err
	}
	fromAPI, _ := r.referrersFromAPI(ctx, subject) // the signers' tags do without it
	for _, a := range notIn(fromAPI, unlisted) {
		if err := r.tagBySigner(ctx, subject, a); err != nil {
			return err
		}
	}
	return nil
}

func notIn(referrers []ocispec.Descriptor, attachments []attachment) []attachment {
	return slices.DeleteFunc(attachments, func(a attachment) bool {
		return slices.ContainsFunc(referrers, func(referrer ocispec.Descriptor) bool { return referrer.Digest == a.entry.Digest })
	})
}

// addToReferrersTag returns the attachments that the tag won't take. It reads back each write, which another signer can overwrite.
func (r *repository) addToReferrersTag(ctx context.Context, subject digest.Digest, unlisted []attachment) ([]attachment, error) {
	for attempt := 0; ; attempt++ {
		referrers, err := r.readReferrersTag(ctx, subject)
		if err != nil {
			return nil, err
		}
		unlisted = notIn(referrers, unlisted)
		if len(unlisted) == 0 || attempt == maxRetries {
			return unlisted, nil
		}
		for _, a := range unlisted {
			referrers = append(referrers, a.entry)
		}
		data, err := json.Marshal(ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: referrers})
		if err != nil {
			return nil, err
		}
		err = r.putRoot(ctx, unlisted[0].WithRoot(ocispec.MediaTypeImageIndex, data), referrersTag(subject))
		if _, refused := errors.AsType[*RefusedError](err); refused {
			return unlisted, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// tagBySigner leaves a tag that exists, as one signature by a key is as good as another.
func (r *repository) tagBySigner(ctx context.Context, subject digest.Digest, a attachment) error {
	bundle, err := a.Read(ctx, a.manifest.Layers[0], maxBundleBytes)
	if err != nil {
		return err
	}
	signer := cosign.ClaimedSigner(bundle)
	if signer == "" {
		return worded("%s took a signature of %.19s but doesn't list it: let the tag %s be overwritten, and try again", r.address, subject, referrersTag(subject))
	}
	_, err = r.tagIfFree(ctx, a.Graph, signerTag(subject, signer))
	return err
}
