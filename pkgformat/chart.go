package pkgformat

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"sigs.k8s.io/yaml"

	"kpkg.dev/kpkg/internal/message"
)

// ChartFile is the name of the file that makes a folder a Helm chart.
const ChartFile = "Chart.yaml"

// The media types of a chart that Helm has pushed.
const (
	MediaTypeHelmConfig = "application/vnd.cncf.helm.config.v1+json"
	MediaTypeHelmChart  = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
)

// ChartSchema is the schema of every chart's package. The chart's own is checked when it is rendered.
const ChartSchema = `{"type":"object","x-kpkg-chart":true}`

// TestAction runs a chart's test hooks.
var TestAction = Action{Name: "test", Summary: "Run the chart's tests"}

// ChartFiles holds a chart's files, by their slash-separated paths from its folder.
type ChartFiles map[string][]byte

// ChartInfo is the part of Chart.yaml that kpkg reads itself.
type ChartInfo struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	AppVersion  string `json:"appVersion"`
	Description string `json:"description"`
	Home        string `json:"home"`
}

// Info reads the chart's Chart.yaml.
func (files ChartFiles) Info() (ChartInfo, error) {
	data, ok := files[ChartFile]
	if !ok {
		return ChartInfo{}, errors.New("it has no " + ChartFile)
	}
	return parseChartInfo(data)
}

func parseChartInfo(data []byte) (info ChartInfo, err error) {
	if len(data) > maxManifestFileBytes {
		return info, fmt.Errorf("its %s is larger than the limit of %s", ChartFile, message.Size(maxManifestFileBytes))
	}
	if err := yaml.Unmarshal(data, &info); err != nil {
		return info, fmt.Errorf("its %s is not valid: %w", ChartFile, err)
	}
	return info, nil
}

// Manifest describes the chart as a package. It has no release number.
func (c ChartInfo) Manifest() (Manifest, error) {
	summary, _, _ := strings.Cut(strings.TrimSpace(c.Description), "\n")
	m := Manifest{
		Name: NameFrom(c.Name), Version: strings.TrimPrefix(c.Version, "v"), Summary: message.Shorten(summary, 200), Homepage: c.Home,
		Scope: ScopeNamespace, Runtime: RuntimeChart,
	}
	if m.Name == "" && c.Name != "" {
		return m, fmt.Errorf("its name %q has no ASCII letter or digit: change it in %s", c.Name, ChartFile)
	}
	if err := m.Validate(); err != nil {
		return m, fmt.Errorf("its %s is not valid: %w", ChartFile, err)
	}
	return m, nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// NameFrom turns the name of a chart or a folder into that of a package. A valid one stays as it is.
func NameFrom(text string) string {
	if ValidateName(text) == nil {
		return text
	}
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(text), "-"), "-")
	if name != "" && name[0] <= '9' {
		name = "x" + name
	}
	return strings.TrimRight(name[:min(len(name), MaxNameLength)], "-")
}

// DeclarativeMetadata returns the metadata of a package that holds a chart or manifests.
func DeclarativeMetadata(m Manifest) Metadata {
	meta := Metadata{Format: m.Runtime.Format(), Manifest: m, Entries: []string{"install", "upgrade"}}
	if m.Runtime == RuntimeChart {
		meta.Schema = json.RawMessage(ChartSchema)
	}
	return meta
}

func chartContents(info ChartInfo, archive ocispec.Descriptor) (Contents, error) {
	manifest, err := info.Manifest()
	return Contents{Metadata: DeclarativeMetadata(manifest), Layers: []Layer{{Blob: archive}}}, err
}

// unpackHelm reads an OCI manifest that Helm has pushed.
func unpackHelm(manifest ociNode, fetch func(ocispec.Descriptor) ([]byte, error)) (Contents, error) {
	i := slices.IndexFunc(manifest.Layers, func(layer ocispec.Descriptor) bool { return layer.MediaType == MediaTypeHelmChart })
	if i < 0 {
		return Contents{}, errors.New("it has no chart archive")
	}
	if err := checkDescriptor(manifest.Layers[i], "chart", MaxChartBytes); err != nil {
		return Contents{}, err
	}
	config, err := fetchWithin(fetch, manifest.Config, "metadata", MaxMetadataBytes)
	if err != nil {
		return Contents{}, err
	}
	info, err := parseChartInfo(config)
	if err != nil {
		return Contents{}, err
	}
	return chartContents(info, manifest.Layers[i])
}

