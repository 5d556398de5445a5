package state

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kpkg.dev/kpkg/internal/bulkjson"
	"kpkg.dev/kpkg/pkgformat"
)

const (
	// The inline sizes keep a head with every revision and a pending one under a Secret's 1 MiB.
	maxInlineBlob = 24 << 10
	maxInlineRoot = 300 << 10
	partBytes     = 900 << 10
	// MaxBlobBytes bounds the JSON of one revision's objects or values.
	MaxBlobBytes = 128 << 20
	partsAtOnce  = 4
	partKey      = "data"
	digestLength = 24
)

// compressors holds gzip writers, each of which takes over a megabyte.
var compressors = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return writer
}}

// decompressors holds gzip readers, each of which takes 40 KB.
var decompressors = sync.Pool{New: func() any { return new(gzip.Reader) }}

// BlobRef refers to gzipped JSON that is inline in a record's head, or split over part Secrets.
type BlobRef struct {
	// Digest is the start of the SHA-256 of the JSON, in hex.
	Digest string `json:"digest"`
	// Size is the compressed size.
	Size int `json:"size"`
	// Parts is zero for an inline blob.
	Parts int `json:"parts,omitempty"`
}

// partName includes the size because two compressors may give the same JSON different bytes.
func (ref BlobRef) partName(instance string, index int) string {
	return fmt.Sprintf("%s.part-%s-%d-%d", headName(instance), ref.Digest, ref.Size, index)
}

// AddInput stores input with the record's next save.
func (r *Record) AddInput(input Input) (BlobRef, error) {
	if len(input.Serves)+len(input.Use) > 0 {
		r.Format = max(r.Format, bindingFormat)
	}
	if input.Metadata.Runtime.Declarative() || slices.ContainsFunc(input.Patches, func(p Patch) bool { return p.Adds }) {
		r.Format = max(r.Format, chartFormat)
	}
	return addBlob(r, input, len(input.Values), maxInlineBlob)
}

// AddOutput stores output with the record's next save.
func (r *Record) AddOutput(output Output) (BlobRef, error) {
	if output.Chart != nil {
		r.Format = max(r.Format, chartFormat)
	}
	size := 0
	for _, object := range output.Objects {
		size += len(object)
	}
	return addBlob(r, output, size, maxInlineBlob)
}

// addBlob takes a guess at the size of the JSON.
func addBlob[T any](r *Record, value T, size, maxInline int) (BlobRef, error) {
	plain, err := bulkjson.Marshal(value, size)
	if err != nil {
		return BlobRef{}, err
	}
	if len(plain) > MaxBlobBytes {
		return BlobRef{}, fmt.Errorf("%s is too large to record: %d MiB, and the limit is %d MiB; keep bulk data in a volume or an image",
			r.Key.Name, len(plain)>>20, MaxBlobBytes>>20)
	}
	if err := pkgformat.CheckJSON(plain); err != nil {
		return BlobRef{}, fmt.Errorf("%s is too large to record: %w", r.Key.Name, err)
	}
	ref := BlobRef{Digest: digestOf(plain)}
	known := r.blobRefs()
	if i := slices.IndexFunc(known, func(k BlobRef) bool { return k.Digest == ref.Digest }); i >= 0 {
		return known[i], nil
	}
	var packed bytes.Buffer
	writer := compressors.Get().(*gzip.Writer)
	defer compressors.Put(writer)
	writer.Reset(&packed)
	if _, err := writer.Write(plain); err != nil {
		return ref, err
	}
	if err := writer.Close(); err != nil {
		return ref, err
	}
	ref.Size, r.blobs[ref.Digest] = packed.Len(), packed.Bytes()
	if ref.Size > maxInline {
		ref.Parts = (ref.Size + partBytes - 1) / partBytes
		r.unsaved = append(r.unsaved, ref)
	}
	return ref, nil
}

func digestOf(plain []byte) string {
	sum := sha256.Sum256(plain)
	return hex.EncodeToString(sum[:])[:digestLength]
}

func (r *Record) blobRefs() []BlobRef {
	revisions := r.Revisions
	if r.Pending != nil && r.Pending.Target != nil {
		revisions = append(slices.Clone(revisions), *r.Pending.Target)
	}
	if r.Undone != nil {
		revisions = append(slices.Clone(revisions), *r.Undone)
	}
	var refs []BlobRef
	for _, revision := range revisions {
		refs = append(refs, revision.Input, revision.Output)
	}
	return slices.DeleteFunc(refs, func(ref BlobRef) bool { return ref.Digest == "" })
}

// Input reads what a revision's program was given.
func (s *Store) Input(ctx context.Context, r *Record, revision *Revision) (Input, error) {
	var input Input
	err := readBlob(ctx, s, r, revision.Input, &input)
	return input, err
}

