package inspect

import (
	"encoding/json"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/pkgformat/pkgvalues"
)

// Manifest returns the kpkg.yaml of the revision's package.
func (s Stored) Manifest() pkgformat.Manifest { return s.rel.Manifest() }

// SplitFiles takes the settings that are files out of the result of [Stored.Values].
func (s Stored) SplitFiles(public json.RawMessage) (json.RawMessage, []pkgvalues.FileSet, error) {
	return s.rel.Schema.SplitFiles(public)
}
