package caddy

import (
	_ "embed"
	"errors"
	"fmt"
	"hash/crc64"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"kpkg.dev/kpkg/sdk"
	"kpkg.dev/kpkg/sdk/kube"
)

const (
	maxSiteBytes = 10 << 20
	maxSiteFiles = 5000
	maxPathBytes = 4000 // Linux allows 4096 with the site's root
	maxNameBytes = 255

	// chunkBytes keeps a ConfigMap near 1 MiB even in base64.
	chunkBytes = 768 << 10
)

// unpack holds nothing of the user's: file names travel inside the archive.
// The archive has no times, and Caddy needs them for its cache headers.
const unpack = "cat /chunks/* | tar -xf - -C " + siteRoot + " && find " + siteRoot + " -type f -exec touch {} +"

//go:embed welcome.html
var welcome []byte

// files returns what is to be served. kpkg leaves a folder's hidden files out,
// but a values file can hold some, and so can values that an older kpkg stored.
func (cfg Config) files() sdk.Files {
	if cfg.Site == nil {
		return sdk.Files{"index.html": welcome}
	}
	files := sdk.Files{}
	for path, content := range cfg.Site {
		if !isHidden(path) {
			files[path] = content
		}
	}
	return files
}

// mountSite ships the files as a tar archive cut into ConfigMaps, which an init container unpacks.
func mountSite(server *kube.Deployment, cfg Config) error {
	archive, err := pack(cfg.files())
	if err != nil {
		return err
	}
	site := kube.Scratch("site")
	server.MountReadOnly(siteRoot, site).
		Init("unpack", cfg.Image).
		Command("sh", "-c", unpack).
		Resources(cfg.Resources.OrRequests("10m", "32Mi")).
		Mount("/chunks", kube.Merge("chunks", split(server.Ref().Name, archive)...)).
		Mount(siteRoot, site)
	return nil
}

// split names each chunk by its content: new content rolls the pods, and old pods keep theirs meanwhile.
func split(instance string, archive []byte) []*kube.ConfigMap {
	// The name only has to change with the content, and SHA-256 is slow in an interpreter.
	table := crc64.MakeTable(crc64.ECMA)
	var chunks []*kube.ConfigMap
	for data := range slices.Chunk(archive, chunkBytes) {
		index := fmt.Sprintf("%03d", len(chunks))
		name := instance + "-site-" + index + "-" + strconv.FormatUint(crc64.Checksum(data, table), 36)
		chunk := kube.NewConfigMap(name).SetBytes(index, data)
		chunk.Object.Immutable = new(true)
		chunks = append(chunks, chunk)
	}
	return chunks
}

// pack returns the same archive for the same files.
func pack(files sdk.Files) ([]byte, error) {
	size, err := measure(files)
	if err != nil {
		return nil, err
	}
	archive := make([]byte, 0, size+(len(files)+1)*2*tarBlock)
	for _, path := range files.Paths() {
		if err := checkPath(path, files); err != nil {
			return nil, fmt.Errorf("site: can't serve %.200q: %w", path, err)
		}
		archive = appendFile(archive, path, files[path])
	}
	return endArchive(archive), nil
}

func measure(files sdk.Files) (size int, err error) {
	for _, data := range files {
		size += len(data)
	}
	const advice = "put the files on a volume, and name its claim in siteClaim"
	switch {
	case len(files) == 0:
		err = errors.New("site has no files, hidden ones aside: check the folder, or leave site out for the default page")
	case size > maxSiteBytes:
		err = fmt.Errorf("site has %d bytes, and the limit is 10 MiB (%d): %s", size, maxSiteBytes, advice)
	case len(files) > maxSiteFiles:
		err = fmt.Errorf("site has %d files, and the limit is %d: %s", len(files), maxSiteFiles, advice)
	}
	return size, err
}

func checkPath(path string, files sdk.Files) error {
	if !fs.ValidPath(path) || path == "." || strings.Contains(path, "\x00") {
		return errors.New(`a path must be relative, with no empty, "." or ".." part and no NUL`)
	}
	if len(path) > maxPathBytes {
		return fmt.Errorf("the path is longer than %d bytes: shorten it", maxPathBytes)
	}
	end := -1
	for name := range strings.SplitSeq(path, "/") {
		if len(name) > maxNameBytes {
			return fmt.Errorf("a name in it is longer than %d bytes: shorten it", maxNameBytes)
		}
		end += 1 + len(name)
		if _, isFile := files[path[:end]]; isFile && end < len(path) {
			return fmt.Errorf("%q is both a file and a folder: rename one", path[:end])
		}
	}
	return nil
}
