package sync

import (
	"encoding/json"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
)

// withHTTPSOptions has the add-ons that a certificate needs pinned, if the entry asks for one. No kpkg.yaml lists them, and most files don't want them.
func (e *entry) withHTTPSOptions(manifests []pkgformat.Manifest) []pkgformat.Manifest {
	if !e.asksForCertificate() {
		return manifests
	}
	for i, manifest := range manifests {
		manifests[i].Optional = manifest.Options()
	}
	return manifests
}

// asksForCertificate reports whether the entry sets tls to auto, as the SDK's routes take it.
func (e *entry) asksForCertificate() bool {
	const key = "tls"
	anyValues, _ := pkgvalues.ParseSchema(json.RawMessage(`{}`)) // it is a JSON object
	var edited json.RawMessage
	for _, edit := range e.values {
		if edit.Key() != "" && edit.Key() != key {
			continue
		}
		// A fault in the values is reported when they meet the package's schema.
		if next, err := anyValues.Edit(edited, []pkgvalues.Edit{edit}); err == nil {
			edited = next
		}
	}
	var values struct {
		TLS string `json:"tls"`
	}
	return json.Unmarshal(edited, &values) == nil && values.TLS == "auto"
}
