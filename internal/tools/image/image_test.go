package image

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"path"
	"slices"
	"testing"
	"time"
)

func TestGoCanUseTheRootsAndZones(t *testing.T) {
	files, err := systemFiles()
	if err != nil {
		t.Fatal(err)
	}
	var roots []string
	for block, rest := pem.Decode(files["etc/ssl/certs/ca-certificates.crt"]); block != nil; block, rest = pem.Decode(rest) {
		root, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			t.Fatal(err)
		}
		roots = append(roots, root.Subject.CommonName)
	}
	for _, want := range []string{"Amazon Root CA 1", "ISRG Root X1"} {
		if !slices.Contains(roots, want) {
			t.Errorf("%s is not among the %d roots", want, len(roots))
		}
	}
	zone, err := time.LoadLocationFromTZData("", files["usr/share/zoneinfo/Asia/Kolkata"])
	if err != nil {
		t.Fatal(err)
	}
	if got := time.Date(2026, time.May, 1, 12, 0, 0, 0, time.UTC).In(zone).Format(time.Kitchen); got != "5:30PM" {
		t.Errorf("noon in UTC is %s in Kolkata", got)
	}
}

func TestAnyUserReadsAllAndWritesOnlyTmp(t *testing.T) {
	files := Files{"etc/ssl/a": {1}, "etc/b": {2}, "usr/share/c": {3}}
	layer, err := pack([]byte("program"), files)
	if again, _ := pack([]byte("program"), files); err != nil || !bytes.Equal(layer, again) {
		t.Fatalf("the same files gave another layer: %v", err)
	}
	modes := map[string]int64{".": 0o755}
	for archive := tar.NewReader(bytes.NewReader(layer)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			t.Fatal(err)
		}
		if modes[path.Dir(header.Name)] != 0o755 {
			t.Errorf("%s comes before its folder, or that isn't open to all", header.Name)
		}
		modes[header.Name] = header.Mode
	}
	if modes["tmp"] != 0o1777 || modes["kpkg"] != 0o755 || modes["etc/ssl/a"] != 0o644 {
		t.Errorf("the modes are %v", modes)
	}
}
