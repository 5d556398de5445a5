package pkgformat

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"maps"
	"strconv"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"kpkg.dev/kpkg/internal/expect"
)

func TestChartRoundTrip(t *testing.T) {
	files := ChartFiles{ChartFile: []byte("name: My_App\nversion: v1.2.3+b\ndescription: |\n  One\n  Two\n"), "templates/a.yaml": []byte("a")}
	archive := expect.Must(files.Archive())
	if read := expect.Must(ReadChartArchive(archive)); !maps.EqualFunc(read, files, bytes.Equal) {
		t.Errorf("got the files %q", read)
	}
	bare, layout := expect.Must(UnpackChartArchive(archive)), expect.Must(ChartLayout(archive))
	pushed := expect.Must(Unpack(layout.Blobs[layout.Root.Digest], func(desc ocispec.Descriptor) ([]byte, error) { return layout.Blobs[desc.Digest], nil }))
	for _, contents := range []Contents{bare, pushed} {
		m := contents.Metadata
		if m.Name != "my-app" || m.FullVersion() != "1.2.3+b" || m.Tag() != "1.2.3_b" || m.Summary != "One" || contents.Layers[0].Blob.Size != int64(len(archive)) {
			t.Errorf("got %+v", contents)
		}
	}
}

// archiveOf writes only the headers. A file with a size is cut short.
func archiveOf(count int, header func(int) *tar.Header) []byte {
	var out bytes.Buffer
	packed := gzip.NewWriter(&out)
	entries := tar.NewWriter(packed)
	for i := range count {
		_ = entries.WriteHeader(header(i))
	}
	_, _ = entries.Close(), packed.Close()
	return out.Bytes()
}

func TestBadChartArchives(t *testing.T) {
	one := func(header tar.Header) []byte { return archiveOf(1, func(int) *tar.Header { return &header }) }
	for want, archive := range map[string][]byte{
		"not a gzipped archive":          []byte("<html>"),
		"outside the chart's folder":     one(tar.Header{Name: "app/../../etc/passwd"}),
		"unpacks to more than the limit": one(tar.Header{Name: "app/a", Size: 1 << 40}),
		"cut short":                      one(tar.Header{Name: "app/a", Size: 9}),
		"no Chart.yaml":                  one(tar.Header{Name: "app/Chart.yaml", Typeflag: tar.TypeSymlink, Linkname: "/etc/passwd"}),
		"the limit of 20000 files":       archiveOf(MaxChartFiles+1, func(i int) *tar.Header { return &tar.Header{Name: "app/" + strconv.Itoa(i)} }),
	} {
		_, err := UnpackChartArchive(archive)
		expect.Error(t, err, want)
	}
}

func TestDeclarativeManifests(t *testing.T) {
	const head = "name: a\nversion: 1.0.0\n"
	if m := expect.Must(ParseManifest("k", []byte(head+"chart: .\n"))); m.Runtime != RuntimeChart || DeclarativeMetadata(m).Format != 2 {
		t.Errorf("got %+v", m)
	}
	for text, want := range map[string]string{
		"chart: .\nmanifests: m\n":                  "k:4: manifests doesn't go with chart",
		"manifests: m\npermissions: {exec: true}\n": "k:4: permissions doesn't go with manifests",
		"runtime: chart\n":                          "write `chart: PATH` instead",
		"chart: .\nrelease: 0\n":                    "must be 1 or more",
	} {
		_, err := ParseManifest("k", []byte(head+text))
		expect.Error(t, err, want)
	}
}
