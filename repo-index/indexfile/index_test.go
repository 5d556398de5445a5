package indexfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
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
	return must(Encode(entries))
}

func TestOverlongIndexIsNotDecoded(t *testing.T) {
	_, err := Parse([]byte(`{"format":1,"packages":[` + strings.Repeat("{},", pkgformat.MaxJSONLength) + "{}]}"))
	if !errors.Is(err, registry.ErrBadIndex) || !strings.Contains(err.Error(), "limit of 500000") {
		t.Errorf("got %v", err)
	}
}

// FuzzIndex holds the reader and the copy to what decoding the whole index at once gives.
func FuzzIndex(f *testing.F) {
	f.Add(sampleIndex())
	var indented bytes.Buffer
	if err := json.Indent(&indented, sampleIndex(), " ", "\t"); err != nil {
		f.Fatal(err)
	}
	f.Add(indented.Bytes())
	f.Add(bytes.ReplaceAll(indented.Bytes(), []byte(`"packages":`), []byte(`"later": [{"packages": 1}], "Packages" :`)))
	f.Add([]byte(`{"packages":null,"images":{"a":"b"},"serial":7,"format":2}`))
	f.Add([]byte(`{"format":1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		index, err := Parse(data)
		_, content, contentErr := ContentOf(data)
		if (err == nil) != (contentErr == nil) {
			t.Fatalf("parsing gives %v, and copying %v", err, contentErr)
		}
		if err != nil {
			return
		}
		var whole Index
		if err := json.Unmarshal(data, &whole); err != nil {
			t.Fatalf("accepted in spite of %v", err)
		}
		slices.SortFunc(whole.Packages, CompareEntries)
		want := texts(whole.Packages)
		if got := texts(index.Packages); !slices.Equal(got, want) {
			t.Errorf("parsed %v, want %v", got, want)
		}
		index.Packages, whole.Packages = nil, nil
		if !reflect.DeepEqual(index, whole) {
			t.Errorf("parsed %+v, want %+v", index, whole)
		}
		table := must(content.InMemory())
		var copied []Entry
		for _, row := range table.Rows {
			entries := must(EntriesIn(table, row.Name))
			slices.Reverse(entries)
			copied = append(copied, entries...)
		}
		if got := texts(copied); !slices.Equal(got, want) || !slices.IsSortedFunc(copied, CompareEntries) {
			t.Errorf("copied %v, want %v", copied, want)
		}
	})
}

func texts(entries []Entry) (sorted []string) {
	for _, entry := range entries {
		sorted = append(sorted, string(must(json.Marshal(entry))))
	}
	slices.Sort(sorted)
	return sorted
}

func TestFaultsOfAnIndex(t *testing.T) {
	sample := string(sampleIndex())
	edited := func(old, replacement string) string { return strings.Replace(sample, old, replacement, 1) }
	for text, want := range map[string]string{
		``:                                     "unexpected EOF",
		`[]`:                                   "not a JSON object",
		`{"packages":[]}`:                      "no format number",
		`{"format":1,"packages":{}}`:           "not a list",
		`{"format":1,"packages":[null]}`:       "not a digest",
		`{"format":1,"serial":"x"}`:            "cannot unmarshal",
		`{"packages":[{"name":1}],"format":3}`: "has format 3",
		`{"packages":[],"packages":[]}`:        "two lists",
		sample + "x":                           "after top-level value",
		strings.TrimSuffix(sample, "}"):        "unexpected EOF",
		strings.TrimSuffix(sample, "]}"):       "unexpected EOF",
		edited(`},{`, `}{`):                    "expecting ','",
		edited(`}]}`, `},]}`):                  "invalid character",
		edited(`"^1"`, `"one"`):                `its entry for "b": requires.a`,
		edited(`"version":"1.0.0"`, `"x":"y"`): `its entry for "a": version`,
	} {
		if _, _, err := ContentOf([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
