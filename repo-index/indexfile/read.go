package indexfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"kpkg.dev/kpkg/internal/bulkjson"
	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
	"kpkg.dev/kpkg/repo-index/indexcopy"
)

// Parse reads an index, and sorts it by name and then oldest first. Fields that it doesn't know are ignored.
func Parse(data []byte) (Index, error) {
	var entries []Entry
	index, err := readIndex(data, func(entry Entry, _ []byte) error {
		entries = append(entries, entry)
		return nil
	})
	if err != nil {
		return Index{}, err
	}
	slices.SortFunc(entries, CompareEntries)
	index.Packages = entries
	return index, nil
}

// ContentOf checks an index as [Parse] does, for this machine's copy. The content refers
// to data: decoded, the entries would take several times its memory. The head has no Packages.
func ContentOf(data []byte) (head Index, content *indexcopy.Content, err error) {
	content = &indexcopy.Content{}
	head, err = readIndex(data, func(entry Entry, text []byte) error { return content.Add(entry.Manifest, text) })
	content.Images = head.Images
	return head, content, err
}

// readIndex checks an index, and returns all of it but the entries. Those it hands to
// visit, one at a time and each with its part of data. They count only if there is no error.
func readIndex(data []byte, visit func(entry Entry, text []byte) error) (Index, error) {
	if len(data) > registry.MaxIndexBytes {
		return Index{}, errIndexTooLarge
	}
	if err := pkgformat.CheckJSON(data); err != nil {
		return Index{}, fmt.Errorf("%w: %w", registry.ErrBadIndex, err)
	}
	// As lenient as encoding/json, which takes twice as long.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	r := indexReader{data: data, decoder: decoder, visit: visit}
	head, err := r.read()
	if err != nil {
		// A newer format explains any fault, and its number may come after that.
		var rest struct{ Format int }
		if json.Unmarshal(data, &rest) == nil {
			head.Format = rest.Format
		}
	}
	if head.Format > Format {
		return Index{}, fmt.Errorf("the index has format %d, and this kpkg reads up to %d: %w", head.Format, Format, pkgformat.ErrNewerFormat)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err == nil && head.Format < 1 {
		err = errors.New("it has no format number")
	}
	if err != nil {
		return Index{}, fmt.Errorf("%w: %w", registry.ErrBadIndex, err)
	}
	return head, nil
}

type indexReader struct {
	data      []byte
	decoder   *jsontext.Decoder
	validator pkgformat.Validator
	visit     func(entry Entry, text []byte) error
}

func (r *indexReader) read() (head Index, err error) {
	if token, err := r.decoder.ReadToken(); token.Kind() != jsontext.KindBeginObject {
		return head, cmp.Or(err, errors.New("it is not a JSON object"))
	}
	// start and end bound the list of packages, once that has been read.
	var start, end int64
	for r.decoder.PeekKind() != jsontext.KindEndObject {
		key, err := r.decoder.ReadToken()
		if err != nil {
			return head, err
		}
		switch {
		case !strings.EqualFold(key.String(), "packages"):
			err = r.decoder.SkipValue()
		case end > 0:
			err = errors.New("it has two lists of packages")
		default:
			start = r.decoder.InputOffset()
			err = r.readEntries()
			end = r.decoder.InputOffset()
		}
		if err != nil {
			return head, err
		}
	}
	// The rest is small, and is decoded as a whole. That also checks how the text ends.
	rest := r.data
	if end > 0 {
		rest = slices.Concat(r.data[:start], []byte(":null"), r.data[end:])
	}
	err = json.Unmarshal(rest, &head)
	return head, err
}

func (r *indexReader) readEntries() error {
	token, err := r.decoder.ReadToken()
	if err != nil || token.Kind() == jsontext.KindNull {
		return err
	}
	if token.Kind() != jsontext.KindBeginArray {
		return errors.New("its packages are not a list")
	}
	for r.decoder.PeekKind() != jsontext.KindEndArray {
		value, err := r.decoder.ReadValue()
		if err != nil {
			return err
		}
		// The decoder's value lasts only until its next call.
		end := int(r.decoder.InputOffset())
		text := r.data[end-len(value) : end]
		var entry Entry
		if err := bulkjson.Unmarshal(text, &entry); err != nil {
			return err
		}
		if err := cmp.Or(registry.ValidateDigest(entry.Digest), r.validator.Validate(entry.Manifest)); err != nil {
			return fmt.Errorf("its entry for %.60q: %w", entry.Name, err)
		}
		if err := r.visit(entry, text); err != nil {
			return err
		}
	}
	_, err = r.decoder.ReadToken()
	return err
}