// Output reads what a revision's program made. It is empty for a pending revision.
func (s *Store) Output(ctx context.Context, r *Record, revision *Revision) (Output, error) {
	var output Output
	if revision.Output.Digest == "" {
		return output, nil
	}
	err := readBlob(ctx, s, r, revision.Output, &output)
	return output, err
}

func readBlob[T any](ctx context.Context, s *Store, r *Record, ref BlobRef, into *T) error {
	packed, ok := r.blobs[ref.Digest]
	if !ok {
		var err error
		packed, err = s.readParts(ctx, r.Key, ref)
		if err != nil {
			return err
		}
	}
	reader := decompressors.Get().(*gzip.Reader)
	defer decompressors.Put(reader)
	if err := reader.Reset(bytes.NewReader(packed)); err != nil {
		return Damaged(r.Key, err)
	}
	// Gzip ends with the unpacked size. A false one only costs memory, up to what the data could unpack to.
	const bestRatio = 1032
	size := min(int(binary.LittleEndian.Uint32(packed[len(packed)-4:])), bestRatio*len(packed), MaxBlobBytes)
	unpacked := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := unpacked.ReadFrom(io.LimitReader(reader, MaxBlobBytes)); err != nil {
		return Damaged(r.Key, err)
	}
	plain := unpacked.Bytes()
	if digestOf(plain) != ref.Digest {
		return Damaged(r.Key, fmt.Errorf("blob %s doesn't match its digest", ref.Digest))
	}
	if err := pkgformat.CheckJSON(plain); err != nil {
		return Damaged(r.Key, err)
	}
	if err := bulkjson.Unmarshal(plain, into); err != nil {
		return Damaged(r.Key, err)
	}
	return nil
}

func (s *Store) readParts(ctx context.Context, key Key, ref BlobRef) ([]byte, error) {
	if ref.Parts < 1 || ref.Parts > MaxBlobBytes/partBytes+1 {
		return nil, Damaged(key, fmt.Errorf("blob %s is missing", ref.Digest))
	}
	parts := make([][]byte, ref.Parts)
	err := eachPart(ref, func(index int) error {
		name := ref.partName(key.Name, index)
		part, err := s.secrets(key.Namespace).get(ctx, name)
		if err != nil {
			return readError(key.Namespace, err)
		}
		if part == nil {
			return Damaged(key, fmt.Errorf("the Secret %s is missing", name))
		}
		parts[index] = part.Data[partKey]
		return nil
	})
	return slices.Concat(parts...), err
}

func (s *Store) writeParts(ctx context.Context, r *Record) error {
	immutable := true
	for _, ref := range r.unsaved {
		packed := r.blobs[ref.Digest]
		err := eachPart(ref, func(index int) error {
			meta := recordMeta(r.Key, ref.partName(r.Key.Name, index), partRecord)
			_, err := s.client.Put(ctx, Secrets, &corev1.Secret{
				ObjectMeta: meta, Type: recordType, Immutable: &immutable,
				Data: map[string][]byte{partKey: packed[index*partBytes : min(len(packed), (index+1)*partBytes)]},
			})
			return ignore(err, apierrors.IsAlreadyExists)
		})
		if err != nil {
			return err
		}
	}
	r.wroteParts, r.unsaved = r.wroteParts || len(r.unsaved) > 0, nil
	return nil
}

func eachPart(ref BlobRef, do func(index int) error) error {
	var group errgroup.Group
	group.SetLimit(partsAtOnce)
	for index := range ref.Parts {
		group.Go(func() error { return do(index) })
	}
	return group.Wait()
}

// HasParts reports whether the record refers to part Secrets, or has written any since it was read.
func (r *Record) HasParts() bool {
	return r.wroteParts || slices.ContainsFunc(append(r.blobRefs(), r.root), func(ref BlobRef) bool { return ref.Parts > 0 })
}

// Tidy deletes the parts that the saved record no longer refers to. The caller holds its lock.
func (s *Store) Tidy(ctx context.Context, r *Record) error {
	used := map[string]bool{}
	for _, ref := range append(r.blobRefs(), r.root) {
		for index := range ref.Parts {
			used[ref.partName(r.Key.Name, index)] = true
		}
	}
	secrets := s.secrets(r.Key.Namespace)
	selector := recordLabel + "=" + partRecord + "," + InstanceLabel + "=" + r.Key.Name
	return secrets.eachMetadata(ctx, selector, func(part metav1.PartialObjectMetadata) error {
		if used[part.Name] {
			return nil
		}
		return secrets.delete(ctx, part.Name, "")
	})
}
