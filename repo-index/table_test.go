package repoindex

import (
	"errors"
	"strings"
	"testing"

	"kpkg.dev/kpkg/pkgformat"
	"kpkg.dev/kpkg/registry"
)

func sampleIndex() []byte {
	var entries []Entry
	for _, text := range []string{"{name: a, version: 1.0.0}", "{name: a, version: 2.0.0-rc.1, provides: {c: 1.0.0}}", "{name: b, version: 1.10, requires: {a: ^1}}"} {
		entries = append(entries, Entry{Manifest: must(pkgformat.ParseManifest("f", []byte(text))), Digest: "sha256:" + strings.Repeat("1", 64)})
	}
	return must(EncodeIndex(entries))
}

func TestOverlongIndexIsNotDecoded(t *testing.T) {
	_, err := ParseIndex([]byte(`{"format":1,"packages":[` + strings.Repeat("{},", pkgformat.MaxJSONLength) + "{}]}"))
	if !errors.Is(err, registry.ErrBadIndex) || !strings.Contains(err.Error(), "limit of 500000") {
		t.Errorf("got %v", err)
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(sampleIndex())
	f.Fuzz(func(t *testing.T, data []byte) {
		index, err := ParseIndex(data)
		if err != nil {
			return
		}
		cached, builds := must(tableOf(must(encodeTable(index)))), 0
		for _, row := range cached.Rows {
			builds += len(must(cached.entries(row.Name)))
		}
		if builds != len(index.Packages) {
			t.Errorf("the table finds %d of %d builds", builds, len(index.Packages))
		}
	})
}

func FuzzTable(f *testing.F) {
	f.Add(must(encodeTable(must(ParseIndex(sampleIndex())))))
	// The sizes add up to nothing, by overflow.
	f.Add([]byte(`{"format":1,"rows":[{"size":9223372036854775807},{"offset":9223372036854775807,"size":9223372036854775807},{"offset":-2,"size":2}]}` + "\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		cached, err := tableOf(data)
		if err != nil {
			return
		}
		for _, row := range cached.Rows {
			if _, err := cached.entries(row.Name); errors.Is(err, errDamagedTable) && cached.intact() {
				t.Errorf("%s is damaged in a table that counts as intact", row.Name)
			}
		}
	})
}
