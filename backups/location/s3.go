package location

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	s3Scheme = "s3://"
	// An upload's parts start small, to spare memory, and double after each partsPerSize. S3 takes 10,000.
	firstPartBytes = 8 << 20
	partsPerSize   = 1000
	// blockBytes is how much one request reads.
	blockBytes   = 4 << 20
	readAttempts = 3
)

// bucket is a prefix, which is empty or ends with a slash, in an S3 bucket.
type bucket struct {
	client       minio.Core
	name, prefix string
}

func parseS3(address string) (Place, error) {
	name, key, _ := strings.Cut(address, "/")
	if err := s3utils.CheckValidBucketName(name); err != nil {
		return Place{}, fmt.Errorf("%q can't name a bucket: write s3://BUCKET/PREFIX, with any other server's URL in AWS_ENDPOINT_URL", name)
	}
	client, err := newS3Client()
	if err != nil {
		return Place{}, err
	}
	file := ""
	if strings.HasSuffix(key, Suffix) {
		key, file = path.Split(key)
	}
	if key = strings.Trim(key, "/"); key != "" {
		key += "/"
	}
	return Place{Store: bucket{minio.Core{Client: client}, name, key}, Name: file}, nil
}

func (b bucket) Address(name string) string { return s3Scheme + b.name + "/" + b.prefix + name }

func (b bucket) explain(err error) error {
	if err == nil {
		return nil
	}
	server := b.client.EndpointURL().Host
	switch minio.ToErrorResponse(err).Code {
	case minio.NoSuchKey:
		return fs.ErrNotExist
	case minio.NoSuchBucket:
		return fmt.Errorf("%s has no bucket %s: make it first", server, b.name)
	case minio.AccessDenied, minio.InvalidAccessKeyID, minio.SignatureDoesNotMatch:
		return fmt.Errorf("%s refuses the key for the bucket %s: %w\nCheck AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the bucket's policy", server, b.name, err)
	}
	return fmt.Errorf("S3 at %s: %w", server, err)
}

func (b bucket) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	key := b.prefix + name
	id, err := b.client.NewMultipartUpload(ctx, b.name, key, minio.PutObjectOptions{})
	if err != nil {
		return b.explain(err)
	}
	u := &upload{ctx: ctx, bucket: b, key: key, id: id, buffer: make([]byte, 0, firstPartBytes)}
	err = write(u)
	if err == nil && len(u.buffer) > 0 {
		err = u.sendPart()
	}
	if err == nil {
		_, err = b.client.CompleteMultipartUpload(ctx, b.name, key, id, u.parts, minio.PutObjectOptions{})
		err = b.explain(err)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		_ = b.client.AbortMultipartUpload(ctx, b.name, key, id) // the next backup sweeps it up
	}
	return err
}

func (b bucket) Open(ctx context.Context, name string) (File, error) {
	info, err := b.client.StatObject(ctx, b.name, b.prefix+name, minio.StatObjectOptions{})
	if err != nil {
		return nil, b.explain(err)
	}
	return &s3File{ctx: ctx, bucket: b, key: b.prefix + name, etag: info.ETag, size: info.Size}, nil
}

func (b bucket) List(ctx context.Context) ([]Entry, error) {
	var entries []Entry
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix}) {
		if object.Err != nil {
			return nil, b.explain(object.Err)
		}
		entries = append(entries, Entry{strings.TrimPrefix(object.Key, b.prefix), object.Size, object.LastModified})
	}
	return entries, context.Cause(ctx)
}

func (b bucket) Delete(ctx context.Context, name string) error {
	return b.explain(b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{}))
}

func (b bucket) Sweep(ctx context.Context, match func(string) bool) {
	for upload := range b.client.ListIncompleteUploads(ctx, b.name, b.prefix, true) {
		if upload.Err == nil && match(strings.TrimPrefix(upload.Key, b.prefix)) {
			_ = b.client.AbortMultipartUpload(ctx, b.name, upload.Key, upload.UploadID)
		}
	}
}

// s3File reads an object in blocks, so that no connection lies idle while a database digests what it has been sent.
type s3File struct {
	ctx       context.Context
	bucket    bucket
	key, etag string
	size      int64
	// block holds the bytes from start on.
	start int64
	block []byte
}

func (f *s3File) Size() int64  { return f.size }
func (f *s3File) Close() error { return nil }

func (f *s3File) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		if at >= f.size {
			return n, io.EOF
		}
		if at < f.start || at >= f.start+int64(len(f.block)) {
			if err := f.load(at - at%blockBytes); err != nil {
				return n, err
			}
		}
		n += copy(p[n:], f.block[at-f.start:])
	}
	return n, nil
}

func (f *s3File) load(start int64) (err error) {
	if f.block == nil {
		f.block = make([]byte, 0, min(blockBytes, f.size))
	}
	block := f.block[:min(blockBytes, f.size-start)]
	f.block = block[:0]
	var options minio.GetObjectOptions
	if err := cmp.Or(options.SetRange(start, start+int64(len(block))-1), options.SetMatchETag(f.etag)); err != nil {
		return err
	}
	// The library retries a request, but not a body that breaks off.
	for range readAttempts {
		var body io.ReadCloser
		body, _, _, err = f.bucket.client.GetObject(f.ctx, f.bucket.name, f.key, options)
		if err != nil {
			break
		}
		_, err = io.ReadFull(body, block)
		if err = errors.Join(err, body.Close()); err == nil {
			f.start, f.block = start, block
			break
		}
	}
	return f.bucket.explain(err)
}
