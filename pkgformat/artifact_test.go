package pkgformat

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"kpkg.dev/kpkg/internal/expect"
)

func (l Layout) unpack(root []byte) (Contents, error) {
	return Unpack(root, func(desc ocispec.Descriptor) ([]byte, error) { return l.Blobs[desc.Digest], nil })
}

func TestNativeIndex(t *testing.T) {
	meta := Metadata{Manifest: expect.Must(ParseManifest("f", []byte(minimal+"runtime: native")))}
	linux, mac := Program{Platform: Platform{"linux", "amd64"}, Data: []byte("elf")}, Program{Platform: Platform{"darwin", "arm64"}, Data: []byte("macho")}
	layout := expect.Must(Pack(meta, []Program{linux, mac}))
	if other := expect.Must(Pack(meta, []Program{mac, linux})); other.Root.Digest != layout.Root.Digest {
		t.Error("the order of the programs changed the digest")
	}
	contents := expect.Must(layout.unpack(layout.Blobs[layout.Root.Digest]))
	for _, want := range []Program{linux, mac} {
		if got := expect.Must(Decompress(layout.Blobs[expect.Must(contents.Select(want.Platform)).Digest])); !bytes.Equal(got, want.Data) {
			t.Errorf("%s got %q", want.Platform, got)
		}
	}
	_, err := contents.Select(Platform{"windows", "amd64"})
	expect.Error(t, err, "no program for windows/amd64")
}

func TestUnpackRefuses(t *testing.T) {
	const sum = "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	for root, want := range map[string]string{
		`{"config":{"mediaType":"application/vnd.cncf.helm.config.v1+json"}}`:                      "it has no chart archive",
		`{"artifactType":"application/vnd.kpkg.package.v2"}`:                                       "upgrade kpkg",
		`{"artifactType":"` + ArtifactType + `","config":{"digest":"sha256:../x"}}`:                "no valid SHA-256 digest",
		`{"artifactType":"` + ArtifactType + `","config":{"size":5000000,"digest":"` + sum + `"}}`: "larger than the limit of 4 MiB",
		`<html>`: "manifest is not valid",
	} {
		_, err := Unpack([]byte(root), func(ocispec.Descriptor) ([]byte, error) { return nil, errors.New("fetched") })
		expect.Error(t, err, want)
	}
}

func TestDecompressionIsBounded(t *testing.T) {
	// A frame that doesn't state its size, of blocks that each repeat a byte 128 Ki times.
	bomb := []byte{0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x38}
	for range 2 * MaxProgramBytes >> 17 {
		bomb = binary.LittleEndian.AppendUint32(bomb, 1<<17<<3|1<<1)
	}
	_, err := Decompress(bomb)
	expect.Error(t, err, "more than the limit of 256 MiB")

	three := bomb[:6+3*4]
	three[len(three)-4] |= 1 // the last block
	if program, err := Decompress(three); err != nil || len(program) != 3<<17 {
		t.Errorf("three blocks gave %d bytes, %v", len(program), err)
	}
}
