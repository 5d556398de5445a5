package location

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"time"

	"github.com/minio/minio-go/v7"
)

const abortTimeout = 10 * time.Second

// upload is a multipart upload of unknown size. The library's own has one size of part, which would bound either the backup or the memory saved.
type upload struct {
	ctx     context.Context
	bucket  bucket
	key, id string
	buffer  []byte
	parts   []minio.CompletePart
}

func (u *upload) Write(p []byte) (written int, err error) {
	for written < len(p) {
		n := min(len(p)-written, cap(u.buffer)-len(u.buffer))
		u.buffer, written = append(u.buffer, p[written:written+n]...), written+n
		if len(u.buffer) < cap(u.buffer) {
			break
		}
		if err := u.sendPart(); err != nil {
			return written, err
		}
	}
	return written, nil
}

func (u *upload) sendPart() error {
	// A bucket with Object Lock demands the MD5.
	weak, strong := md5.Sum(u.buffer), sha256.Sum256(u.buffer)
	options := minio.PutObjectPartOptions{
		Md5Base64: base64.StdEncoding.EncodeToString(weak[:]), Sha256Hex: hex.EncodeToString(strong[:]), DisableContentSha256: true,
	}
	part, err := u.bucket.client.PutObjectPart(u.ctx, u.bucket.name, u.key, u.id, len(u.parts)+1, bytes.NewReader(u.buffer), int64(len(u.buffer)), options)
	if err != nil {
		return u.bucket.explain(err)
	}
	u.parts, u.buffer = append(u.parts, minio.CompletePart{PartNumber: part.PartNumber, ETag: part.ETag}), u.buffer[:0]
	if len(u.parts)%partsPerSize == 0 {
		u.buffer = make([]byte, 0, 2*cap(u.buffer))
	}
	return nil
}
