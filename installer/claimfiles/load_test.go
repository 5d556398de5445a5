package claimfiles

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

func tarOf(t *testing.T, headers ...tar.Header) []byte {
	var data bytes.Buffer
	to := tar.NewWriter(&data)
	for _, header := range headers {
		header.Format = tar.FormatGNU
		if err := to.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
		if _, err := to.Write(bytes.Repeat([]byte("x"), int(header.Size))); err != nil {
			t.Fatal(err)
		}
	}
	if err := to.Close(); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

func TestReadOnlyFoldersGetTheirModesLastAndInnermostFirst(t *testing.T) {
	odd := "./a/b/\xff" + strings.Repeat("n", 200)
	var out bytes.Buffer
	left, err := openFolders(&out, bytes.NewReader(tarOf(t,
		tar.Header{Typeflag: tar.TypeDir, Name: "./", Mode: 0o755},
		tar.Header{Typeflag: tar.TypeDir, Name: "./a/", Mode: 0o2555},
		tar.Header{Typeflag: tar.TypeDir, Name: "./a/b/", Mode: 0o400},
		tar.Header{Typeflag: tar.TypeReg, Name: odd, Mode: 0o444, Size: 3},
		tar.Header{Typeflag: tar.TypeSymlink, Name: "./l", Linkname: "a", Mode: 0o777, Uid: 7, Gid: 8},
	)))
	if err != nil || !slices.Equal(left.linkOwners, []string{"7:8\x00./l\x00"}) || !slices.Equal(left.folderModes, []string{"400\x00./a/b/\x00", "2555\x00./a/\x00"}) {
		t.Fatalf("got %q, %v", left, err)
	}
	var got []string
	from := tar.NewReader(&out)
	for header, err := from.Next(); err == nil; header, err = from.Next() {
		content, _ := io.ReadAll(from) // the comparison fails
		got = append(got, fmt.Sprintf("%s %o %s", header.Name, header.Mode, content))
	}
	want := []string{"./ 755 ", "./a/ 2755 ", "./a/b/ 700 ", odd + " 444 xxx", "./l 777 "}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAStreamThatIsCutGetsNoEnd(t *testing.T) {
	whole := tarOf(t, tar.Header{Typeflag: tar.TypeReg, Name: "./a", Size: 2000})
	if _, err := openFolders(io.Discard, bytes.NewReader(whole[:1000])); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}
