package image

import (
	"archive/zip"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const rootsNotice = `The root certificates of Mozilla's NSS, as golang.org/x/crypto/x509roots/fallback has them.
They are under the Mozilla Public License 2.0: https://mozilla.org/MPL/2.0/

`

// systemFiles returns what Go's standard library looks for on Linux. None of it comes from the system that builds the image.
func systemFiles() (Files, error) {
	files, err := timeZones()
	if err != nil {
		return nil, fmt.Errorf("read Go's time zones: %w", err)
	}
	files["etc/passwd"] = []byte("root:x:0:0::/tmp:/sbin/nologin\nkpkg:x:65532:65532::/tmp:/sbin/nologin\n")
	files["etc/group"] = []byte("root:x:0:\nkpkg:x:65532:\n")
	files["etc/ssl/certs/ca-certificates.crt"] = rootCertificates()
	return files, nil
}

// rootCertificates leaves out those that are trusted only up to a date, which PEM has no way to say.
func rootCertificates() []byte {
	text := []byte(rootsNotice)
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

// timeZones unpacks the database that comes with Go. As an archive it would serve templates, but not the variable TZ.
func timeZones() (Files, error) {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, err
	}
	zones, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(goroot)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = zones.Close() }()
	files := Files{}
	for _, zone := range zones.File {
		data, err := fs.ReadFile(zones, zone.Name)
		if err != nil {
			return nil, err
		}
		files["usr/share/zoneinfo/"+zone.Name] = data
	}
	return files, nil
}