// NamedAsChart reports whether a file has the name of a chart's archive.
func NamedAsChart(path string) bool {
	return strings.HasSuffix(path, ".tgz") || strings.HasSuffix(path, ".tar.gz")
}

// IsChartArchive reports whether content starts as a chart's archive does.
func IsChartArchive(data []byte) bool { return bytes.HasPrefix(data, []byte("\x1f\x8b")) }

// UnpackChartArchive is [Unpack] for a bare archive, which is its own only layer.
func UnpackChartArchive(archive []byte) (Contents, error) {
	files, err := ReadChartArchive(archive)
	if err != nil {
		return Contents{}, err
	}
	info, err := files.Info()
	if err != nil {
		return Contents{}, err
	}
	return chartContents(info, ocispec.Descriptor{MediaType: MediaTypeHelmChart, Digest: digest.FromBytes(archive), Size: int64(len(archive))})
}

// ChartLayout lays out an archive as `helm push` does. The same input gives the same bytes.
func ChartLayout(archive []byte) (Layout, error) {
	files, err := ReadChartArchive(archive)
	if err != nil {
		return Layout{}, err
	}
	chart, err := yaml.YAMLToJSON(files[ChartFile])
	layout := Layout{Blobs: map[digest.Digest][]byte{}}
	config, configErr := layout.add(MediaTypeHelmConfig, chart, MaxMetadataBytes)
	layer, layerErr := layout.add(MediaTypeHelmChart, archive, MaxChartBytes)
	if err := cmp.Or(err, configErr, layerErr); err != nil {
		return Layout{}, err
	}
	layout.Root, err = layout.addJSON(ocispec.MediaTypeImageManifest, ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, Config: config, Layers: []ocispec.Descriptor{layer},
	}, MaxManifestBytes)
	return layout, err
}

var errChartTooLarge = fmt.Errorf("the chart is larger than the limit of %s", message.Size(MaxChartBytes))

// ReadChartArchive unpacks a .tgz into memory. No path in it reaches the disk.
func ReadChartArchive(archive []byte) (ChartFiles, error) {
	if len(archive) > MaxChartBytes {
		return nil, errChartTooLarge
	}
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, errors.New("it is not a gzipped archive")
	}
	// The tar reader counts the padding of a sparse file as content, so both what is read and what it yields are bounded.
	packed := &io.LimitedReader{R: plain, N: MaxUnpackedChartBytes}
	files, room := ChartFiles{}, int64(MaxUnpackedChartBytes)
	for entries := tar.NewReader(packed); ; {
		header, err := entries.Next()
		if err == nil {
			room -= header.Size
		}
		switch {
		case packed.N <= 0 || room < 0:
			return nil, fmt.Errorf("the chart unpacks to more than the limit of %s", message.Size(MaxUnpackedChartBytes))
		case errors.Is(err, io.EOF):
			return files, nil
		case err != nil:
			return nil, fmt.Errorf("the archive is cut short or damaged: %w", err)
		case !header.FileInfo().Mode().IsRegular() || header.Typeflag == tar.TypeXGlobalHeader:
			continue
		case len(files) == MaxChartFiles:
			return nil, fmt.Errorf("the chart has more than the limit of %d files", MaxChartFiles)
		}
		_, name, _ := strings.Cut(strings.ReplaceAll(header.Name, `\`, "/"), "/")
		name = path.Clean(name)
		if !fs.ValidPath(name) || name == "." {
			return nil, fmt.Errorf("its file %.100q is outside the chart's folder", header.Name)
		}
		// A failure here shows again at the next entry.
		files[name], _ = io.ReadAll(entries)
	}
}

// Archive packs the files. It doesn't compress them, so that the same files give the same bytes with any version of Go.
func (files ChartFiles) Archive() ([]byte, error) {
	var out bytes.Buffer
	packed, err := gzip.NewWriterLevel(&out, gzip.NoCompression)
	if err != nil {
		return nil, err
	}
	entries := tar.NewWriter(packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := entries.WriteHeader(&tar.Header{Name: "chart/" + name, Mode: 0o644, Size: int64(len(files[name]))}); err != nil {
			return nil, err
		}
		if _, err := entries.Write(files[name]); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(entries.Close(), packed.Close()); err != nil {
		return nil, err
	}
	if out.Len() > MaxChartBytes {
		return nil, errChartTooLarge
	}
	return out.Bytes(), nil
}
