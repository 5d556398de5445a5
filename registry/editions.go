package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/opencontainers/go-digest"
)

// maxUnlisted bounds the editions that are looked for beyond the tag list.
const maxUnlisted = 1000

// Edition is the tag of one state of an index: its serial number, and the start
// of its digest. Editions sort as text, oldest first. As no two share a tag,
// publishers never overwrite each other.
type Edition string

var editionPattern = regexp.MustCompile(`^v[0-9]{10}-[0-9a-f]{16}$`)

func editionOf(serial int64, sum digest.Digest) Edition {
	return Edition(fmt.Sprintf("v%010d-%.16s", serial, sum.Encoded()))
}

// Valid reports whether e has the form of an edition.
func (e Edition) Valid() bool { return editionPattern.MatchString(string(e)) }

// Serial returns the edition's number, or 0 if it is not valid.
func (e Edition) Serial() int64 {
	if !e.Valid() {
		return 0
	}
	serial, _ := strconv.ParseInt(string(e[1:11]), 10, 64) // ten digits always fit
	return serial
}

// serialTag names some edition with a serial number. Unlike an edition's own tag it can be guessed, and so
// found while a registry serves an old tag list, as Quay does for two minutes.
func serialTag(serial int64) string { return fmt.Sprintf("serial-%010d", serial) }

// claimTag shows a publisher whether others are using a serial number.
func claimTag(serial int64) string { return fmt.Sprintf("claim-%010d", serial) }

// Editions lists the editions of the index of a repository, oci://host/path, oldest first.
// With push set it asks for that right too, which some registries want before they admit that there are none.
func (c *Client) Editions(ctx context.Context, repository string, push bool) ([]Edition, error) {
	r, err := c.repository(repository + "/" + IndexName)
	if err != nil {
		return nil, err
	}
	if push {
		ctx = r.pushing(ctx)
	}
	tags, err := r.indexTags(ctx)
	if err != nil {
		return nil, err
	}
	var editions []Edition
	var highest int64
	for _, tag := range tags {
		if edition := Edition(tag); edition.Valid() {
			editions, highest = append(editions, edition), max(highest, edition.Serial())
		}
	}
	unlisted, err := r.editionsAfter(ctx, highest)
	if err != nil {
		return nil, err
	}
	slices.Sort(editions)
	return append(slices.Compact(editions), unlisted...), nil
}

// indexTags returns the tag list, which may be out of date.
func (r *repository) indexTags(ctx context.Context) ([]string, error) {
	var tags []string
	pages := 0
	err := r.eachPageOfTags(ctx, func(page []string) { tags, pages = append(tags, page...), pages+1 })
	neverPushed := statusOf(err) == http.StatusNotFound && pages == 0
	if err != nil && !neverPushed {
		return nil, r.explain(ctx, err)
	}
	return tags, nil
}

// editionsAfter follows the serial tags that come after a number.
func (r *repository) editionsAfter(ctx context.Context, serial int64) ([]Edition, error) {
	var editions []Edition
	for range maxUnlisted {
		serial++
		sum, err := r.lookUp(ctx, serialTag(serial))
		if err != nil || sum == "" {
			return editions, err
		}
		// An edition whose own tag was deleted no longer counts.
		edition := editionOf(serial, sum)
		tagged, err := r.lookUp(ctx, string(edition))
		if err != nil || tagged == "" {
			return editions, err
		}
		editions = append(editions, edition)
	}
	return nil, fmt.Errorf("the tag list of %s lacks more than the limit of %d editions: try again later", r.address, maxUnlisted)
}

// tagEdition gives an edition its tags, and reports whether it is alone with its serial number.
//
// Tags have no compare-and-swap, so this is Lamport's splitter: write the claim, find the serial tag free, write
// that, and find the claim unchanged. At most one publisher gets through. It has tagged its edition before anyone
// writes the serial tag, so the others find that edition in any tag list that has the serial tag.
func (r *repository) tagEdition(ctx context.Context, index Graph, edition Edition) (alone bool, err error) {
	claim := claimTag(edition.Serial())
	claimed, err := r.tagIfFree(ctx, index, claim)
	if err != nil {
		return false, err
	}
	if err := r.putRoot(ctx, index, string(edition)); err != nil {
		return false, err
	}
	first, err := r.tagIfFree(ctx, index, serialTag(edition.Serial()))
	if err != nil || !claimed || !first {
		return false, err
	}
	holder, err := r.lookUp(ctx, claim)
	return holder == index.Root.Digest, err
}

// tagIfFree reports false if the tag is another's.
func (r *repository) tagIfFree(ctx context.Context, graph Graph, tag string) (bool, error) {
	holder, err := r.lookUp(ctx, tag)
	if err != nil || holder != "" {
		return false, err
	}
	err = r.putRoot(ctx, graph, tag)
	if _, refused := errors.AsType[*RefusedError](err); refused {
		// Where tags are immutable, the slower of two writers is refused.
		if holder, _ := r.lookUp(ctx, tag); holder != "" {
			return false, nil
		}
	}
	return err == nil, err
}

// Listed reports whether the registry's tag list has caught up with a contested edition.
// Until it has, [Client.Editions] may lack the other editions with that serial number.
func (c *Client) Listed(ctx context.Context, repository string, edition Edition) (bool, error) {
	ctx, r, err := c.forPush(ctx, repository+"/"+IndexName)
	if err != nil {
		return false, err
	}
	tags, err := r.indexTags(ctx)
	return slices.Contains(tags, string(edition)) && slices.Contains(tags, serialTag(edition.Serial())), err
}

// HasEdition reports whether an edition exists, whatever the tag list says.
func (c *Client) HasEdition(ctx context.Context, repository string, edition Edition) (bool, error) {
	r, err := c.repository(repository + "/" + IndexName)
	if err != nil {
		return false, err
	}
	sum, err := r.lookUp(ctx, string(edition))
	return sum != "", err
}
